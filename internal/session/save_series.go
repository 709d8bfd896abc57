package session

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/wire"
)

// Extend adds the job to a series of its checkpoints, unless it is empty or unchanged, or was saved
// there less than every ago. It returns how long it is until the next checkpoint is due.
// It only reads, so training goes on as it would without.
func (s *Session) Extend(ctx context.Context, series *checkpoint.Series, every time.Duration) (time.Duration, error) {
	job, err := s.Describe(ctx)
	if err != nil || len(job.GetPlacements()) == 0 {
		return every, err
	}
	saved := series.Saved()
	origin, err := s.origin(ctx, job, saved)
	if err != nil {
		return every, err
	}
	var base *checkpoint.Saved
	if i := slices.IndexFunc(saved, func(c *checkpoint.Saved) bool { return c.Origin == origin }); i >= 0 {
		base = saved[i]
		// Another saver's clock may be ahead.
		if age := time.Since(base.Time); age.Abs() < every {
			return every - max(0, age), nil
		}
		if series.Last(base) && base.Step == job.GetStep() {
			if changed, err := s.changed(ctx, job, marksOf(base)); err != nil || !changed {
				return every, err
			}
		}
		// After a restore, nothing but blobs could be kept.
		old := marksOf(base)
		bindings, err := s.locate(job)
		if err != nil {
			return every, err
		}
		if !base.Extensible() || !slices.ContainsFunc(bindings, func(b *Binding) bool { return old.of(b) != nil }) {
			base = nil
		}
	} else if len(saved) > 0 {
		s.Node.Log().Warn("the folder has checkpoints of an earlier run, from which this one was not restored: they stay, but this run's become the newest",
			"job", s.Job, "earlier", saved[0].Path)
	}
	w := series.Begin(ctx, origin, job.GetStep(), base)
	defer w.Abort()
	now, err := s.write(ctx, job, w, marksOf(base), true)
	if err != nil {
		return every, err
	}
	encoded, err := json.Marshal(now)
	if err != nil {
		return every, err
	}
	w.Mark(encoded)
	if err = s.commit(ctx, w, job); err == nil {
		s.Node.Log().Debug("saved a checkpoint", "job", s.Job, "step", job.GetStep(), "path", w.Path())
	}
	return every, err
}

// origin names the job's run. A restore from a periodic checkpoint continues that one's.
func (s *Session) origin(ctx context.Context, job *wire.Outcome, saved []*checkpoint.Saved) (string, error) {
	if slices.Contains(job.GetBlobs(), OriginBlob) {
		origin, err := s.Await(ctx, OriginBlob)
		return string(origin), err
	}
	// It is the number of a partition. The first variable may change, as a slower one finishes loading.
	for _, c := range saved {
		if slices.ContainsFunc(job.Placements, func(p *wire.Placement) bool { return originOf(p) == c.Origin }) {
			return c.Origin, nil
		}
	}
	return originOf(job.Placements[0]), nil
}

func originOf(p *wire.Placement) string { return fmt.Sprintf("%016x", p.First) }
