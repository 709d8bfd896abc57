package communicator

import (
	"context"
	"os"

	"github.com/braid-ml/braid/internal/dashboard"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/status"
)

func init() {
	status.ReporterOf = func(c any) *status.Reporter { return c.(*Communicator).reporter }
}

// Report notes a value of the program's, such as "loss", for "braid status", the dashboard and the metrics.
// It never waits and sends nothing, so it suits every step. A communicator takes up to 64 names.
// NaN and Inf are taken too, and shown as such.
func (c *Communicator) Report(name string, value float64) error {
	return wrap("report", c.reporter.Scalar(name, value))
}

func newReporter(c *Communicator) *status.Reporter {
	label := ""
	if rank := os.Getenv("BRAID_RANK"); rank != "" {
		label = "trainer " + rank
	}
	return status.NewReporter(subject{c}, label)
}

// monitor keeps the history, and serves Config.HTTP, until stop.
func (c *Communicator) monitor(ctx context.Context) (stop func(), err error) {
	return dashboard.Start(ctx, dashboard.Config{
		Addr: c.config.HTTP, Exclusive: len(c.config.Seeds) == 0, Security: c.config.node(nil).Security, Insecure: c.config.Insecure,
		Reporter: c.reporter, Log: c.config.Logger, Ready: func(context.Context) bool { return c.health() == status.OK },
	})
}

func (c *Communicator) health() string {
	switch t := c.term.Load(); {
	case c.life.Err() != nil:
		return status.Finished
	case t != nil && t.isSuspended():
		return status.Suspended
	case t == nil || t.Context().Err() != nil:
		return status.Joining
	}
	return status.OK
}

// subject is a communicator as its reporter reads it.
type subject struct{ c *Communicator }

func (s subject) Counts() status.Counts {
	traffic := s.c.Traffic()
	counts := status.Counts{Steps: s.c.steps.Load(), Bytes: traffic.Sent + traffic.Received, Excused: s.c.health() != status.OK}
	if t := s.c.term.Load(); t != nil {
		staleness := t.Staleness()
		counts.Payloads, counts.Missed, counts.Waiting = staleness.Payloads, staleness.Sum, t.Waiting()
		if what, nodes := t.Awaits(); what != "" && len(nodes) == 0 { // such as for data
			counts.Excused = true
		}
	}
	return counts
}

func (s subject) Uses() (uses []status.Use) {
	for _, v := range s.c.declared() {
		use := status.Use{Variable: v.name, Mode: protocol.ModeName(v.pace)}
		if r := v.bound(); r != nil {
			b := r.binding
			staleness := b.Batch.Staleness()
			use.Payloads, use.Missed, use.MostMissed = staleness.Payloads, staleness.Sum, staleness.Max
			use.Updates, use.Pushes = b.Batch.Updates(b.Piece), b.Pushes.Load()
			if v.outside != nil { // each step counts as a push
				use.Pushes = s.c.steps.Load() - r.term.stepsBefore
			}
		}
		uses = append(uses, use)
	}
	return uses
}

func (s subject) Describe(r *status.Report) {
	c, trainer := s.c, r.Trainer
	trainer.Node = status.Node{Role: "trainer", Health: c.health()}
	if c.config.ReadOnly {
		trainer.Role = "reader"
	}
	traffic, staleness := c.Traffic(), c.Staleness()
	trainer.Ledger, trainer.Staleness = status.Ledger(c.Ledger()), status.Staleness{Mean: staleness.Mean, Max: staleness.Max}
	trainer.BytesSent, trainer.BytesReceived = traffic.Sent, traffic.Received
	if t := c.term.Load(); t != nil {
		if trainer.Step = t.Step.Load(); trainer.Health == status.OK {
			trainer.WaitingFor, r.Awaited = t.Awaits()
		}
	}
}
