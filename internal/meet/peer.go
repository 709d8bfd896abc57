package meet

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// peer is what a node knows of another of its run.
type peer struct {
	name string
	// node is where to call it, once watched.
	node    *wire.Shard
	watched bool
	pipes   int
	// standing is nil until it has been heard.
	standing *wire.Standing
	heard    time.Time
	// err is why the last call ended. dead says that its port is closed, or has another owner.
	err  error
	dead bool
}

func (p *peer) hear(now time.Time, s *wire.Standing) {
	if p.heard = now; s.Version > p.standing.GetVersion() {
		p.standing = s
	}
}

// leads reports whether a node may lead.
func leads(s *wire.Standing) bool { return s.Elastic || s.Rank <= 0 }

// seniority orders nodes alike wherever it is judged: those of the latest roster first, by rank, and then the oldest.
func seniority(a, b *wire.Standing) int {
	return cmp.Or(cmp.Compare(b.Epoch, a.Epoch), cmp.Compare(a.Place, b.Place), cmp.Compare(a.Started, b.Started), cmp.Compare(a.Node.Name, b.Node.Name))
}

// placeIn returns a node's rank in a roster, which may be nil, or -1.
func placeIn(r *wire.Roster, name string) int {
	return slices.IndexFunc(r.GetMembers(), func(m *wire.Shard) bool { return m.Name == name })
}

// wellFormed reports whether a standing is one that the named node could have sent.
func wellFormed(s *wire.Standing, name string) bool {
	rosters := s.Doubts
	if s.Offer != nil {
		rosters = append(slices.Clip(rosters), s.Offer)
	}
	return wellAddressed(s.Node) && s.Node.Name == name && len(s.Doubts) <= maxDoubts &&
		(s.Elastic || CheckRank(int(s.Rank), int(s.Size)) == nil) &&
		!slices.ContainsFunc(rosters, func(r *wire.Roster) bool {
			return r.Id == 0 || len(r.Members) > MaxRanks || slices.ContainsFunc(r.Members, func(m *wire.Shard) bool { return !wellAddressed(m) })
		})
}

func wellAddressed(node *wire.Shard) bool {
	_, err := netip.ParseAddrPort(node.GetAddr())
	return err == nil && node.Name != "" && link.Printable(node.Name) && protocol.CheckName("host", node.Host) == nil
}
