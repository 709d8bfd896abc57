package shards

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/bench/internal/race"
	"github.com/braid-ml/braid/internal/gauge"
)

// idle measures processes that have worked together, and stay connected.
func (l *lab) idle() error {
	const rest = 2 * time.Second
	var works []string
	var processes []*process
	for _, s := range []setup{overTCP, oneHost, replicated} {
		c, err := l.cluster(s)
		if err != nil {
			return err
		}
		trainer, trainerErr := l.self(s, "trainer", fmt.Sprint(4<<20), "Push", c.addr())
		rank, rankErr := l.self(s, "idler", "0", c.addr())
		_, otherErr := l.self(s, "idler", "1", c.addr())
		if err = errors.Join(trainerErr, rankErr, otherErr); err == nil {
			_, err = rank.answer()
		}
		if err != nil {
			return err
		}
		works, processes = append(works, "shard, "+s.name, "trainer, "+s.name), append(processes, c.shards[0], trainer)
		if s.replicas == 1 {
			works, processes = append(works, "rank, "+s.name), append(processes, rank)
		}
	}
	used, shares := make([]float64, len(processes)), make([][]float64, len(processes))
	for round := range min(l.Rounds, 5) + 1 {
		time.Sleep(rest)
		for i, p := range processes {
			u, err := p.usage()
			if err != nil {
				return err
			}
			if round > 0 {
				shares[i] = append(shares[i], 100*(u.CPU-used[i])/rest.Seconds())
			}
			used[i] = u.CPU
		}
	}
	for i, work := range works {
		l.Value("An idle "+work, "% of a core", race.Of("braid", shares[i]...), race.AtMost(1))
	}
	return nil
}

// crowd is how many trainers keep a shard busy. With one, much of its time would be spinning.
const crowd = 16

// costs measures the CPU time of a shard over TCP, its kernel's included.
func (l *lab) costs() error {
	type call = func(context.Context) error
	dense := func(bytes int) func(cluster) (call, error) {
		return func(c cluster) (call, error) {
			d, err := l.dense(c, 1, bytes)
			return d.PushPull, err
		}
	}
	const rows = gauge.Rows / 4 // for each trainer
	batches := gauge.Uniform(rows)
	table := func(c cluster) (call, error) {
		s, err := l.table(c, rows, batches)
		return s.Step, err
	}
	c, err := l.cluster(overTCP)
	if err != nil {
		return err
	}
	for _, w := range []struct {
		work, unit string
		factor     float64
		trainer    func(cluster) (call, error)
	}{
		{"a message and its answer", "µs", 1e6, dense(64)},
		{"a dense byte, pushed and pulled", "ns", 1e9 / (4 << 20), dense(4 << 20)},
		{"a row of 16 floats, pulled and pushed", "ns", 1e9 / gauge.BatchIDs, table},
	} {
		err := l.scope(func() (err error) {
			calls := make([]call, crowd)
			for i := range calls {
				if calls[i], err = w.trainer(c); err != nil {
					return err
				}
			}
			figures, err := race.Alternate(l.Rounds, race.Contender{Name: "braid", Turn: func() (float64, error) { return l.cost(c.shards[0], calls) }})
			if err == nil {
				l.Value("A shard's CPU time for "+w.work, w.unit, scaled(figures[0], w.factor), race.Target{})
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// cost repeats all calls side by side for two turns, and returns the shard's seconds for one.
func (l *lab) cost(shard *process, calls []func(context.Context) error) (float64, error) {
	before, err := shard.usage()
	if err != nil {
		return 0, err
	}
	var made atomic.Int64
	var g errgroup.Group
	began := time.Now()
	for _, call := range calls {
		g.Go(func() (err error) {
			for more := true; more; more = err == nil && time.Since(began) < 2*l.Turn {
				err = call(l.ctx)
				made.Add(1)
			}
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return 0, err
	}
	after, err := shard.usage()
	return (after.CPU - before.CPU) / float64(made.Load()), err
}
