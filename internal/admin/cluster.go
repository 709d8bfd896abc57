package admin

import (
	"context"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/wire"
)

// Cluster is a connection to a cluster's coordinator, in no job.
type Cluster struct{ config session.Config }

// Join waits, up to the config's timeout, for the cluster that its seeds lead to. There must be some.
func Join(ctx context.Context, config session.NodeConfig) (_ *Cluster, err error) {
	if config.Seeds, err = membership.Seeds(config.Seeds...); err != nil {
		return nil, err
	}
	config.Job, config.ReadOnly = "default", true // a node without a job is a shard
	node, err := actors.NewNode(ctx, config)
	if err != nil {
		return nil, err
	}
	coordinator, err := node.Coordinator(ctx)
	if err != nil {
		node.Stop()
		return nil, err
	}
	return &Cluster{session.Config{Node: node, Coordinator: coordinator}}, nil
}

// Leave releases everything.
func (c *Cluster) Leave() { c.config.Node.Stop() }

// Status describes the cluster.
func (c *Cluster) Status(ctx context.Context) (*wire.Status, error) {
	return session.Status(ctx, c.config)
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.ErrInvalid, format, args...)
}
