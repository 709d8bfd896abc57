package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

func (v survey) assemble() *Status {
	s := &Status{
		Time: time.Now(), Coordinated: v.cluster != nil,
		Findings: []Finding{}, Nodes: []Node{}, Shards: []Shard{}, Trainers: []Trainer{}, Variables: []Variable{}, Partitions: []Partition{},
	}
	var members []Member
	s.Summary, members = Summarize(v.cluster)
	s.addShards(members, v.answers)
	var reports []*Report // of those that train
	for _, a := range v.answers {
		node := Node{Name: a.Name, Role: membership.Role(a.Member.Member), Addr: a.Addr, Job: a.Job, Health: Silent}
		switch r := a.report; {
		case a.Seed:
			node.Health = OK
		case r != nil && r.Trainer != nil:
			if !a.ReadOnly {
				s.Trainers, reports = append(s.Trainers, *r.Trainer), append(reports, r)
			}
			node = r.Trainer.Node
		case !a.silent || a.Job == "":
			continue
		case !a.ReadOnly:
			s.Trainers = append(s.Trainers, Trainer{Node: node, Scalars: map[string]Number{}})
		}
		s.Nodes = append(s.Nodes, node)
	}
	slices.SortStableFunc(s.Nodes[len(s.Shards):], inOrder)
	slices.SortFunc(s.Trainers, func(a, b Trainer) int { return inOrder(a.Node, b.Node) })
	slices.SortFunc(reports, func(a, b *Report) int { return inOrder(a.Trainer.Node, b.Trainer.Node) })
	names := map[uint64]string{}
	for _, m := range v.cluster.GetMembers() {
		names[m.Shard.GetId()] = m.Shard.GetName()
	}
	totals := totalsOf(v.answers)
	for _, job := range v.cluster.GetDetails() {
		s.addJob(job, names, totals)
	}
	s.diagnose(v, reports)
	return s
}

// inOrder puts "part 2" before "part 10".
func inOrder(a, b Node) int {
	return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.Role, b.Role), cmp.Compare(len(a.Label), len(b.Label)), cmp.Compare(a.Label, b.Label), cmp.Compare(a.Name, b.Name))
}

// addShards lists the coordinator's, and then any others that answer.
func (s *Status) addShards(members []Member, answers []answer) {
	for _, m := range members {
		s.Shards = append(s.Shards, Shard{Member: m, Health: OK})
	}
	for _, a := range answers {
		var held *Holdings
		if a.report != nil {
			held = a.report.Shard
		}
		i := slices.IndexFunc(s.Shards, func(known Shard) bool { return known.Name == a.Name })
		if i < 0 && a.Shard && (held != nil || a.silent && !s.Coordinated) {
			i, s.Shards = len(s.Shards), append(s.Shards, Shard{Member: Member{Name: a.Name, Addr: a.Addr, Host: ipOf(a.Addr)}, Health: OK})
			if held != nil {
				s.Shards[i].Primaries, s.Shards[i].Backups = held.Primaries, held.Backups
			}
			if !a.Formed || s.Coordinated {
				s.Shards[i].Health = Joining
			}
		}
		if i >= 0 && a.silent {
			s.Shards[i].Health = Silent
		} else if i >= 0 && held != nil {
			s.Shards[i].Memory, s.Shards[i].MemoryLimit = held.Memory, held.MemoryLimit
		}
	}
	for i := range s.Shards {
		shard := &s.Shards[i]
		if shard.Silent {
			shard.Health = Silent
		} else if shard.Draining && shard.Health == OK {
			shard.Health = Draining
		}
		s.Nodes = append(s.Nodes, Node{Name: shard.Name, Role: "shard", Addr: shard.Addr, Health: shard.Health})
	}
}

type variableKey struct{ job, name string }

// total is the sums over all nodes for one variable.
type total struct {
	Use
	Fill
}

func totalsOf(answers []answer) map[variableKey]total {
	totals := map[variableKey]total{}
	for _, a := range answers {
		if a.report == nil {
			continue
		}
		for _, u := range a.report.Uses {
			key := variableKey{a.Job, u.Variable}
			t := totals[key]
			if !a.ReadOnly {
				t.Use = Use{
					Mode: cmp.Or(t.Mode, u.Mode), Pushes: t.Pushes + u.Pushes, Updates: t.Updates + u.Updates, Rate: t.Rate + u.Rate,
					Payloads: t.Payloads + u.Payloads, Missed: t.Missed + u.Missed, MostMissed: max(t.MostMissed, u.MostMissed),
				}
			}
			totals[key] = t
		}
		if held := a.report.Shard; held != nil {
			for _, f := range held.Tables {
				key := variableKey{f.Job, f.Table}
				t := totals[key]
				t.Fill = Fill{Rows: t.Rows + f.Rows, Room: t.Room + f.Room, Bytes: t.Bytes + f.Bytes}
				totals[key] = t
			}
		}
	}
	return totals
}

func (s *Status) addJob(job *wire.Status_Job, shards map[uint64]string, totals map[variableKey]total) {
	at := map[uint64]int{}
	for _, seat := range job.Seats {
		p := Partition{ID: seat.Partition, Job: job.Name, Variables: []string{}, Backups: []string{}, Joiner: shards[seat.Joiner]}
		for i, id := range seat.Holders {
			if i == 0 {
				p.Primary = shards[id]
			} else {
				p.Backups = append(p.Backups, shards[id])
			}
		}
		at[p.ID], s.Partitions = len(s.Partitions), append(s.Partitions, p)
	}
	for _, p := range job.Placements {
		declared := p.GetVariable()
		t := totals[variableKey{job.Name, declared.GetName()}]
		v := Variable{
			Job: job.Name, Name: declared.GetName(), Mode: t.Mode, Partitions: int(p.Partitions),
			UpdateRate: t.Rate, MergeFactor: ratio(t.Pushes, t.Updates), Staleness: Staleness{ratio(t.Missed, t.Payloads), t.MostMissed},
		}
		if table := declared.GetTable(); table != nil {
			v.Kind, v.Shape, v.Size = "table", []int64{t.Rows, int64(table.Dim)}, t.Rows*int64(table.Dim)
			v.Bytes, v.MaxBytes, v.Full = t.Bytes, int64(table.MaxBytes), ratio(t.Rows, t.Room)
		} else {
			v.Kind, v.Shape, v.Size, v.Bytes = "dense", declared.GetShape(), int64(protocol.Values(declared.GetShape())), partition.DenseBytes(declared)
		}
		for id := p.First; id < p.First+uint64(p.Partitions); id++ {
			if i, ok := at[id]; ok {
				held := &s.Partitions[i]
				copies := 1 + len(held.Backups)
				held.Variables, v.Copies = append(held.Variables, v.Name), min(cmp.Or(v.Copies, copies), copies)
			}
		}
		s.Variables = append(s.Variables, v)
	}
}

// addTracks takes the curves of the first trainers of each job.
func (s *Status) addTracks(reports []*Report) {
	counts := map[string]int{}
	for _, r := range reports {
		if counts[r.Trainer.Job]++; counts[r.Trainer.Job] <= MaxTracks {
			s.Tracks = append(s.Tracks, Track{r.Trainer.Node, r.Curves})
		}
	}
	slices.SortFunc(s.Tracks, func(a, b Track) int { return inOrder(a.Node, b.Node) })
}
