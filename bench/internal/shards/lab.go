package shards

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/braid-ml/braid/bench/internal/race"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/gauge"
)

var quiet = slog.New(slog.DiscardHandler)

// lab is a part under way. It owns the processes and trainers that the part starts, and checks their results at the end.
type lab struct {
	*race.Bench
	ctx  context.Context
	jobs int
	ends []func() error
}

func part(name string, run func(*lab) error, environments ...string) race.Part {
	return race.Part{Name: name, Needs: race.Needs{Environments: environments}, Run: func(ctx context.Context, b *race.Bench) error {
		l := &lab{Bench: b, ctx: ctx}
		defer os.Setenv(transportVariable, os.Getenv(transportVariable))
		os.Unsetenv("BRAID_SECRET") // the user's would turn on TLS everywhere
		return l.scope(func() error { return run(l) })
	}}
}

// scope ends what run starts, the last first.
func (l *lab) scope(run func() error) error {
	outer := l.ends
	l.ends = nil
	err := run()
	for _, end := range slices.Backward(l.ends) {
		err = errors.Join(err, end())
	}
	l.ends = outer
	debug.FreeOSMemory() // now, and not during someone's turn
	return err
}

func (l *lab) atEnd(end func() error) { l.ends = append(l.ends, end) }

// calls is a contender that repeats a call.
func (l *lab) calls(name string, call func(context.Context) error) race.Contender {
	return l.Calls(name, func() error { return call(l.ctx) })
}

const transportVariable = "BRAID_TRANSPORT"

// setup is a kind of cluster, and of link to it.
type setup struct {
	name, transport, secret string
	replicas                int
}

var (
	overTCP    = setup{"TCP", "tcp", "", 1}
	oneHost    = setup{"one host", "", "", 1}
	overTLS    = setup{"TLS", "tcp", "the benchmark's own secret", 1}
	replicated = setup{"TCP, two replicas", "tcp", "", 2}

	links     = []setup{overTCP, oneHost}
	allSetups = []setup{overTCP, oneHost, overTLS, replicated}
)

func (s setup) environment() []string {
	env := []string{transportVariable + "=" + s.transport}
	if s.secret != "" {
		env = append(env, "BRAID_SECRET="+s.secret)
	}
	return env
}

// cluster has a shard for each replica.
type cluster struct {
	setup
	shards []*process
}

func (c cluster) addr() string { return c.shards[0].greeting }

func (l *lab) cluster(s setup) (c cluster, _ error) {
	c.setup = s
	for args := []string{fmt.Sprint(s.replicas)}; len(c.shards) < s.replicas; args = append(args, c.addr()) {
		shard, err := l.self(s, "shard", args...)
		if err != nil {
			return c, err
		}
		c.shards = append(c.shards, shard)
	}
	return c, nil
}

func (l *lab) clusters(setups []setup) (all []cluster, _ error) {
	for _, s := range setups {
		c, err := l.cluster(s)
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	return all, nil
}

// join starts the trainer of a job of its own.
func (l *lab) join(to cluster) (*communicator.Communicator, error) {
	l.jobs++
	config := communicator.Config{Job: fmt.Sprint("job", l.jobs), Seeds: []string{to.addr()}, Secret: to.secret, Logger: quiet}
	c, err := communicator.New(config)
	if err = errors.Join(err, os.Setenv(transportVariable, to.transport)); err != nil {
		return nil, err
	}
	l.atEnd(func() error { return errors.Join(c.Stop(l.ctx), communicator.DropJob(l.ctx, config)) })
	return c, c.Start(l.ctx)
}

// settle waits until a job's partitions have all their copies.
func (l *lab) settle(c *communicator.Communicator, to cluster) error {
	for ; ; time.Sleep(10 * time.Millisecond) {
		status, err := c.Status(l.ctx)
		if err != nil || status.Settled && status.Exposed == 0 && status.Replicas == to.replicas {
			return err
		}
	}
}

// dense returns variables that have had a step.
func (l *lab) dense(on cluster, count, bytes int) (*gauge.Dense, error) {
	c, err := l.join(on)
	if err != nil {
		return nil, err
	}
	d, err := gauge.NewDense(c, count, bytes)
	if err != nil {
		return nil, err
	}
	l.atEnd(d.Check)
	return d, errors.Join(d.Step(l.ctx), l.settle(c, on))
}

// table returns one that has so many rows.
func (l *lab) table(on cluster, rows int, batches [][]uint64) (*gauge.Sparse, error) {
	c, err := l.join(on)
	if err != nil {
		return nil, err
	}
	s, err := gauge.NewSparse(c, batches)
	if err != nil {
		return nil, err
	}
	l.atEnd(func() error { return s.Check(l.ctx) })
	_, err = s.Fill(l.ctx, rows)
	return s, errors.Join(err, l.settle(c, on))
}

// scaled returns a figure in other units, or for one of so many items.
func scaled(f race.Figure, factor float64) race.Figure {
	samples := slices.Clone(f.Samples)
	for i := range samples {
		samples[i] *= factor
	}
	return race.Of(f.Name, samples...)
}
