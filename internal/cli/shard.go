package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/internal/protocol"
)

type shardFlags struct {
	networkFlags
	checkpoints  checkpointFlags
	maxMemory    string
	drainTimeout time.Duration
	cfg          actors.ShardConfig
}

func shardCommand() *cobra.Command {
	var f shardFlags
	cmd := &cobra.Command{
		Use:   "shard",
		Short: "Hold a share of the variables of every job in a cluster",
		Long: `Hold a share of the variables of every job in a cluster.

The shard prints its address once it listens. Without --join it founds a cluster.
Its values live in memory. On SIGTERM or SIGINT it hands them to other shards, and exits.`,
		Example: `  # Two shards on this machine; jobs wait until both are in
  braid shard --bind 127.0.0.1:7946 --expect 2
  braid shard --bind 127.0.0.1:7947 --join 127.0.0.1:7946

  # On each of three machines, any one of which may be lost
  braid shard --bind :7946 --join a:7946,b:7946,c:7946 --expect 3 --replicas 2 --secret-file secret`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.resolve(cmd); err != nil {
				return err
			}
			return f.serve(cmd)
		},
	}
	f.add(cmd, "127.0.0.1:7946")
	f.checkpoints.add(cmd)
	flags := cmd.Flags()
	flags.IntVar(&f.cfg.Expect, "expect", 0, "make jobs wait until the cluster has `N` shards")
	flags.StringVar(&f.cfg.Restore, "restore", "", "load the checkpoint in `DIR`, or the newest of a --checkpoint-dir, into the cluster")
	flags.IntVar(&f.cfg.Replicas, "replicas", 1, "`N` copies of each partition, 1 or 2; the highest that any shard asks for stands")
	flags.BoolVar(&f.cfg.Witness, "witness", false, "vote, and hold no partition: the third member of a cluster of two")
	flags.StringVar(&f.cfg.Host, "host", "", "`NAME` of this machine, so that copies go to different ones (default the advertised IP address)")
	flags.StringVar(&f.maxMemory, "max-memory", "", "`SIZE` of the partitions that this shard may hold, such as 512MiB or 8GiB (default most of the machine's memory)")
	flags.StringVar(&f.cfg.HTTP, "http", "", httpUsage)
	flags.DurationVar(&f.drainTimeout, "drain-timeout", 0, "how long a signalled shard may take to hand over its partitions (default --timeout)")
	return cmd
}

func (f *shardFlags) resolve(cmd *cobra.Command) (err error) {
	cfg, given := &f.cfg, cmd.Flags().Changed
	if cfg.Seeds, err = f.networkFlags.resolve(cmd); err != nil {
		return err
	}
	if err := cmp.Or(refuseEmpty(cmd, "restore", "host", "http"), checkReplicas(cfg.Replicas)); err != nil {
		return err
	}
	if given("max-memory") {
		if cfg.MaxMemory, err = units.RAMInBytes(f.maxMemory); err != nil || cfg.MaxMemory < units.MiB {
			return invalid("--max-memory must be a size of at least 1MiB, such as 512MiB or 8GiB, got %q", f.maxMemory)
		}
	}
	switch {
	case given("expect") && cfg.Expect < 1:
		return invalid("--expect must be at least 1, got %d", cfg.Expect)
	case given("drain-timeout") && f.drainTimeout <= 0:
		return invalid("--drain-timeout must be above 0, got %v", f.drainTimeout)
	case cfg.Witness && given("max-memory"):
		return invalid("--max-memory bounds partitions, and a --witness holds none; leave one out")
	case cfg.Witness && len(cfg.Seeds) == 0:
		return invalid("a --witness votes in a cluster of other shards; add --join, or set BRAID_SEEDS")
	}
	if err := f.checkpoints.resolve(cmd); err != nil {
		return err
	}
	cfg.Bind, cfg.Advertise, cfg.Timeout, cfg.Checkpoints = f.bind, f.advertise, f.timeout, actors.Checkpoints(f.checkpoints)
	cfg.Secret, cfg.Certificates, cfg.Insecure = f.secret, f.certificates, f.insecure
	return nil
}

func checkReplicas(n int) error {
	if n < 1 || n > protocol.MaxReplicas {
		return invalid("--replicas must be 1, or 2 for a backup of each partition, got %d", n)
	}
	return nil
}

func (f *shardFlags) serve(cmd *cobra.Command) error {
	ctx, child := cmd.Context(), launched(cmd.Context())
	f.cfg.Logger = newLogger(cmd.ErrOrStderr(), slog.LevelInfo)
	if child != nil {
		f.cfg.Logger = newLogger(child, slog.LevelWarn)
	}
	shard, err := actors.StartShard(ctx, f.cfg)
	if err != nil {
		return err
	}
	if child != nil {
		child.Ready(shard.Addr())
	} else {
		fmt.Fprintln(cmd.OutOrStdout(), shard.Addr())
	}
	select {
	case <-ctx.Done():
	case <-shard.Done():
		if errors.Is(shard.Err(), protocol.ErrStopped) {
			f.cfg.Logger.Info("stopped: " + shard.Err().Error())
			return nil
		}
		return fmt.Errorf("the shard ended: %w", shard.Err())
	}
	ctx = context.WithoutCancel(ctx)
	err = drain(ctx, shard, cmp.Or(f.drainTimeout, f.timeout), f.cfg.Logger)
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	return cmp.Or(err, shard.Stop(ctx))
}

// drain hands over what the shard holds. To have nowhere to put it is no error: that is how a cluster ends.
func drain(ctx context.Context, shard *actors.Shard, timeout time.Duration, log *slog.Logger) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	alone := errors.New("this is the only shard")
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	go func() {
		for peers := range shard.WatchPeers(ctx) {
			shards := 0
			for _, p := range peers {
				if p.Role == "shard" {
					shards++
				}
			}
			if shards <= 1 {
				abandon(alone)
			}
		}
	}()
	log.Info("draining; signal again to stop at once")
	err := shard.Drain(ctx)
	if err != nil && errors.Is(context.Cause(ctx), alone) {
		err = alone
	}
	switch {
	case err == nil:
		log.Info("drained")
	case errors.Is(err, alone), errors.Is(err, protocol.ErrShardLost):
		log.Warn("nowhere to drain to, so this shard stops with what it holds", "cause", err)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the shard stopped before it had drained, after %v; partitions without another copy are lost, so raise --drain-timeout", timeout)
	default:
		return err
	}
	return nil
}
