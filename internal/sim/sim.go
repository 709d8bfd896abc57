package sim

import (
	"container/heap"
	"fmt"
	"io"
	"math/rand/v2"
	"time"
)

// timeout is every node's, as by default.
const timeout = time.Minute

// sim is one run.
type sim struct {
	*rand.Rand
	log     io.Writer // may be nil
	now     time.Duration
	events  events
	planned uint64
	failure error

	nodes  []*node // dead ones too
	byAddr map[string]*node
	lines  []*line
	cuts   map[[2]*node]int // how many faults keep two nodes apart
	slow   int              // how many faults delay messages

	cluster
	ledger
}

type event struct {
	at    time.Duration
	order uint64
	node  *node // nil for the simulator's own
	run   func()
}

type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(event)) }

func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].order < e[j].order
}

func (e *events) Pop() any {
	*e = (*e)[:len(*e)-1]
	return nil
}

func newSim(seed uint64, log io.Writer) *sim {
	return &sim{Rand: rand.New(rand.NewPCG(seed, 0)), log: log, byAddr: map[string]*node{}, cuts: map[[2]*node]int{}}
}

// at has a node run f, unless it is dead by then. One that is paused runs it when it wakes.
func (s *sim) at(when time.Duration, n *node, f func()) {
	s.planned++
	s.events = append(s.events, event{when, s.planned, n, f})
	heap.Fix(&s.events, len(s.events)-1)
}

func (s *sim) after(d time.Duration, f func()) { s.at(s.now+d, nil, f) }

// until runs the world until done, which is asked every so often, and fails if that takes over limit.
func (s *sim) until(what string, limit time.Duration, done func() bool) (took time.Duration) {
	began := s.now
	for s.failure == nil && !done() {
		if s.now-began > limit {
			s.failf("after %v, still waiting until %s", limit, what)
		}
		s.pass(20 * time.Millisecond)
	}
	return s.now - began
}

func (s *sim) pass(d time.Duration) {
	end := s.now + d
	for len(s.events) > 0 && s.events[0].at <= end && s.failure == nil {
		e := s.events[0]
		heap.Pop(&s.events)
		switch s.now = e.at; {
		case e.node == nil || e.node.running():
			e.run()
		case e.node.state == alive:
			e.node.backlog = append(e.node.backlog, e.run)
		}
	}
	s.now = end
}

func (s *sim) between(low, high time.Duration) time.Duration {
	return low + time.Duration(s.Int64N(int64(high-low)))
}

func (s *sim) oneIn(n int) bool { return s.IntN(n) == 0 }

func pick[T any](s *sim, from []T) T { return from[s.IntN(len(from))] }

func (s *sim) logf(format string, args ...any) {
	if s.log != nil {
		fmt.Fprintf(s.log, "%9.4f %s\n", s.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (s *sim) failf(format string, args ...any) {
	if s.failure == nil {
		s.failure = fmt.Errorf("at %v: %s", s.now, fmt.Sprintf(format, args...))
	}
}
