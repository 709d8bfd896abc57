package coordinator

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

type variable struct {
	*wire.Placement
	loader *session // until it commits the first values, nobody else may use the variable
}

// declare places the missing variables all at once, for this session to load.
func (m *Machine) declare(r *request, s *session, declared []*wire.Variable) {
	j := s.job
	var missing []*wire.Variable
	for _, d := range declared {
		v := j.byName[d.Name]
		switch {
		case v == nil && s.role == wire.Open_ROLE_READER:
			r.wait("a trainer to declare %q in job %q", d.Name, j.name)
			return
		case v == nil:
			missing = append(missing, d)
		case v.loader != nil && v.loader != s:
			r.wait("%s to load %q", v.loader.node, d.Name)
			return
		default:
			if err := Match(d, v.Variable, "job "+j.name); err != nil {
				m.answer(r, Answer{Err: err})
				return
			}
		}
	}
	if len(missing) > 0 && !m.place(r, s, missing) {
		return
	}
	if !r.acted {
		r.acted, r.version = true, j.version
	}
	if !j.known(r) {
		return
	}
	outcome := &wire.Outcome{Shards: j.shards}
	for _, d := range declared {
		v := j.byName[d.Name]
		outcome.Placements = append(outcome.Placements, v.Placement)
		if v.loader == s {
			outcome.Load = append(outcome.Load, d.Name)
		}
	}
	m.answer(r, Answer{Outcome: outcome})
}

// Match checks that a declaration has the shape and kind of rule of the variable
// that holder has. A reader may leave out any part.
func Match(declared, held *wire.Variable, holder string) error {
	same := (declared.Table == nil) == (held.Table == nil)
	if declared.Rule != nil {
		same = same && declared.Rule.Kind == held.Rule.GetKind()
	}
	if dim := declared.Table.GetDim(); dim > 0 {
		same = same && dim == held.Table.GetDim()
	}
	if len(declared.Shape) > 0 && declared.Table == nil {
		same = same && slices.Equal(declared.Shape, held.Shape)
	}
	if same {
		return nil
	}
	return protocol.Errorf(protocol.ErrMismatch,
		"variable %q is %s here, but %s in %s; declare it alike, or use another name or job",
		declared.Name, describe(declared), describe(held), holder)
}

func describe(v *wire.Variable) string {
	if v.Rule == nil {
		return protocol.Shape(v)
	}
	return protocol.Shape(v) + " under " + update.Name(v.Rule)
}

// place gives variables their partitions, dealt to the job's shards in turn.
// It returns false if r must wait or has been refused.
func (m *Machine) place(r *request, s *session, variables []*wire.Variable) bool {
	j := s.job
	shards := j.shards
	if shards == nil {
		for _, shard := range m.shards {
			shards = append(shards, shard.Shard)
		}
		if len(shards) == 0 || !m.reachable(r, shards) {
			return false
		}
	}
	for _, v := range variables {
		if err := check(v, len(shards)); err != nil {
			m.refuse(r, protocol.ErrInvalid, "variable %q: %v", v.Name, err)
			return false
		}
	}
	j.shards = shards

	var fused *wire.Placement // where the next small variable goes
	for _, v := range variables {
		p := &wire.Placement{Variable: v}
		switch n := protocol.Values(v.Shape); {
		case v.Table != nil:
			m.deal(j, p, protocol.TablePartitions(len(shards)))
		case n > protocol.FuseValues:
			m.deal(j, p, protocol.DensePartitions(n))
		default:
			if fused == nil || int(fused.Offset)+n > protocol.PartitionValues {
				fused = new(wire.Placement)
				m.deal(j, fused, 1)
			}
			p.First, p.Owners, p.Piece, p.Offset = fused.First, fused.Owners, fused.Piece, fused.Offset
			fused.Piece++
			fused.Offset += uint32(n)
		}
		j.byName[v.Name] = &variable{p, s}
		j.variables = append(j.variables, j.byName[v.Name])
	}
	m.act(r, j)
	return true
}

func check(v *wire.Variable, shards int) error {
	if v.Table != nil {
		return rowstore.Check(v, protocol.TablePartitions(shards))
	}
	if protocol.Values(v.Shape) == 0 {
		return protocol.Errorf(protocol.ErrInvalid, "shape %v is empty or too large", v.Shape)
	}
	_, err := update.New(v.Rule)
	return err
}

func (m *Machine) deal(j *job, p *wire.Placement, partitions int) {
	p.First = m.nextPartition
	m.nextPartition += uint64(partitions)
	for range partitions {
		p.Owners = append(p.Owners, uint32(j.nextShard))
		j.nextShard = (j.nextShard + 1) % len(j.shards)
	}
}

func (j *job) commit(s *session) {
	for _, v := range j.variables {
		if v.loader == s {
			v.loader = nil
		}
	}
}

// abandon forgets the variables that s did not finish loading, so that the next to declare them loads them.
func (j *job) abandon(s *session) {
	j.variables = slices.DeleteFunc(j.variables, func(v *variable) bool {
		if v.loader == s {
			delete(j.byName, v.Variable.Name)
		}
		return v.loader == s
	})
}

func (m *Machine) setRate(r *request, j *job, set *wire.SetRate) {
	v := j.byName[set.GetVariable()]
	if v == nil {
		m.refuse(r, protocol.ErrInvalid, "job %q has no variable %q", j.name, set.GetVariable())
		return
	}
	if !r.acted {
		next := proto.CloneOf(v.Placement)
		next.Variable.Rule.Rate = set.Rate
		if _, err := update.New(next.Variable.Rule); err != nil {
			m.answer(r, Answer{Err: err})
			return
		}
		v.Placement = next
		m.act(r, j)
	}
	if j.known(r) {
		m.answer(r, Answer{})
	}
}
