package session

import (
	"slices"

	"github.com/braid-ml/braid/internal/merge"
)

// Waiting reports whether a caller is held up by other trainers now, in a step, a round or at a barrier.
func (s *Session) Waiting() bool {
	_, paced := s.allBatches()
	return s.blocked.Load() > 0 || slices.ContainsFunc(paced, (*merge.Batch).Waiting)
}

// Awaits returns what the session waited for at its last report, in words, and the nodes whose steps were part of that.
func (s *Session) Awaits() (what string, nodes []string) {
	if waits := s.waits.Load(); waits != nil {
		what = *waits
	}
	if late := s.late.Load(); late != nil {
		nodes = *late
	}
	return what, nodes
}
