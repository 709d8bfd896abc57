package communicator

import (
	"cmp"
	"log/slog"
	"os"
	"strconv"
	"time"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/session"
)

// Config describes a trainer. The zero value trains alone, on an embedded shard.
type Config struct {
	// Job names the set of variables that trainers share. The default is "default".
	Job string
	// Seeds are HOST:PORT addresses of any nodes in the cluster. Without them,
	// BRAID_SEEDS is read; without that, the communicator runs an embedded shard.
	Seeds []string
	// Mode defaults to Async. WithMode overrides it for one variable.
	Mode Mode
	// Compression defaults to none. WithCompression overrides it for one variable.
	Compression Compression

	// Bind is the HOST:PORT to gossip on. The default is a free port on the
	// interface that reaches the seeds. An embedded shard listens only if Bind is
	// set, and then serves other trainers until this one stops.
	Bind string
	// Advertise is the HOST:PORT at which others reach this node, if Bind does not say.
	Advertise string
	// Secret, or else BRAID_SECRET, encrypts and authenticates all traffic. All nodes need the same.
	Secret string
	// Certificates replace those that links derive from the secret.
	Certificates Certificates
	// Insecure allows listening beyond loopback without either. Nothing is then encrypted or authenticated.
	Insecure bool

	// Checkpoints has this trainer save the job from time to time.
	Checkpoints Checkpoints
	// HTTP, or else BRAID_HTTP, is a HOST:PORT for the dashboard, metrics and probes that docs/monitoring.md
	// describes. The trainers of one host and cluster may all be given the same.
	HTTP string

	// ReadOnly is for serving. The communicator opens variables by name, waiting
	// until a trainer has declared them; it changes nothing and no barrier waits for it.
	ReadOnly bool
	// Fresh drops what an earlier run left of the job. It drops nothing while a
	// trainer is in the job, so every trainer of a run may set it if MinTrainers
	// keeps the first from finishing before the last has joined.
	Fresh bool
	// MinTrainers holds back the first Step, Barrier or lease until the job has had so many trainers at once.
	MinTrainers int

	// Timeout bounds a wait on a node that does not answer, whatever the context.
	// A wait on live trainers obeys only its context. The default is a minute.
	Timeout time.Duration
	// MaxMerge is how many pushes of one variable are merged before Push waits for
	// the sender. Fewer keep gradients fresher; more hide a slower link. The default is 20.
	MaxMerge int
	// MaxBytes likewise bounds the merged rows of one table, though a single push
	// may be larger, and its prefetched rows. The default is 64 MiB.
	MaxBytes int64
	// CacheBytes bounds the local rows of each table under Geo and DiLoCo, though a
	// single push may be larger. The default is 256 MiB.
	CacheBytes int64

	// Logger defaults to slog.Default. Only what could surprise is above the debug
	// level: an embedded shard, old values resumed, long waits and losses.
	Logger *slog.Logger
}

// Certificates names PEM files: a node's own certificate and key, and the authority that signed those of all nodes.
type Certificates = actors.Certificates

// Checkpoints asks for periodic checkpoints.
type Checkpoints = actors.Checkpoints

// resolve checks the settings and fills in the defaults.
func (c Config) resolve() (_ Config, err error) {
	c.Job, c.Logger = cmp.Or(c.Job, "default"), cmp.Or(c.Logger, slog.Default())
	c.MaxMerge, c.MaxBytes, c.CacheBytes = cmp.Or(c.MaxMerge, 20), cmp.Or(c.MaxBytes, 64<<20), cmp.Or(c.CacheBytes, 256<<20)
	if err := protocol.CheckName("job", c.Job); err != nil {
		return c, err
	}
	if c.Checkpoints, err = resolveCheckpoints(c.Checkpoints); err != nil {
		return c, err
	}
	for name, value := range map[string]int64{
		"MinTrainers": int64(c.MinTrainers), "Timeout": int64(c.Timeout), "MaxMerge": int64(c.MaxMerge),
		"MaxBytes": c.MaxBytes, "CacheBytes": c.CacheBytes,
	} {
		if value < 0 {
			return c, invalid("Config.%s is negative; leave it zero for the default", name)
		}
	}
	if _, err := encodeMode(c.Mode); err != nil {
		return c, invalid("Config.Mode: %w", err)
	}
	if _, err := c.Compression.resolve(); err != nil {
		return c, invalid("Config.%w", err)
	}
	if c.ReadOnly && c.Fresh {
		return c, invalid("Config.Fresh would change the job, and Config.ReadOnly forbids that; unset one")
	}
	if c.Seeds, err = membership.Seeds(c.Seeds...); err != nil || len(c.Seeds) > 0 {
		return c, err
	}
	if c.Seeds, err = membership.Seeds(os.Getenv("BRAID_SEEDS")); err != nil {
		return c, invalid("BRAID_SEEDS: %w", err)
	}
	if len(c.Seeds) > 0 || c.Bind != "" {
		return c, nil
	}
	if c.ReadOnly {
		return c, invalid("a read-only communicator needs a cluster to read; set Config.Seeds or BRAID_SEEDS")
	}
	for _, name := range protocol.SizeVariables {
		if ranks, _ := strconv.Atoi(os.Getenv(name)); ranks > 1 {
			return c, invalid(`%s is %d, but with no seeds each process would train alone; `+
				`run "braid shard" and set BRAID_SEEDS, or unset %[1]s`, name, ranks)
		}
	}
	return c, nil
}

func (c Config) node(traffic *link.Traffic) session.NodeConfig {
	return session.NodeConfig{
		Network: membership.Network{Bind: c.Bind, Advertise: c.Advertise, Seeds: c.Seeds, Insecure: c.Insecure},
		Job:     c.Job, ReadOnly: c.ReadOnly, Timeout: c.Timeout, Log: c.Logger, Traffic: traffic,
		Security: secure.ConfigOf(c.Secret, c.Certificates),
	}
}

func invalid(format string, args ...any) error { return protocol.Errorf(ErrInvalid, format, args...) }
