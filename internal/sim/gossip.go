package sim

import (
	"math"
	"time"

	"github.com/braid-ml/braid/internal/host"
	"github.com/braid-ml/braid/internal/membership"
)

// Gossip is modelled by its delays, which are those of memberlist: news takes a few rounds
// for each tenfold of nodes, and a silent node is suspected for some seconds more.
const gossipRound, suspicion = 100 * time.Millisecond, 4 * time.Second

// minds reports whether a's view of b matters. Trainers never ask about each other.
func minds(a, b *node) bool { return a != b && a.state == alive && (a.host != nil || b.meta.Shard) }

func (n *node) member() membership.Member {
	return membership.Member{Name: n.name, Addr: n.addr, Member: n.meta}
}

// introduce gives a new node its seed's view, and has the others hear of it.
func (s *sim) introduce(n *node) {
	n.view.Put(n.member())
	n.After(s.latency(), func() {
		for _, other := range s.nodes {
			if minds(n, other) && s.audible(n, other) {
				n.view.Put(other.member())
			}
		}
		if s.gossip(n); n.host != nil {
			n.post(host.Members{})
		}
	})
}

func (s *sim) audible(to, n *node) bool { return n.running() && !s.apart(to, n) }

// gossip has every node hear, sooner or later, what has become of one.
func (s *sim) gossip(n *node) {
	scale := max(1, math.Log10(float64(len(s.nodes))))
	for _, other := range s.nodes {
		if !minds(other, n) {
			continue
		}
		audible, delay := s.audible(other, n), s.between(0, 4*gossipRound)
		if !audible {
			delay += s.between(suspicion, 2*suspicion)
		}
		other.After(time.Duration(scale*float64(delay)), func() {
			switch now := s.audible(other, n); {
			case now:
				other.view.Put(n.member())
			case !audible:
				other.view.Remove(n.name)
			}
			if other.host != nil && n.meta.Shard {
				other.post(host.Members{})
			}
		})
	}
}
