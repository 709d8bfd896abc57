package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/wire"
)

// Checkpoint saves a job in dir while its trainers go on, and returns the step at which it began.
func (c *Cluster) Checkpoint(ctx context.Context, job, dir string) (step uint64, err error) {
	status, err := c.Status(ctx)
	if err != nil {
		return 0, err
	}
	if !slices.Contains(status.GetJobs(), job) {
		return 0, noJob(status)
	}
	s, err := session.Open(ctx, c.in(job), wire.Open_ROLE_READER, false)
	if err != nil {
		return 0, err
	}
	defer s.Close(ctx, protocol.ErrStopped)
	// Opening a job that has just been dropped makes an empty one, which must not replace a checkpoint.
	described, err := s.Describe(ctx)
	if err != nil {
		return 0, err
	}
	if len(described.GetPlacements()) == 0 {
		return 0, invalid("it has no values yet; try again once it trains")
	}
	return described.GetStep(), s.Save(ctx, dir)
}

// Drop frees a job, and returns what it was. Only with force does it end trainers that are in the job.
func (c *Cluster) Drop(ctx context.Context, job string, force bool) (*wire.Outcome, error) {
	status, err := c.Status(ctx)
	if err != nil {
		return nil, err
	}
	was, err := session.Drop(ctx, c.in(job), force)
	switch {
	case err != nil && was.GetTrainers() > 0:
		return nil, fmt.Errorf("%w, or pass --force to end them with it", err)
	case err != nil:
		return nil, err
	// The status lacks a job that was lost, and a request that a new leader repeats finds nothing.
	case !was.GetDropped() && !slices.Contains(status.GetJobs(), job):
		return nil, noJob(status)
	}
	return was, nil
}

func (c *Cluster) in(job string) session.Config {
	config := c.config
	config.Job = job
	return config
}

func noJob(status *wire.Status) error {
	if len(status.GetJobs()) == 0 {
		return invalid("the cluster holds no job; is it the one that you mean?")
	}
	return invalid("the cluster holds no such job; it has %q", status.GetJobs())
}
