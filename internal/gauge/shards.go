package gauge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/protocol"
)

// cleanUpTime bounds the removal of a job, which goes on after an interrupt.
const cleanUpTime = 10 * time.Second

// Shards measures one trainer on the cluster that config leads to, in a job of its own that it removes.
func (p Plan) Shards(ctx context.Context, config communicator.Config) ([]Result, error) {
	config.Job = fmt.Sprintf("bench-%08x", uint32(protocol.Unique()))
	results, err := p.bySize("PushPull", func(r Result) (Result, error) {
		err := inJob(ctx, config, func(c *communicator.Communicator) error {
			d, err := NewDense(c, 1, r.Bytes)
			if err == nil {
				r, err = p.measure(r, timed(func() error { return d.PushPull(ctx) }))
			}
			if err != nil {
				return err
			}
			return d.Check()
		})
		return r, err
	})
	if err != nil {
		return nil, err
	}
	err = inJob(ctx, config, func(c *communicator.Communicator) error {
		rows, err := p.rows(ctx, c)
		results = append(results, rows...)
		return err
	})
	return results, err
}

func (p Plan) rows(ctx context.Context, c *communicator.Communicator) ([]Result, error) {
	s, err := NewSparse(c, Zipf(p.Rows))
	if err != nil {
		return nil, err
	}
	if _, err := s.Fill(ctx, p.Rows); err != nil {
		return nil, err
	}
	flushed, err := p.measure(Result{Work: "Pull, Push, Flush", Rows: BatchIDs}, timed(func() error { return s.Step(ctx) }))
	if err != nil {
		return nil, err
	}
	overlapped, err := p.measure(Result{Work: "Pull, Push", Rows: BatchIDs}, timed(func() error { return s.Overlap(ctx) }))
	if err != nil {
		return nil, err
	}
	return []Result{flushed, overlapped}, s.Check(ctx)
}

func inJob(ctx context.Context, config communicator.Config, work func(*communicator.Communicator) error) error {
	c, err := communicator.New(config)
	if err == nil {
		err = c.Start(ctx)
	}
	if err != nil {
		return err
	}
	err = work(c)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
	defer cancel()
	err = cmp.Or(err, c.Stop(ctx))
	if left := communicator.DropJob(ctx, config); left != nil {
		config.Logger.Warn(`the job may be left on the cluster; remove it with "braid drop"`, "job", config.Job)
		return errors.Join(err, left)
	}
	return err
}
