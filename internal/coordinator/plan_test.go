package coordinator

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// replicated returns a story with two copies of so many dense partitions, on shards with these hosts.
func replicated(t *testing.T, partitions int64, hosts ...string) *story {
	s := newStory(t, 1)
	s.members[0].Witness = true
	for i, host := range hosts {
		s.grow(uint64(i+2), host)
	}
	s.join(1)
	s.done(s.declare(1, partitions<<16))
	s.plain(1, wire.Plain_PLAIN_COMMIT)
	return s
}

func (s *story) grow(id uint64, host string) {
	e := &wire.Enlist{Shard: shard(id), Replicas: 2}
	e.Shard.Host = host
	s.enlist(e)
}

func (s *story) report(kind wire.Report_Kind, seat *wire.Seat, shard uint64) {
	r := &wire.Report{Kind: kind, Job: "j", Partition: seat.Partition, Version: seat.Version, Shard: shard}
	s.done(s.ofShard(&wire.Control{Command: &wire.Control_Reports{Reports: &wire.Reports{Reports: []*wire.Report{r}}}}))
}

// move plays the copies until nothing moves, and returns how many were made. No partition may lose one on the way.
func (s *story) move() (copied int) {
	for moved := true; moved; {
		moved = false
		for _, seat := range s.jobs["j"].seats {
			had := min(len(seat.Holders), len(seat.want))
			switch {
			case seat.Joiner != 0:
				moved, copied = true, copied+1
				s.report(wire.Report_KIND_JOINED, seat.Seat, seat.Joiner)
			case seat.Heir != 0:
				moved = true
				s.report(wire.Report_KIND_SEALED, seat.Seat, seat.Heir)
			}
			if len(seat.Holders) < had {
				s.t.Fatalf("a move left %v", seat)
			}
		}
	}
	return copied
}

func TestCopiesAreSpreadEvenlyAndOverHosts(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		host := rapid.SampledFrom([]string{"a", "b", "c"})
		s := replicated(t, rapid.Int64Range(1, 8).Draw(r, "partitions"), host.Draw(r, "host"), host.Draw(r, "host"))
		for id := range uint64(rapid.IntRange(0, 3).Draw(r, "changes")) {
			if hosts := s.hosts(); len(hosts) > 2 && rapid.Bool().Draw(r, "loss") {
				s.removal(&wire.Event_Removal{Member: rapid.SampledFrom(hosts).Draw(r, "victim").Id})
			} else {
				s.grow(10+id, host.Draw(r, "host"))
			}
			s.move()
		}
		status, hosts := s.Status(), s.hosts()
		var primaries []uint32
		for _, m := range status.Members[1:] {
			primaries = append(primaries, m.Primaries)
		}
		if status.Exposed > 0 || status.Moving > 0 || slices.Max(primaries) > slices.Min(primaries)+1 || status.Members[0].Backups > 0 {
			r.Fatalf("the cluster is %v", status)
		}
		several := slices.ContainsFunc(hosts, func(m *member) bool { return m.Host != hosts[0].Host })
		for seat := range s.allSeats {
			if several && s.member(seat.Holders[0]).Host == s.member(seat.Holders[1]).Host {
				r.Fatalf("both copies of %v are on one host", seat)
			}
		}
	})
}

func TestANewShardTakesLittleMoreThanItsShare(t *testing.T) {
	s := replicated(t, 24, "a", "b", "c")
	s.grow(9, "d")
	if copied := s.move(); copied < 12 || copied > 15 {
		t.Fatalf("%d of 48 copies moved for a fourth shard", copied)
	}
}

func TestAReportCountsOnlyForItsSeat(t *testing.T) {
	s := replicated(t, 1, "a", "b", "c")
	seat := s.jobs["j"].seats[0]
	old := seat.Seat
	s.removal(&wire.Event_Removal{Member: old.Holders[0]})
	s.report(wire.Report_KIND_STUCK, old, old.Holders[1])
	if !slices.Equal(seat.Holders, old.Holders[1:]) || seat.Epoch <= old.Epoch {
		t.Fatalf("a deposed primary's report left %v of %v", seat, old)
	}
}

func TestTheLastCopyIsGivenUpOnlyForCertainAndLoudly(t *testing.T) {
	s := replicated(t, 1, "a", "b")
	s.done(s.ask(1, &wire.Control{Command: &wire.Control_Saved{Saved: "ckpt"}}))
	watch := s.plain(1, wire.Plain_PLAIN_WATCH)
	s.removal(&wire.Event_Removal{Member: 2})
	s.removal(&wire.Event_Removal{Member: 3})
	s.waiting(watch)
	s.removal(&wire.Event_Removal{Member: 3, Certain: true})
	s.ends(watch, protocol.ErrShardLost)
	again := s.open(77, wire.Open_ROLE_TRAINER, false)
	if s.ends(again, protocol.ErrShardLost); !strings.Contains(s.answers[again].Err.Error(), "the checkpoint ckpt") {
		t.Fatal(s.answers[again].Err)
	}
}

func TestVotersAreThreeOnDifferentHostsOrOne(t *testing.T) {
	for want, hosts := range map[string][]string{"2": {"a"}, "123": {"a", "a"}, "124": {"a", "a", "b"}} {
		var got string
		for _, voter := range replicated(t, 1, hosts...).Electorate(1) {
			got += fmt.Sprint(voter.Id)
		}
		if got != want {
			t.Errorf("a witness and shards on %v have the voters %s, want %s", hosts, got, want)
		}
	}
}
