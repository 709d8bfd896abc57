package sim

import (
	"io"
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/host"
)

// The promises that a run holds braid to, on links of under a millisecond.
const afterKill, afterSilence = 2 * time.Second, 8 * time.Second

// Result sums up a run. Two runs of one seed have the same.
type Result struct {
	Took    time.Duration
	Events  uint64
	Answers int
	// Lost says that the faults were more than braid survives, and that a trainer was told so.
	Lost bool
}

// Run simulates one seed, and returns the first invariant that broke. log may be nil.
func Run(seed uint64, log io.Writer) (Result, error) {
	s := newSim(seed, log)
	defer s.close()
	s.ledger = ledger{slots: 32, books: map[uint64]*book{}, chunksDone: map[uint64]bool{}}
	for range 2 + s.IntN(2) {
		s.startTrainer(100 * time.Millisecond)
	}
	size := 3 + s.IntN(4)/3
	s.found(size, s.oneIn(4))
	s.settle()
	if s.oneIn(4) { // else the first fault meets the first declarations
		s.sweep(true)
	}
	s.meddle()
	for range 2 + s.IntN(2) {
		if s.lost || s.failure != nil {
			break
		}
		s.episode()
		s.settle()
		s.pass(s.between(10*time.Millisecond, 500*time.Millisecond))
		s.checkVoters()
	}
	s.finish()
	return Result{s.now, s.planned, s.answers, s.lost}, s.failure
}

func (s *sim) finish() {
	for _, t := range s.trainers {
		t.resting = true
	}
	s.sweep(true)
	s.sweep(false)
	if s.settle(); !s.lost {
		s.pass(time.Second)
		s.checkCopies()
	}
}

// meddle drops connections for the rest of the run, which must never matter.
func (s *sim) meddle() {
	if len(s.lines) > 0 {
		pick(s, s.lines).drop()
	}
	s.after(s.between(0, 400*time.Millisecond), s.meddle)
}

func (s *sim) victim() *node {
	if leader := s.leader(); leader != nil && s.oneIn(3) {
		return leader
	}
	return pick(s, s.shards)
}

// episode is one fault with its repair or, now and then, several at once.
func (s *sim) episode() {
	if s.oneIn(4) {
		s.logf("messages are slow")
		s.slow++
		defer func() { s.slow-- }()
	}
	switch roll := s.IntN(20); {
	case roll < 5:
		s.crash()
	case roll < 10:
		s.disturb()
	case roll < 12:
		s.drain()
	case roll < 15:
		s.grow()
	case roll < 16:
		s.loseTrainer()
	default:
		s.storm(roll == 19)
	}
}

// crash ends a shard, and replaces it sooner or later.
func (s *sim) crash() {
	n, how, limit := s.victim(), killed, afterKill
	if s.oneIn(3) {
		how, limit = vanished, afterSilence
	}
	timed := s.slow == 0 && !s.fragile && s.settled() && s.oneIn(2)
	if timed {
		s.sweep(false)
	}
	s.logf("%s is lost (silently: %v)", n.name, how == vanished)
	if s.endShard(n, how); timed {
		if pause := s.sweep(true); pause > limit {
			s.failf("training paused for %v after the loss of %s", pause, n.name)
		}
	}
	s.pass(s.between(0, pick(s, []time.Duration{10 * time.Millisecond, time.Second, 3 * time.Second})))
	s.startShard(pick(s, []string{"", n.addr}), true, n.host.Self.Witness, pick(s, []int{0, int(n.meta.Expect)}))
}

// disturb pauses a shard or cuts it off, for a while.
func (s *sim) disturb() {
	n, span := s.victim(), s.between(0, pick(s, []time.Duration{3 * time.Second, 7 * time.Second, 12 * time.Second}))
	if s.healed = max(s.healed, s.now+span); s.oneIn(3) {
		s.logf("%s is paused for %v", n.name, span)
		n.pause()
		s.after(span, n.wake)
		return
	}
	others := slices.Clone(s.shards)
	if s.oneIn(2) {
		others = []*node{s.victim()}
	}
	for _, t := range s.trainers { // the rest see both sides
		if s.oneIn(2) {
			others, t.troubled = append(others, t.node), true
		}
	}
	for _, other := range others {
		if other != n {
			s.logf("%s is cut off from %s for %v", n.name, other.name, span)
			s.after(span, s.cut(n, other))
		}
	}
}

// storm overlaps faults. No job may be lost to it, unless shards die.
func (s *sim) storm(deadly bool) {
	s.fragile = s.fragile || deadly
	for range 2 + s.IntN(3) {
		if deadly && s.oneIn(2) {
			s.crash()
		} else {
			s.disturb()
		}
		s.pass(s.between(0, 4*time.Second))
	}
}

// drain replaces a shard as an upgrade does, with the new one first or last.
func (s *sim) drain() {
	n, done := s.victim(), false
	replace := func() { s.startShard("", true, n.host.Self.Witness, 0) }
	early := s.oneIn(2)
	if early {
		replace()
	}
	s.logf("%s drains", n.name)
	n.post(host.Drain{Done: func(err error) {
		if done = true; err != nil && !s.fragile {
			s.failf("%s cannot drain: %v", n.name, err)
		}
	}})
	s.until(n.name+" has drained", 100*time.Second, func() bool { return done || s.lost })
	if s.endShard(n, killed); !early {
		replace()
	}
}

// grow adds a shard, and may lose any while partitions move.
func (s *sim) grow() {
	s.startShard("", true, false, 0)
	if s.oneIn(4) {
		return
	}
	s.pass(s.between(0, pick(s, []time.Duration{30 * time.Millisecond, 300 * time.Millisecond})))
	if s.oneIn(2) {
		s.crash()
	} else {
		s.disturb()
	}
}

func (s *sim) loseTrainer() {
	at := s.IntN(len(s.trainers))
	t := s.trainers[at]
	if s.logf("%s is lost, or frozen", t.name); s.oneIn(2) {
		t.troubled = true
		t.pause()
		s.pass(s.between(0, 20*time.Second))
		t.wake()
		return
	}
	t.end(pick(s, []state{killed, vanished}))
	s.trainers = slices.Delete(s.trainers, at, at+1)
	s.startTrainer(t.pace)
}
