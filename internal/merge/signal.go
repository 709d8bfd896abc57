package merge

import (
	"context"
	"slices"
	"sync"
)

// signal is a condition variable that obeys a context and, once warm, does not allocate.
// Its methods need the lock that wait is given.
type signal struct {
	waiting, spare []chan struct{}
}

func (s *signal) wait(ctx context.Context, mu *sync.Mutex) error {
	if len(s.spare) == 0 {
		s.spare = append(s.spare, make(chan struct{}, 1))
	}
	last := len(s.spare) - 1
	woken := s.spare[last]
	s.spare, s.waiting = s.spare[:last], append(s.waiting, woken)
	mu.Unlock()
	select {
	case <-woken:
		mu.Lock()
		s.spare = append(s.spare, woken)
		return nil
	case <-ctx.Done():
		mu.Lock()
		s.waiting = slices.DeleteFunc(s.waiting, func(c chan struct{}) bool { return c == woken })
		return ctx.Err()
	}
}

func (s *signal) broadcast() {
	for _, woken := range s.waiting {
		woken <- struct{}{}
	}
	s.waiting = s.waiting[:0]
}
