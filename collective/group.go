package collective

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/braid-ml/braid/internal/mesh"
	"github.com/braid-ml/braid/internal/protocol"
)

// Group is a set of ranks that run operations together. Its methods may be called from any goroutine.
// Before Init its ranks are -1 and its sizes are 0.
type Group struct {
	place   atomic.Pointer[place]
	process *process // nil in a subgroup
	closed  atomic.Bool
	closing sync.Once
}

// place is this rank's place in a group, until that forms anew.
type place struct {
	mesh  *mesh.Mesh
	set   *mesh.Set
	rank  int
	ranks []int    // in the mesh
	hosts []string // by rank
}

func (g *Group) current() *place {
	if g != nil {
		if p := g.place.Load(); p != nil {
			return p
		}
	}
	return &place{rank: -1}
}

// usable returns the place for an operation.
func (g *Group) usable() (*place, error) {
	switch p := g.current(); {
	case p.set == nil:
		return nil, errNoGroup
	case g.closed.Load():
		return nil, errClosed
	default:
		return p, nil
	}
}

// Rank returns this process's number in the group, from 0.
func (g *Group) Rank() int { return g.current().rank }

// Size returns the number of ranks.
func (g *Group) Size() int { return len(g.current().ranks) }

// LocalRank returns this rank's number among those on its host.
func (g *Group) LocalRank() int { return g.current().among((*place).sameHost).rank }

// LocalSize returns the number of ranks on this host.
func (g *Group) LocalSize() int { return g.current().among((*place).sameHost).size }

// CrossRank returns this rank's number among those that have its local rank, of which each host has at most one.
func (g *Group) CrossRank() int { return g.current().among((*place).sameLocalRank).rank }

// CrossSize returns the number of ranks that have this one's local rank.
func (g *Group) CrossSize() int { return g.current().among((*place).sameLocalRank).size }

// Homogeneous reports whether every host has the same number of ranks.
func (g *Group) Homogeneous() bool {
	hosts := g.current().hosts
	return !slices.ContainsFunc(hosts, func(host string) bool { return count(hosts, host) != count(hosts, hosts[0]) })
}

func count(hosts []string, host string) (n int) {
	for _, h := range hosts {
		if h == host {
			n++
		}
	}
	return n
}

func (p *place) sameHost(rank int) bool { return p.hosts[rank] == p.hosts[p.rank] }

func (p *place) sameLocalRank(rank int) bool {
	return count(p.hosts[:rank], p.hosts[rank]) == count(p.hosts[:p.rank], p.hosts[p.rank])
}

func (p *place) among(alike func(p *place, rank int) bool) (in struct{ rank, size int }) {
	in.rank = -1
	for rank := range p.ranks {
		if rank == p.rank {
			in.rank = in.size
		}
		if alike(p, rank) {
			in.size++
		}
	}
	return in
}

// Subgroup returns the group of some of these ranks, renumbered in ascending order, or ErrExcluded
// if this rank is not one of them. It waits for nobody, and the ranks left out need not call it.
// A subgroup shares its parent's links, and ends when that closes or forms anew. Subgroups of the
// same ranks are one group, whose calls match each other. Errors number ranks as the whole group does.
func (g *Group) Subgroup(ranks ...int) (*Group, error) {
	parent, err := g.usable()
	if err != nil {
		return nil, err
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(ranks)))
	if len(ranks) == 0 || len(sorted) < len(ranks) || sorted[0] < 0 || sorted[len(sorted)-1] >= len(parent.ranks) {
		return nil, invalid("a subgroup of the ranks %v: want one or more different ranks from 0 to %d", ranks, len(parent.ranks)-1)
	}
	p := &place{mesh: parent.mesh, rank: slices.Index(sorted, parent.rank)}
	if p.rank < 0 {
		return nil, protocol.Errorf(ErrExcluded, "rank %d is not among the subgroup's ranks %v", parent.rank, ranks)
	}
	for _, rank := range sorted {
		p.ranks, p.hosts = append(p.ranks, parent.ranks[rank]), append(p.hosts, parent.hosts[rank])
	}
	p.set = p.mesh.Set("subgroup", p.ranks)
	sub := new(Group)
	sub.place.Store(p)
	return sub, nil
}
