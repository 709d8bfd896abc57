package status_test

import (
	"context"
	"log/slog"
	"os"
	"regexp"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/status"
)

func TestMain(m *testing.M) {
	for _, name := range []string{"BRAID_SEEDS", "BRAID_SECRET", "BRAID_HTTP"} {
		os.Unsetenv(name)
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// together runs subtests all at once, whatever the number of cores, since they mostly wait.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var wg sync.WaitGroup
	for name, test := range tests {
		wg.Go(func() { t.Run(name, test) })
	}
	wg.Wait()
}

func shard(t *testing.T, config actors.ShardConfig) *actors.Shard {
	s := must(actors.StartShard(t.Context(), config))
	t.Cleanup(func() { _ = s.Stop(context.Background()) })
	return s
}

// trainer returns a communicator that is yet to be started. The test's end stops it without a flush.
func trainer(t *testing.T, seed string, config communicator.Config) *communicator.Communicator {
	config.Seeds = []string{seed}
	c := must(communicator.New(config))
	t.Cleanup(func() { _ = c.Stop(t.Context()) })
	return c
}

// repeat runs step, and then works for a while, until the test ends.
func repeat(t *testing.T, work time.Duration, step func(context.Context) error) {
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; {
			if err := step(ctx); err != nil && ctx.Err() == nil {
				t.Error(err)
				return
			}
			select {
			case <-time.After(work):
			case <-ctx.Done():
			}
		}
	})
}

// onlooker is a node as that of "braid status".
type onlooker struct {
	t *testing.T
	status.Observer
}

func lookOn(t *testing.T, seed string) *onlooker {
	o := &onlooker{t: t, Observer: status.Observer{Reporter: status.NewReporter(nil, "")}}
	t.Cleanup(must(actors.NewNode(t.Context(), session.NodeConfig{
		Network: membership.Network{Seeds: []string{seed}}, Job: "status", ReadOnly: true, Reporter: o.Reporter,
	})).Stop)
	return o
}

// until surveys until the condition holds. Its limit is only there to explain a hang.
func (o *onlooker) until(what string, holds func(*status.Status) bool) *status.Status {
	o.t.Helper()
	for limit := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		s := o.Survey(o.t.Context(), true)
		if holds(s) {
			return s
		}
		if time.Now().After(limit) {
			o.t.Fatalf("gave up waiting for %s: %+v, %+v", what, s.Findings, s.Trainers)
		}
	}
}

// finds waits until there is just one finding, of this kind and with these words.
func (o *onlooker) finds(kind, pattern string) (status.Finding, *status.Status) {
	o.t.Helper()
	s := o.until(kind+": "+pattern, func(s *status.Status) bool {
		return len(s.Findings) == 1 && s.Findings[0].Kind == kind && regexp.MustCompile(pattern).MatchString(s.Findings[0].Text)
	})
	o.t.Log(s.Findings[0].Text)
	return s.Findings[0], s
}

func (o *onlooker) findsNothing() {
	o.t.Helper()
	o.until("the findings to clear", func(s *status.Status) bool { return len(s.Findings) == 0 })
}

func nameOf(c *communicator.Communicator) string {
	return status.ReporterOf(c).Report(context.Background(), false).Name
}
