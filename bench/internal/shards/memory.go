package shards

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/braid-ml/braid/bench/internal/race"
	"github.com/braid-ml/braid/internal/gauge"
)

func (l *lab) memory() error { return l.grow(10) }

// large needs 12 GiB.
func (l *lab) large() error {
	err := l.scope(func() error { return l.grow(100) })
	for _, call := range []string{"PushPull", "Push"} {
		if err == nil {
			err = l.scope(func() error { return l.largeVariable(call) })
		}
	}
	return err
}

func (p *process) peak() (float64, error) {
	u, err := p.usage()
	if err == nil && u.Peak == 0 {
		err = fmt.Errorf("%w: a process's peak memory is read from Linux's /proc", race.ErrSkip)
	}
	return u.Peak, err
}

// grow fills a table on a new shard, and divides the peak of that whole process by the rows.
func (l *lab) grow(millions int) error {
	c, err := l.cluster(overTCP)
	if err != nil {
		return err
	}
	s, err := l.table(c, 0, nil)
	if err != nil {
		return err
	}
	pause, err := s.Fill(l.ctx, millions*1e6)
	if err != nil {
		return err
	}
	peak, err := c.shards[0].peak()
	if err != nil {
		return err
	}
	l.Value(fmt.Sprintf("The shard's peak for each of %d M rows", millions), "bytes", race.Of("braid", peak/float64(millions*1e6)), race.AtMost(85))
	l.Value(fmt.Sprintf("The slowest push of 4,096 new rows, up to %d M", millions), "ms", race.Of("braid", 1e3*pause.Seconds()), race.AtMost(50))
	return nil
}

// largeVariable reports what braid holds, at its peak, beyond the program's own gradient and values.
func (l *lab) largeVariable(call string) error {
	const gib, bytes = 1 << 30, 2 << 30
	c, err := l.cluster(overTCP)
	if err != nil {
		return err
	}
	trainer, err := l.self(overTCP, "trainer", fmt.Sprint(bytes), call, c.addr())
	if err != nil {
		return err
	}
	own, ownErr := trainer.peak()
	shard, shardErr := c.shards[0].peak()
	if err := errors.Join(ownErr, shardErr); err != nil {
		return err
	}
	work := "A variable of 2 GiB under " + call
	l.Value(work+": the trainer, beyond its own two slices", "GiB", race.Of("braid", (own-2*bytes)/gib), race.Target{})
	l.Value(work+": the shard, beyond the values", "GiB", race.Of("braid", (shard-bytes)/gib), race.Target{})
	return nil
}

// allocations counts those of the whole trainer, its sender and link included. Waking the sender may take one.
func (l *lab) allocations() error {
	clusters, err := l.clusters(links)
	for i := 0; i < len(clusters) && err == nil; i++ {
		c := clusters[i]
		d, denseErr := l.dense(c, 1, 256<<10)
		s, tableErr := l.table(c, gauge.Rows, gauge.Zipf(gauge.Rows))
		if err = errors.Join(denseErr, tableErr); err == nil {
			err = errors.Join(l.allocationsOf("A dense Push, "+c.name, d.Push), d.Step(l.ctx), l.allocationsOf("A table's Push, "+c.name, s.Push))
		}
	}
	return err
}

func (l *lab) allocationsOf(work string, call func(context.Context) error) error {
	const calls = 3000
	var before, after runtime.MemStats
	for range 2 { // the first lets the buffers grow
		runtime.ReadMemStats(&before)
		for range calls {
			if err := call(l.ctx); err != nil {
				return err
			}
		}
		runtime.ReadMemStats(&after)
	}
	l.Value(work, "allocations", race.Of("braid", float64(after.Mallocs-before.Mallocs)/calls), race.AtMost(1))
	return nil
}
