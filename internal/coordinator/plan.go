package coordinator

import (
	"cmp"
	"slices"
)

// hosts returns the shards that should hold partitions.
func (m *Machine) hosts() []*member {
	return slices.DeleteFunc(slices.Clone(m.members), func(s *member) bool { return s.Witness || s.draining })
}

// planner says where partitions belong. Each table, and each job's dense partitions
// together, are spread evenly, with as few moves as that takes.
type planner struct {
	hosts   []*member
	backups bool
	load    map[uint64]int // copies of all jobs, to break ties
}

func (m *Machine) planner() *planner {
	p := &planner{hosts: m.hosts(), backups: m.replicas > 1, load: map[uint64]int{}}
	for s := range m.allSeats {
		for _, id := range s.want {
			p.load[id]++
		}
	}
	return p
}

func (p *planner) plan(j *job) {
	var dense []*seat
	for _, v := range j.variables {
		if seats := j.seatsOf(v.Placement); v.Variable.Table != nil {
			p.spread(seats)
		} else if v.Piece == 0 {
			dense = append(dense, seats...)
		}
	}
	p.spread(dense)
}

func (p *planner) spread(seats []*seat) {
	chosen := make([][]*member, len(seats))
	if len(p.hosts) > 0 {
		if p.choose(seats, chosen); p.backups {
			// The last seats give way first. Those that gave a new shard their lead cannot give it their backup too.
			backward := slices.Clone(seats)
			slices.Reverse(backward)
			slices.Reverse(chosen)
			p.choose(backward, chosen)
			slices.Reverse(chosen)
		}
	}
	for i, s := range seats {
		if s.want = nil; len(chosen[i]) == 0 { // there is nowhere better
			s.want = slices.Clone(s.Holders)
		}
		for _, host := range chosen[i] {
			s.want = append(s.want, host.Id)
		}
	}
}

// choose adds one more copy to each seat that can have one.
func (p *planner) choose(seats []*seat, chosen [][]*member) {
	share, extra := len(seats)/len(p.hosts), len(seats)%len(p.hosts)
	count, placed := map[uint64]int{}, make([]bool, len(seats))
	take := func(i int, host *member) {
		if count[host.Id] == share {
			extra--
		}
		count[host.Id]++
		chosen[i], placed[i] = append(chosen[i], host), true
	}
	// A copy stays where it was meant to be if there is room, or else where there is one already.
	for _, homes := range []func(*seat, []*member) []uint64{(*seat).meant, (*seat).held, p.neighbour} {
		for i, s := range seats {
			if placed[i] {
				continue
			}
			home := homes(s, chosen[i])
			for _, host := range p.fitting(s, chosen[i]) {
				if n := count[host.Id]; slices.Contains(home, host.Id) && (n < share || n == share && extra > 0) {
					take(i, host)
					break
				}
			}
		}
	}
	for i, s := range seats {
		if placed[i] {
			continue
		}
		fresh := func(host *member) int {
			if slices.Contains(s.Holders, host.Id) {
				return -1
			}
			return p.load[host.Id]
		}
		if hosts := p.fitting(s, chosen[i]); len(hosts) > 0 {
			host := slices.MinFunc(hosts, func(a, b *member) int { return cmp.Or(count[a.Id]-count[b.Id], fresh(a)-fresh(b)) })
			take(i, host)
			p.load[host.Id]++
		}
	}
}

func (s *seat) meant(chosen []*member) []uint64 {
	return s.want[min(len(chosen), len(s.want)):min(len(chosen)+1, len(s.want))]
}

func (s *seat) held([]*member) []uint64 { return s.Holders }

// neighbour names the first shard after a primary that may have its backup. A shard whose backups are on
// one other sends a call's entries in one write, and wakes one process.
func (p *planner) neighbour(s *seat, chosen []*member) []uint64 {
	if len(chosen) > 0 {
		at, fitting := slices.Index(p.hosts, chosen[0]), p.fitting(s, chosen)
		for _, host := range slices.Concat(p.hosts[at:], p.hosts[:at]) {
			if slices.Contains(fitting, host) {
				return []uint64{host.Id}
			}
		}
	}
	return nil
}

// fitting returns the shards that may have a seat's next copy: on another machine, if there is one.
func (p *planner) fitting(s *seat, chosen []*member) []*member {
	hosts := slices.DeleteFunc(slices.Clone(p.hosts), func(host *member) bool {
		return slices.Contains(chosen, host) || slices.Contains(s.avoid, host.Id) || host.offline && !slices.Contains(s.Holders, host.Id)
	})
	beside := func(host *member) bool { return len(chosen) > 0 && chosen[0].Host == host.Host }
	if slices.ContainsFunc(hosts, func(host *member) bool { return !beside(host) }) {
		return slices.DeleteFunc(hosts, beside)
	}
	return hosts
}
