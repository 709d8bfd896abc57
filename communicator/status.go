package communicator

import (
	"context"

	"github.com/braid-ml/braid/actors"
)

// Status is a cluster as its coordinator has it.
type Status = actors.Status

// Status describes the cluster: its shards, and whether any one of them may be lost.
func (c *Communicator) Status(ctx context.Context) (status Status, err error) {
	err = c.do(ctx, func(t *term) (err error) {
		status, err = actors.StatusOf(ctx, t.Node)
		return err
	})
	return status, wrap("describe the cluster", err)
}

// ClusterStatus is Status for the cluster that config's seeds lead to. It joins no job.
func ClusterStatus(ctx context.Context, config Config) (Status, error) {
	const op = "describe the cluster"
	config.ReadOnly = true
	c, err := New(config)
	if err != nil {
		return Status{}, wrap(op, err)
	}
	node, err := actors.NewNode(ctx, c.config.node(nil))
	if err != nil {
		return Status{}, wrap(op, err)
	}
	defer node.Stop()
	status, err := actors.StatusOf(ctx, node)
	return status, wrap(op, err)
}
