package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/braid-ml/braid/communicator"
)

// awaitSettled asks until the cluster has so many shards and is at rest.
func awaitSettled(ctx context.Context, ask func(context.Context) (communicator.Status, error), shards int, every, timeout time.Duration) (communicator.Status, error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for why := "it does not answer"; ; {
		status, err := ask(limited)
		switch {
		case err == nil:
			if why = unsettled(len(status.Shards), shards, status.Exposed, status.Replicas, status.Settled); why == "" {
				return status, nil
			}
		case limited.Err() == nil && !errors.Is(err, communicator.ErrUnreachable):
			return status, err
		}
		select {
		case <-time.After(every):
		case <-limited.Done():
			if ctx.Err() != nil {
				return status, ctx.Err()
			}
			return status, fmt.Errorf("the cluster has not settled within --timeout %v: %s", timeout, why)
		}
	}
}

// unsettled says what a cluster is waiting for, if anything.
func unsettled(shards, wanted, exposed, replicas int, settled bool) string {
	switch {
	case shards < wanted:
		return fmt.Sprintf("it has %d of %d shards", shards, wanted)
	case exposed > 0:
		return fmt.Sprintf("%d partitions have fewer than %d copies", exposed, replicas)
	case !settled:
		return "partitions or votes are moving, or a shard is silent"
	}
	return ""
}
