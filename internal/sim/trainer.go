package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/council"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/routing"
	"github.com/braid-ml/braid/internal/wire"
)

// denseVariables are declared one at a time, so that each has a partition. A table follows.
const denseVariables = 3

// trainer models a communicator, on the real client and router.
type trainer struct {
	*node
	pace     time.Duration // the longest rest between calls
	client   *council.Client
	troubled bool // whether a fault has ever silenced it
	resting  bool // whether it has been told to make no more calls
	*session
}

// session is a trainer's time in the job, until it is fenced.
type session struct {
	id, number uint64
	awaited    []uint64
	slot       int
	router     *routing.Router
	lanes      []*lane
	ready      bool
}

func (s *sim) startTrainer(pace time.Duration) {
	t := &trainer{node: s.newNode("trainer", "", &wire.Member{Job: "j"}), pace: pace}
	s.trainers = append(s.trainers, t)
	t.After(0, t.seek)
}

func (t *trainer) seek() {
	if shards := t.view.Select(func(m membership.Member) bool { return m.Formed }); len(shards) > 0 {
		t.client = council.NewClient(t.node, shards[0].Cluster, nil)
		t.open()
	} else {
		t.After(200*time.Millisecond, t.seek)
	}
}

// ask calls then with the answer, unless the session has ended or the request has failed.
func (t *trainer) ask(c *wire.Control, then func(*wire.Outcome)) {
	s := t.session
	s.number++
	c.Session, c.Number, c.Awaited = s.id, s.number, slices.Clone(s.awaited)
	s.awaited = append(s.awaited, c.Number)
	t.client.Send(&link.Call{Request: wire.Request{Control: c}, Done: func(call *link.Call) {
		s.awaited = slices.DeleteFunc(s.awaited, func(n uint64) bool { return n == c.Number })
		if t.session == s && t.check(call.Err()) {
			then(call.Reply.Outcome)
		}
	}})
}

// later runs f after a while, unless the session has ended.
func (t *trainer) later(d time.Duration, f func()) {
	s := t.session
	t.After(d, func() {
		if t.session == s {
			f()
		}
	})
}

// check ends the session on an error. Only a trainer that was silent itself may be fenced.
func (t *trainer) check(err error) bool {
	if err == nil {
		return true
	}
	t.logf("%s: %v", t.name, err)
	ended := t.session
	t.session = nil
	ended.router.Close(err)
	switch {
	case errors.Is(err, protocol.ErrShardLost) && t.fragile:
		t.lost = true
	case errors.Is(err, protocol.ErrFenced) && (t.troubled || t.fragile):
		t.open()
	default:
		t.failf("%s got an error: %v", t.name, err)
	}
	return false
}

func plain(p wire.Plain) *wire.Control { return &wire.Control{Command: &wire.Control_Plain{Plain: p}} }

func (t *trainer) open() {
	t.session = &session{id: t.Uint64() | 1, slot: t.sessions, router: routing.New(t.node)}
	if t.sessions++; t.sessions > t.slots {
		t.failf("trainers were fenced too often")
		return
	}
	t.ask(&wire.Control{Command: &wire.Control_Open{Open: &wire.Open{Job: "j", Role: wire.Open_ROLE_TRAINER}}}, func(o *wire.Outcome) {
		t.ask(plain(wire.Plain_PLAIN_WATCH), func(*wire.Outcome) { t.failf("a session ended without a cause") })
		t.follow(o.Version)
		t.report()
		t.declare(0)
	})
}

func (t *trainer) follow(version uint64) {
	t.ask(&wire.Control{Command: &wire.Control_Follow{Follow: version}}, func(o *wire.Outcome) {
		t.follow(o.Version)
		t.router.Follow(o)
	})
}

func (t *trainer) report() {
	t.ask(plain(wire.Plain_PLAIN_REPORT), func(*wire.Outcome) { t.later(time.Second, t.report) })
}

func (t *trainer) declare(i int) {
	if i > denseVariables {
		t.ready = true
		t.work()
		t.lease()
		return
	}
	v := &wire.Variable{Name: fmt.Sprint("v", i), Shape: []int64{int64(t.slots)}, Rule: &wire.Rule{Kind: wire.Rule_KIND_SGD, Rate: 1}}
	if i == denseVariables {
		v.Shape, v.Table = nil, &wire.Table{Dim: uint32(t.slots)}
	}
	t.ask(&wire.Control{Command: &wire.Control_Declare{Declare: &wire.Declare{Variables: []*wire.Variable{v}}}}, func(o *wire.Outcome) {
		t.router.Follow(o)
		group, err := t.router.Routes(o.Placements[0])
		if !t.check(err) {
			return
		}
		for j, route := range group.Routes {
			t.lanes = append(t.lanes, newLane(route, v.Table != nil, j, len(group.Routes)))
		}
		if len(o.Load) == 0 {
			t.declare(i + 1)
			return
		}
		t.ask(plain(wire.Plain_PLAIN_COMMIT), func(*wire.Outcome) { t.declare(i + 1) }) // zeros need no loading
	})
}

// lease takes chunks one after another. One that is done must never come again.
func (t *trainer) lease() {
	request := func(op wire.Lease_Op, ended ...uint64) *wire.Control {
		return &wire.Control{Command: &wire.Control_Lease{Lease: &wire.Lease{Op: op, Data: "d", Chunks: 1 << 30, Ended: ended}}}
	}
	t.ask(request(wire.Lease_OP_TAKE), func(o *wire.Outcome) {
		chunk := o.Leased.Chunk
		if !o.Leased.Granted || t.chunksDone[chunk] {
			t.failf("%s got chunk %d, which was done, or none", t.name, chunk)
		}
		t.later(t.between(0, 20*t.pace), func() {
			t.ask(request(wire.Lease_OP_DONE, chunk), func(*wire.Outcome) {
				t.chunksDone[chunk] = true
				t.lease()
			})
		})
	})
}
