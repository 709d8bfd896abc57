package autosave

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/session"
)

// heldLong is how long others may keep a folder before that is worth a warning: a frozen saver keeps it for ever.
const heldLong = 15 * time.Minute

// Saver saves jobs from time to time.
type Saver struct {
	Config // resolved
	Log    *slog.Logger
	// Jobs lists those to save now.
	Jobs func(context.Context) ([]string, error)
	// Join returns a session in a job, and what to call when the save is over.
	Join func(ctx context.Context, job string) (*session.Session, func(), error)

	turns map[string]turn
}

type turn struct {
	due  time.Time
	busy time.Time // since when the folder has been locked at every try
}

// Run saves until ctx ends. The first save comes after one interval.
func (s *Saver) Run(ctx context.Context) {
	s.turns = map[string]turn{}
	timer := time.NewTimer(s.Every)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			timer.Reset(time.Until(s.saveDue(ctx)))
		case <-ctx.Done():
			return
		}
	}
}

// saveDue saves the jobs whose time has come, and returns when to look again.
func (s *Saver) saveDue(ctx context.Context) time.Time {
	jobs, err := s.Jobs(ctx)
	s.report(ctx, err)
	maps.DeleteFunc(s.turns, func(job string, _ turn) bool { return !slices.Contains(jobs, job) })
	for _, job := range jobs {
		t := s.turns[job]
		if time.Now().Before(t.due) {
			continue
		}
		wait, err := s.save(ctx, job)
		switch {
		case !errors.Is(err, checkpoint.ErrBusy):
			t.busy = time.Time{}
			s.report(ctx, err, "job", job)
		case t.busy.IsZero():
			t.busy = time.Now()
		case time.Since(t.busy) > heldLong:
			s.Log.Warn("another saver has held the checkpoints' folder at every try; if it is frozen, end it", "job", job, "dir", s.Dir, "since", t.busy)
			t.busy = time.Now()
		}
		t.due = time.Now().Add(wait)
		s.turns[job] = t
	}
	next := time.Now().Add(s.Every)
	for _, t := range s.turns {
		if t.due.Before(next) {
			next = t.due
		}
	}
	return next
}

// save returns how long the job can wait.
func (s *Saver) save(ctx context.Context, job string) (time.Duration, error) {
	joined, leave, err := s.Join(ctx, job)
	if err != nil {
		return s.Every, err
	}
	defer leave()
	series, err := checkpoint.LockSeries(s.Dir, job, s.Keep)
	if err != nil {
		return s.Every, err
	}
	defer series.Close()
	return joined.Extend(ctx, series, s.Every)
}

func (s *Saver) report(ctx context.Context, err error, about ...any) {
	if err == nil || ctx.Err() != nil {
		return
	}
	level := slog.LevelWarn
	if errors.Is(err, protocol.ErrSuspended) || errors.Is(err, protocol.ErrFenced) || errors.Is(err, protocol.ErrDropped) {
		level = slog.LevelDebug // nothing is wrong with saving
	}
	s.Log.Log(ctx, level, "a periodic checkpoint failed; the earlier ones are whole", append(about, "dir", s.Dir, "again", s.Every, "cause", err)...)
}
