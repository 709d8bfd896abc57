package coordinator

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

type variable struct {
	*wire.Placement
	loader *session // until it commits the first values, nobody else may use the variable
}

func (j *job) addVariable(v *variable) {
	j.byName[v.Variable.Name], j.variables = v, append(j.variables, v)
}

type declaration struct {
	*wire.Variable
	mode *wire.Mode
}

func declarationsOf(c *wire.Declare) []declaration {
	declared := make([]declaration, len(c.GetVariables()))
	for i := range declared {
		if declared[i].Variable = c.Variables[i]; i < len(c.Modes) {
			declared[i].mode = c.Modes[i]
		}
	}
	return declared
}

// declare places the missing variables all at once, for this session to load.
func (m *Machine) declare(r *request, s *session, c *wire.Declare) {
	j, declared := s.job, declarationsOf(c)
	var missing []declaration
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
			if err := cmp.Or(Match(d.Variable, v.Variable, "job "+j.name), j.matchMode(d)); err != nil {
				m.answer(r, Answer{Err: err})
				return
			}
		}
	}
	if len(missing) > 0 && !m.place(r, s, missing) {
		return
	}
	if m.enrol(r, s, declared); !m.caughtUp(r, j) {
		return
	}
	var seats []*seat
	for _, d := range declared {
		seats = append(seats, j.seatsOf(j.byName[d.Name].Placement)...)
	}
	outcome := m.routes(j, seats)
	if outcome.Aligns = r.aligns; r.aligns {
		outcome.Step = r.step
	}
	for _, d := range declared {
		v := j.byName[d.Name]
		outcome.Placements = append(outcome.Placements, j.placed(v))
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

func (j *job) commit(s *session) {
	for _, v := range j.variables {
		if v.loader == s {
			v.loader = nil
		}
	}
}

// abandon forgets the variables that s did not finish loading, so that the next to declare them loads them.
func (m *Machine) abandon(j *job, s *session) {
	if !slices.ContainsFunc(j.variables, func(v *variable) bool { return v.loader == s }) {
		return
	}
	var seats []*seat
	j.variables = slices.DeleteFunc(j.variables, func(v *variable) bool {
		if v.loader == s {
			delete(j.byName, v.Variable.Name)
		} else if v.Piece == 0 {
			seats = append(seats, j.seatsOf(v.Placement)...)
		}
		return v.loader == s
	})
	j.seats, j.primaries, m.moving = seats, nil, true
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
	if m.known(r, j) {
		m.answer(r, Answer{})
	}
}
