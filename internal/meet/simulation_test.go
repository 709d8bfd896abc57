package meet

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/wire"
)

// actor is a meeting in a simulated process.
type actor struct {
	*meeting
	dead, frozen bool
	side         int
	said         *wire.Standing
	hears        map[*actor]*peer // over open pipes
}

// world runs elastic meetings under a virtual clock. Standings come late, or are overtaken.
type world struct {
	t      *testing.T
	random *rand.Rand
	now    time.Time
	actors []*actor
	// feud is two actors that cannot reach each other, whatever their sides.
	feud [2]*actor
}

func (w *world) apart(a, b *actor) bool {
	return a.side != b.side || w.feud == [2]*actor{a, b} || w.feud == [2]*actor{b, a}
}

func (w *world) add(size int) {
	name := fmt.Sprint("n", len(w.actors))
	self := &wire.Standing{Node: &wire.Shard{Name: name, Addr: name}, Started: w.random.Int64(), Elastic: true}
	a := &actor{meeting: newMeeting(self, newPace(6*time.Second), 1, MaxRanks), hears: map[*actor]*peer{}}
	a.begin(w.now, AnyRank, size)
	w.actors = append(w.actors, a)
}

func (w *world) members(r *wire.Roster) []*actor {
	return slices.DeleteFunc(slices.Clone(w.actors), func(a *actor) bool { return placeIn(r, a.name()) < 0 })
}

// intact reports whether a roster's members all work under it.
func (w *world) intact(r *wire.Roster) bool {
	return r != nil && !slices.ContainsFunc(w.members(r), func(a *actor) bool { return a.dead || a.self.Forming || a.last.GetId() != r.Id })
}

func (w *world) listen(a *actor) {
	for _, b := range w.actors {
		if b == a || w.apart(a, b) || w.random.IntN(3) == 0 {
			continue
		}
		if a.active {
			a.watch(b.self.Node)
		}
		switch p, wanted := a.hears[b], !b.dead && (a.active || b.active); {
		case p == nil && wanted && !b.frozen:
			a.hears[b] = a.connected(b.name())
		case p != nil && !wanted:
			a.disconnected(p)
			delete(a.hears, b)
		case p != nil && !b.frozen && b.said != nil:
			p.hear(w.now, b.said)
		case a.active && b.dead:
			a.peers[b.name()].dead = true
		}
	}
}

func (w *world) step(a *actor) {
	w.listen(a)
	if !a.active && (!w.intact(a.last) && w.random.IntN(10) == 0 || a.waiting(w.now) || w.random.IntN(200) == 0) {
		a.begin(w.now, AnyRank, int(a.self.Size))
	}
	if a.active {
		// A newcomer that is cut off from its group cannot know of it, so these never found one.
		informed := a.self.Size > 0
		connected := a.offer != nil && !slices.ContainsFunc(w.members(a.offer), func(b *actor) bool { return w.apart(a, b) || b.dead || b.frozen })
		before, leader := a.last, a.self.Leader == a.name()
		a.step(w.now, sight{news: news{joined: true, informed: informed, thorough: true}, connected: connected})
		if a.last != before && leader {
			w.judge(before, a.last)
		}
		if a.over(w.now) {
			a.end()
		}
	}
	a.self.Version++
	a.said = proto.CloneOf(a.self)
}

// judge checks a roster that a leader has formed, coming from another.
func (w *world) judge(before, after *wire.Roster) {
	if before == nil && slices.ContainsFunc(w.actors, func(b *actor) bool { return !b.dead && b.last != nil && b.last != after }) {
		w.t.Fatalf("a second group was founded: %v", after)
	}
	for _, b := range w.members(before) {
		if !b.dead && placeIn(after, b.name()) < 0 && b.last != nil && b.last.Epoch > before.Epoch &&
			!slices.ContainsFunc(w.members(b.last), func(c *actor) bool { return placeIn(after, c.name()) >= 0 }) && w.intact(b.last) {
			w.t.Fatalf("two groups, after %v:\n%v\n%v", before, after, b.last)
		}
	}
	if !slices.IsSortedFunc(after.Members, func(x, y *wire.Shard) int {
		return int(uint16(placeIn(before, x.Name))) - int(uint16(placeIn(before, y.Name)))
	}) {
		w.t.Fatalf("the survivors of %v are out of order in %v", before, after)
	}
}

func (w *world) run(ticks int, fault func()) {
	for range ticks {
		w.now = w.now.Add(50 * time.Millisecond)
		for _, i := range w.random.Perm(len(w.actors)) {
			if a := w.actors[i]; !a.dead && !a.frozen {
				w.step(a)
			}
		}
		fault()
	}
}

func (w *world) living() []*actor {
	return slices.DeleteFunc(slices.Clone(w.actors), func(a *actor) bool { return a.dead })
}

func (w *world) fault() {
	switch a := w.actors[w.random.IntN(len(w.actors))]; w.random.IntN(150) {
	case 0:
		a.dead = a.dead || slices.ContainsFunc(w.living(), func(b *actor) bool { return b != a && b.last != nil })
	case 1:
		a.frozen = true
	case 2, 3, 4:
		a.frozen = false
	case 5, 6, 7:
		a.side = 1 - a.side
	case 8:
		w.feud = [2]*actor{a, w.actors[0]}
	case 9:
		if len(w.actors) < 8 {
			w.add(0)
		}
	}
}

// mend ends every fault but death, after which the living must come together.
func (w *world) mend() {
	w.feud = [2]*actor{}
	for _, a := range w.actors {
		a.frozen, a.side = false, 0
	}
	living := w.living()
	for tick := range 400 {
		// One that outlived all its companions while it was cut off finds their successors only by forming.
		for _, a := range living {
			if tick == 200 && !a.active {
				a.begin(w.now, AnyRank, int(a.self.Size))
			}
		}
		if w.run(1, func() {}); w.intact(living[0].last) && len(living[0].last.Members) == len(living) {
			return
		}
	}
	w.t.Fatalf("the living never came together: %v", living[0].obstacle)
}

func TestNeverTwoGroups(t *testing.T) {
	t.Parallel()
	seeds := uint64(16)
	if os.Getenv("BRAID_FULL") != "" {
		seeds = 2000
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1, 0)}
			size := 2 + int(seed%4)
			for range size {
				w.add(size)
			}
			if size > 2 {
				w.feud = [2]*actor(w.actors)
				w.run(60, func() {})
			}
			w.mend()
			w.run(600, w.fault)
			w.mend()
		})
	}
}
