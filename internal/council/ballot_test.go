package council

import (
	"errors"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// bereft is a client's node for which shard 1 is gone, and the others have no news.
type bereft struct{ *chamber }

func (bereft) Name() string                 { return "s2" }
func (bereft) After(time.Duration, func())  {}
func (bereft) Reachable(s *wire.Shard) bool { return s.Id != 1 }

func (bereft) Shard(s *wire.Shard) link.Target { return mourner{s.Id == 1} }

type mourner struct{ gone bool }

func (mourner) Conn() *link.Conn { return nil }

func (m mourner) Send(call *link.Call) {
	if m.gone {
		call.Finish(protocol.ErrGone)
	}
}

// Shards that are all stopped at once get there: two drain, and the third exits while it takes their votes.
func TestLosingTheOnlyNewVoterLosesTheCoordinator(t *testing.T) {
	c := newChamber(t)
	leader, follower := c.councils[0], c.councils[1]
	before := follower.Ballot()
	leader.Serve(&link.Call{
		Request: wire.Request{Op: wire.Op_OP_CONTROL, Control: &wire.Control{Session: 9, Number: 1, Command: &wire.Control_Drain{Drain: 2}}},
		From:    "s2", Done: func(*link.Call) {},
	})
	for !follower.log.changing() {
		if len(c.queue) == 0 {
			t.Fatal("the voters never began to change")
		}
		next := c.queue[0]
		c.queue = c.queue[1:]
		next()
	}
	midway, voters := follower.Ballot(), follower.Machine().Voters()
	for name, test := range map[string]struct {
		ballot Ballot
		index  uint64 // of the council that the client has heard of
		want   error
	}{
		"two of three voters are left":         {before, before.index, nil},
		"the one new voter is gone":            {midway, before.index, protocol.ErrShardLost},
		"the council is newer than the ballot": {midway, midway.index + 1, nil},
	} {
		client := NewClient(bereft{c}, "cluster", nil)
		client.Learn(&wire.Council{Term: 1, Index: test.index, Leader: 1, Voters: voters})
		client.Consult(test.ballot)
		for range 3 * troubleTicks {
			client.tick()
		}
		if err := client.Lost(); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}
