package partition

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/quota"
	_ "github.com/braid-ml/braid/internal/seeded"
	"github.com/braid-ml/braid/internal/wire"
)

// testingT is what testing.TB and rapid.T share.
type testingT interface {
	Helper()
	Fatal(...any)
	Cleanup(func())
}

func must(t testingT, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testingT, spec *Spec, q *quota.Quota) *Partition {
	t.Helper()
	own := *spec
	own.Quota = q
	p, err := New(&own)
	must(t, err)
	p.Finish = func(*link.Call, error) {}
	t.Cleanup(p.Close)
	return p
}

func clone(t testingT, p *Partition, spec *Spec, q *quota.Quota) *Partition {
	t.Helper()
	c := open(t, spec, q)
	for _, page := range p.Image() {
		must(t, c.Load(page))
		clear(page)
	}
	return c
}

func headOf(t testingT, p *Partition) *wire.Image {
	image, head := slices.Concat(p.Image()...), &wire.Image{}
	must(t, head.UnmarshalVT(image[lengthBytes:][:binary.LittleEndian.Uint64(image)]))
	return head
}

func same(a, b *Partition) bool { return slices.EqualFunc(a.Image(), b.Image(), bytes.Equal) }

// group is a primary and its copies. Once promoted, the copies handle every call themselves.
type group struct {
	*script
	all      []*Partition
	quotas   []*quota.Quota
	savers   [3]saver
	promoted bool
	seen     map[string]bool
}

func (g *group) quota(limit int64) *quota.Quota {
	g.quotas = append(g.quotas, quota.New(limit))
	return g.quotas[len(g.quotas)-1]
}

func (g *group) each(do func(p *Partition)) {
	g.now = g.now.Add(time.Duration(g.below(4)))
	step := g.all[0].Step()
	for _, p := range g.all {
		p.Now = g.now
		p.SetStep(step)
		do(p)
	}
}

func (g *group) send(call *link.Call) {
	var first *link.Call
	var refusal error
	g.each(func(p *Partition) {
		c := again(call)
		switch {
		case first == nil:
			first, refusal = c, handle(g, p, c)
			g.heard(c)
		case g.promoted:
			err := p.Handle(c)
			if fmt.Sprint(err) != fmt.Sprint(refusal) || !proto.Equal(&c.Reply, &first.Reply) || !bytes.Equal(c.Answer.Bytes(), first.Answer.Bytes()) {
				g.Fatalf("%v\ngot  %v, %v\nwant %v, %v", &call.Request, &c.Reply, err, &first.Reply, refusal)
			}
		case Mutates(&c.Request):
			if err := p.Replay(c, protocol.Cause(protocol.Failure(refusal))); err != nil || c.Answer != nil {
				g.Fatalf("the replay of %v gives %v and %d bytes", &call.Request, err, len(c.Answer.Bytes()))
			}
		}
	})
	g.see("a refusal for memory", refusal != nil && strings.Contains(refusal.Error(), "--max-memory"))
	g.see("a kept call", errors.Is(refusal, ErrKept))
	g.see("a random answer", first.Reply.Coded && call.Request.Exchange.Answer.GetPick() == 2)
}

func (g *group) see(what string, so bool) { g.seen[what] = g.seen[what] || so }

// copy replaces the newest copy by one from an image, and notes which states have been through one.
func (g *group) copy() {
	g.all = append(g.all[:2], clone(g, g.all[0], g.spec, g.quota(1<<30)))
	head := headOf(g, g.all[0])
	t, piece, mirror := head.Table, &wire.Image_Piece{}, &wire.Image_Mirror{}
	if t == nil {
		piece = head.Pieces[0]
	}
	if len(head.Mirrors) > 0 {
		mirror = head.Mirrors[0]
	}
	for what, so := range map[string]bool{
		"a sum": len(piece.Sum) > 0, "a velocity": len(piece.Velocity) > 0, "a lag": len(mirror.Lag) > 0,
		"a grace": piece.Round.GetDeadline() != nil, "an outer step": piece.Round.GetOuterStep() > 0,
		"sums of rows": len(t.GetIds()) > 0, "velocities of rows": t.GetVelocity() != nil, "changes": len(t.GetLog().GetChanges()) > 0,
		"free rows": t.GetStore().GetFree() > 0, "evictions": t.GetStore().GetHand() > 0, "admission": len(t.GetStore().GetAdmission()) > 0,
	} {
		g.see(what, so)
	}
	if mode := g.spec.Placements[0].Mode; protocol.Rounds(mode) {
		g.see("an open dense round under "+protocol.ModeName(mode), len(piece.Sum) > 0)
		g.see("an open round of rows under "+protocol.ModeName(mode), len(t.GetIds()) > 0)
	}
}

func TestCopiesStayIdenticalAndAnswerAlike(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	rapid.Check(t, func(t *rapid.T) { runGroup(t, seen) })
	for what, so := range seen {
		if !so && !t.Failed() {
			t.Errorf("no run had %s", what)
		}
	}
}

func runGroup(t *rapid.T, seen map[string]bool) {
	const events = 200
	g := &group{script: newScript(t), seen: seen}
	g.all = []*Partition{open(t, g.spec, g.quota(1<<30)), open(t, g.spec, g.quota(1<<30))}
	var ballast int64 // leaves the primary little memory, or none
	promotion := events/2 + g.below(events/2)
	for event := range events {
		switch n := g.below(100); {
		case event == promotion:
			g.quotas[0].Give(ballast)
			ballast, g.promoted = 0, true
		case n < 6 && g.table():
			g.save()
		case n < 85:
			g.send(g.call())
		case n < 89:
			g.each((*Partition).Tick)
		case n < 91:
			g.remap(g.oneIn(3))
			g.each(func(p *Partition) { p.Configure(g.spec) })
		case n < 98:
			g.copy()
		case g.promoted:
		case ballast > 0:
			g.quotas[0].Give(ballast)
			ballast = 0
		default:
			ballast = g.quotas[0].Limit() - g.quotas[0].Used() - pick[int64](g.script, 0, 2000)
			must(t, g.quotas[0].Take(ballast))
		}
		g.each(func(p *Partition) {
			if first := g.all[0]; p != first && (!same(p, first) || !p.Deadline().Equal(first.Deadline())) {
				t.Fatalf("after event %d a copy is\n%v\nand the primary\n%v", event, headOf(t, p), headOf(t, first))
			}
		})
	}
	g.quotas[0].Give(ballast)
	g.each((*Partition).Close)
	for _, q := range []*quota.Quota{g.quotas[0], g.quotas[1], g.quotas[len(g.quotas)-1]} {
		if q.Used() != 0 {
			t.Fatalf("Close left %d bytes taken", q.Used())
		}
	}
}

func specOf(v *wire.Variable, mode *wire.Mode, sessions ...uint64) *Spec {
	v.Name, v.Rule = "v", &wire.Rule{Kind: wire.Rule_KIND_SGD, Rate: 1}
	spec := &Spec{Sessions: sessions, Placements: []*wire.Placement{{Variable: v, Partitions: 1, Mode: mode}}}
	for _, session := range sessions {
		spec.Trainers = append(spec.Trainers, &wire.Trainer{Session: session})
	}
	return spec
}

func scalar() *wire.Variable { return &wire.Variable{Shape: []int64{1}} }

// arrival is a session's first payload for a scalar.
func arrival(session, clock uint64) *link.Call {
	return &link.Call{Body: Pack(Block{Values: []float32{1}}), Request: wire.Request{
		Op: wire.Op_OP_EXCHANGE, Session: session, Sequence: 1, Pieces: []uint32{0}, Exchange: &wire.Exchange{Held: []uint32{0}, Clock: clock},
	}}
}

func TestAWhollyNewRosterActsAsIfAnEmptyOneCameBetween(t *testing.T) {
	mode := &wire.Mode{Kind: wire.Mode_KIND_DILOCO, Outer: &wire.Rule{Kind: wire.Rule_KIND_MOMENTUM, Rate: 1, Momentum: 0.5}}
	told, skipped := open(t, specOf(scalar(), mode, 1, 2), nil), open(t, specOf(scalar(), mode, 1, 2), nil)
	for _, p := range []*Partition{told, skipped} {
		must(t, p.Handle(arrival(1, 9)))
		if p == told {
			p.Configure(specOf(scalar(), nil))
		}
		p.Configure(specOf(scalar(), mode, 3))
	}
	if head := headOf(t, skipped); !same(told, skipped) || head.Pieces[0].Values[0] != 1 {
		t.Fatalf("got %v, want %v", head, headOf(t, told))
	}
}

func TestKeptCallsEndThroughFinish(t *testing.T) {
	p := open(t, specOf(scalar(), &wire.Mode{Kind: wire.Mode_KIND_SYNC}, 1), nil)
	var ends []error
	p.Finish = func(_ *link.Call, err error) { ends = append(ends, err) }
	for clock := range uint64(2) {
		wait := arrival(1, clock+1)
		if wait.Request.Op = wire.Op_OP_WAIT; !errors.Is(p.Handle(wait), ErrKept) {
			t.Fatal("the wait was not kept")
		}
	}
	must(t, p.Handle(arrival(1, 1)))
	if p.Abandon(protocol.ErrStopped); !slices.Equal(ends, []error{nil, protocol.ErrStopped}) {
		t.Fatalf("the waits ended with %v", ends)
	}
}

func TestAFailureReachesEveryCopy(t *testing.T) {
	spec, failure := specOf(scalar(), nil, 1), protocol.Errorf(protocol.ErrInternal, "a round could not be applied")
	backup := open(t, spec, nil)
	must(t, backup.Replay(arrival(1, 0), failure))
	for _, p := range []*Partition{backup, clone(t, backup, spec, nil)} {
		if err := p.Handle(arrival(1, 0)); !errors.Is(err, protocol.ErrInternal) || err.Error() != failure.Error() {
			t.Fatalf("got %v", err)
		}
	}
}
