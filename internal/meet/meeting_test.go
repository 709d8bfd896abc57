package meet

import (
	"strings"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/wire"
)

func roster(epoch uint64, names string) *wire.Roster {
	r := &wire.Roster{Id: epoch, Epoch: epoch}
	for name := range strings.FieldsSeq(names) {
		r.Members = append(r.Members, &wire.Shard{Name: name, Addr: "127.0.0.1:1", Host: "h"})
	}
	return r
}

// The leader a offers b and c a group with four newcomers, and is cut off with those once all are ready.
// It may have formed that group, so b and c must not go on as two of the old three.
func TestAnOfferInDoubtCounts(t *testing.T) {
	for name, withdrawn := range map[string]bool{"lost": false, "withdrawn": true} {
		t.Run(name, func(t *testing.T) {
			old, offer, now := roster(1, "a b c"), roster(2, "a b c d e f g"), time.Unix(1, 0)
			standing := func(place uint32, leader string, version uint64) *wire.Standing {
				return &wire.Standing{Version: version, Node: old.Members[place], Elastic: true, Epoch: 1, Place: place, Forming: true, Leader: leader}
			}
			b := newMeeting(standing(1, "", 1), newPace(time.Minute), 1, MaxRanks)
			b.last = old
			b.begin(now, AnyRank, 0)
			a, c, offering := b.connected("a"), b.connected("c"), standing(0, "a", 1)
			offering.Offer = offer
			a.hear(now, offering)
			b.step(now, sight{})
			if b.step(now, sight{connected: true}); b.self.Ready != offer.Id {
				t.Fatalf("b is not ready: %v", b.self)
			}
			if withdrawn {
				a.hear(now, standing(0, "a", 2))
			}
			for range 30 {
				now = now.Add(time.Second)
				c.hear(now, standing(2, "b", 1))
				b.step(now, sight{})
			}
			if offers := b.self.Offer != nil; offers != withdrawn {
				t.Errorf("b offers %v, and waits for: %v", b.self.Offer, b.obstacle)
			}
		})
	}
}

func TestMalformedStandings(t *testing.T) {
	for name, spoil := range map[string]func(*wire.Standing){
		"":                    func(*wire.Standing) {},
		"no node":             func(s *wire.Standing) { s.Node = nil },
		"another's name":      func(s *wire.Standing) { s.Node.Name = "b" },
		"rank beyond size":    func(s *wire.Standing) { s.Rank = 2 },
		"huge size":           func(s *wire.Standing) { s.Size = 1 << 31 },
		"offer without an id": func(s *wire.Standing) { s.Offer.Id = 0 },
		"member without port": func(s *wire.Standing) { s.Offer.Members[1].Addr = "h" },
		"doubt of nobody":     func(s *wire.Standing) { s.Doubts = []*wire.Roster{{Id: 1, Members: []*wire.Shard{{}}}} },
	} {
		s := &wire.Standing{Node: roster(1, "a").Members[0], Size: 2, Offer: roster(1, "a b")}
		if spoil(s); wellFormed(s, "a") != (name == "") {
			t.Errorf("%q: wrong verdict on %v", name, s)
		}
	}
}
