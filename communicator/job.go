package communicator

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/coordinator"
	"github.com/braid-ml/braid/internal/lease"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/wire"
)

// JobInfo is a job as its coordinator has it.
type JobInfo struct {
	Name string
	// Step is that of the trainer furthest ahead.
	Step uint64
	// Run is the same for all trainers of one run, and differs between runs.
	// A run lasts from one time that the job has no trainer to the next.
	Run uint64
	// Resumed reports whether this run began on what an earlier run or a restore left.
	Resumed bool
	// Trainers is how many are in the job.
	Trainers int
	// Variables and Published are the names of its variables and blobs.
	Variables, Published []string
}

// Job describes the job.
func (c *Communicator) Job(ctx context.Context) (info JobInfo, err error) {
	err = c.do(ctx, func(t *term) error {
		job, err := t.Describe(ctx)
		if err != nil {
			return err
		}
		info = JobInfo{
			Name: c.config.Job, Step: job.GetStep(), Run: job.GetRun(), Resumed: job.GetResumed(),
			Trainers: int(job.GetTrainers()), Published: lease.Published(session.Blobs(job)),
		}
		for _, p := range job.GetPlacements() {
			info.Variables = append(info.Variables, p.Variable.GetName())
		}
		return nil
	})
	return info, wrap("describe the job", err)
}

// Peer is a process in the cluster, as gossip knows it.
type Peer = actors.Peer

// Peers returns the processes in the cluster, this one included, or nil unless the communicator is running.
func (c *Communicator) Peers() []Peer {
	if !c.IsRunning() {
		return nil
	}
	return membership.Peers[Peer](c.term.Load().Node.View())
}

// WatchPeers yields Peers now and after each change, until ctx ends or the communicator is not running.
func (c *Communicator) WatchPeers(ctx context.Context) iter.Seq[[]Peer] {
	return func(yield func([]Peer) bool) {
		if c.IsRunning() {
			membership.Watch[Peer](ctx, c.term.Load().Node.View(), c.life.Done())(yield)
		}
	}
}

// Save flushes, then streams the whole job from the shards into a checkpoint in dir.
// It holds every update of any trainer that the shards had applied before Save began.
// A save that fails leaves the folder's previous checkpoint whole.
func (c *Communicator) Save(ctx context.Context, dir string) error {
	defer timed().end(calls, "save")
	err := c.flush(ctx, merge.Send)
	if err == nil {
		err = c.do(ctx, func(t *term) error {
			for _, v := range c.declared() {
				// One that was declared late may not be in the job yet. One that clashes never will be.
				if _, err := v.bind(ctx, t); err != nil && !errors.Is(err, ErrMismatch) {
					return err
				}
			}
			return t.Save(ctx, dir)
		})
	}
	return wrap("save "+dir, err)
}

// Restore replaces the job with the checkpoint in dir, on whatever shards the cluster has.
// Given a Checkpoints.Dir, it takes the job's newest checkpoint there.
// Every trainer of the job is fenced, and joins it again with its handles intact.
// A checkpoint that is damaged, or clashes with a declared variable, changes nothing.
// Once it has begun to replace the job, only Stop interrupts it, which leaves no job.
func (c *Communicator) Restore(ctx context.Context, dir string) error {
	defer timed().end(calls, "restore")
	return wrap("restore "+dir, c.restore(ctx, dir))
}

func (c *Communicator) restore(ctx context.Context, dir string) error {
	if c.config.ReadOnly {
		return ErrReadOnly
	}
	if err := c.exchange(ctx, merge.Send); err != nil {
		return err
	}
	saved, err := checkpoint.Open(ctx, checkpoint.Of(dir, c.config.Job))
	if err != nil {
		return err
	}
	if err := c.fits(saved); err != nil {
		return errors.Join(err, saved.Close())
	}
	t, err := c.current(ctx)
	if err != nil {
		return errors.Join(err, saved.Close())
	}
	// Half a restore would leave no job at all, so ctx bounds only the wait for it.
	result := make(chan error, 1)
	go func() {
		defer saved.Close()
		err := session.Restore(c.life, t.Config, wire.Open_ROLE_RESTORER, saved)
		if err == nil {
			// The coordinator has fenced this session too, but its word may still be on the way.
			t.Close(c.life, protocol.Errorf(ErrFenced, "the job was restored from a checkpoint"))
		}
		result <- err
	}()
	select {
	case err = <-result:
	case <-ctx.Done():
		return fmt.Errorf("%w; the restore goes on in the background", ctx.Err())
	}
	if err == nil {
		err = c.do(ctx, func(t *term) error { return c.bindPaced(ctx, t) })
	}
	return err
}

// fits checks a checkpoint against the declared variables.
func (c *Communicator) fits(saved *checkpoint.Reader) error {
	held := map[string]*wire.Variable{}
	for _, v := range saved.Variables() {
		held[v.Name] = v
	}
	for _, v := range c.declared() {
		if held[v.name] == nil {
			c.config.Logger.Warn("the checkpoint lacks a variable: a dense one goes on from this trainer's values, and a table starts empty", "variable", v.name)
		} else if err := coordinator.Match(v.held.Load(), held[v.name], "the checkpoint"); err != nil {
			return err
		}
	}
	return nil
}

// DropJob frees a job on the shards that config's seeds lead to. It refuses while
// trainers are in the job. A job that does not exist is no error.
func DropJob(ctx context.Context, config Config) error {
	c, err := New(config)
	if err != nil {
		return err
	}
	op := fmt.Sprintf("drop job %q", c.config.Job)
	if len(c.config.Seeds) == 0 {
		return wrap(op, invalid("no cluster is named; set Config.Seeds or BRAID_SEEDS"))
	}
	connection, err := c.connect(ctx)
	if err != nil {
		return wrap(op, err)
	}
	defer connection.Node.Stop()
	_, err = session.Drop(ctx, connection, false)
	return wrap(op, err)
}
