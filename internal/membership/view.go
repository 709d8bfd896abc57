package membership

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/braid-ml/braid/internal/wire"
)

// Member is a node as gossip knows it. Nobody changes it once it is in a View.
type Member struct {
	Name, Addr string
	*wire.Member
}

// Endpoint returns what a link to the member needs.
func (m Member) Endpoint() *wire.Shard {
	return &wire.Shard{Name: m.Name, Addr: m.Addr, Cluster: m.Cluster}
}

// peer has the fields of the public type that describes a member.
type peer = struct {
	Name string `json:"name"`
	Role string `json:"role"`
	Addr string `json:"addr"`
	Job  string `json:"job,omitempty"`
}

// Role names what a node is for.
func Role(m *wire.Member) string {
	switch {
	case m.Seed:
		return "seed"
	case m.Run != 0:
		return "rank"
	case m.Job == "":
		return "shard"
	case m.ReadOnly:
		return "reader"
	}
	return "trainer"
}

// View is the live members, this node included. The zero View is empty and ready.
type View struct {
	mu      sync.Mutex
	members map[string]Member
	changed chan struct{}
}

// Put adds or updates a member.
func (v *View) Put(m Member) { v.change(func() { v.members[m.Name] = m }) }

func (v *View) remove(name string) { v.change(func() { delete(v.members, name) }) }

func (v *View) change(edit func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.members == nil {
		v.members = map[string]Member{}
	}
	edit()
	if v.changed != nil {
		close(v.changed)
		v.changed = nil
	}
}

// Members returns the members by name, and a channel that closes at the next change.
// Gossip takes seconds to miss a dead node, so one whose address has a newer owner is left out.
func (v *View) Members() ([]Member, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	owners := map[string]Member{}
	for _, m := range v.members {
		if owner, taken := owners[m.Addr]; !taken || m.Started > owner.Started {
			owners[m.Addr] = m
		}
	}
	members := make([]Member, 0, len(owners))
	for _, m := range owners {
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	if v.changed == nil {
		v.changed = make(chan struct{})
	}
	return members, v.changed
}

// Select returns the members for which keep is true.
func (v *View) Select(keep func(Member) bool) []Member {
	members, _ := v.Members()
	return slices.DeleteFunc(members, func(m Member) bool { return !keep(m) })
}

// Has reports whether gossip takes the named node to be alive.
func (v *View) Has(name string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	_, ok := v.members[name]
	return ok
}

func (v *View) hasRoom(name string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	_, known := v.members[name]
	return known || len(v.members) < maxMembers
}

// Peers returns the members as users see them.
func Peers[Peer ~peer](v *View) []Peer {
	members, _ := v.Members()
	return peers[Peer](members)
}

// Watch yields the peers now and after each change, until ctx ends or done closes.
func Watch[Peer ~peer](ctx context.Context, v *View, done <-chan struct{}) iter.Seq[[]Peer] {
	return func(yield func([]Peer) bool) {
		var last []Peer
		for {
			members, changed := v.Members()
			if now := peers[Peer](members); !slices.Equal(now, last) {
				if last = now; !yield(slices.Clone(now)) {
					return
				}
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return
			case <-done:
				return
			}
		}
	}
}

func peers[Peer ~peer](members []Member) []Peer {
	list := make([]Peer, len(members))
	for i, m := range members {
		list[i] = Peer{Name: m.Name, Role: Role(m.Member), Addr: m.Addr, Job: m.Job}
	}
	return list
}
