package collective

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/braid-ml/braid/internal/dashboard"
	"github.com/braid-ml/braid/internal/mesh"
	"github.com/braid-ml/braid/internal/status"
)

// stalledAfter is when "braid status" speaks of a stall, unless the log does sooner.
const stalledAfter = 5 * time.Second

// Report notes a value of the program's, such as "loss", for "braid status", the dashboard and the metrics.
// It never waits and sends nothing, so it suits every step. A rank takes up to 64 names.
// NaN and Inf are taken too, and shown as such.
func (g *Group) Report(name string, value float64) error {
	if _, err := g.whole("Report"); err != nil {
		return err
	}
	if err := g.process.reporter.Scalar(name, value); err != nil {
		return fmt.Errorf("Report: %w", err) //nolint:staticcheck // the method's name
	}
	return nil
}

// monitor keeps the history, and serves Config.HTTP, until the process's unwatch.
func (g *Group) monitor(ctx context.Context) (err error) {
	p, s := g.process, &subject{group: g}
	p.reporter = status.NewReporter(s, "")
	insecure, _ := strconv.ParseBool(os.Getenv("BRAID_INSECURE")) // the meeting refuses a bad value
	p.unwatch, err = dashboard.Start(ctx, dashboard.Config{
		Addr: p.config.HTTP, Security: p.config.meeting().Security, Insecure: p.config.Insecure || insecure,
		Reporter: p.reporter, Log: p.config.Logger, Ready: func(context.Context) bool {
			_, health := s.tally()
			return health == status.OK
		},
	})
	return err
}

// subject is a rank as its reporter reads it.
type subject struct {
	group *Group
	// The last operation that was seen, and since when, in nanoseconds after epoch.
	issued, since atomic.Uint64
}

var epoch = time.Now()

func (s *subject) tally() (t mesh.Tally, health string) {
	p := s.group.current()
	if p.mesh == nil {
		return t, status.Joining
	}
	switch t = p.mesh.Tally(min(stalledAfter, s.group.process.config.Timeout/4)); {
	case t.Err == nil:
		return t, status.OK
	case errors.Is(t.Err, errSuspended):
		return t, status.Suspended
	case errors.Is(t.Err, errClosed):
		return t, status.Finished
	}
	return t, status.Broken
}

// Counts takes a rank to be waiting only once it has stopped issuing operations, since it may compute while earlier ones are pending.
func (s *subject) Counts() status.Counts {
	const quiet = 50 * time.Millisecond
	t, health := s.tally()
	now := uint64(time.Since(epoch))
	if s.issued.Swap(t.Issued) != t.Issued {
		s.since.Store(now)
	}
	return status.Counts{
		Steps: t.Started, Bytes: t.Bytes, Waiting: t.Pending && now >= s.since.Load()+uint64(quiet), Excused: t.Joined || health != status.OK,
	}
}

func (*subject) Uses() []status.Use { return nil }

func (s *subject) Describe(r *status.Report) {
	t, health := s.tally()
	r.Trainer.Node = status.Node{Role: "rank", Health: health}
	if rank := s.group.Rank(); rank >= 0 {
		r.Trainer.Label = fmt.Sprint("rank ", rank)
	}
	r.Trainer.Step, r.Trainer.BytesSent = t.Started, t.Bytes
	if health == status.Broken {
		r.Broken = t.Err.Error()
	} else if t.Operation != "" {
		r.Stall = &status.Stall{Operation: t.Operation, Cause: t.Cause, Seconds: t.Waited.Seconds()}
		r.Trainer.WaitingFor = t.Operation
	}
}
