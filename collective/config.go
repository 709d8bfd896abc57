package collective

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/internal/meet"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/secure"
)

// AnyRank asks for whichever rank is free.
const AnyRank = meet.AnyRank

// Config describes one rank. The zero value takes everything from the launcher's
// environment, as docs/launching.md describes, and without one is a group of one.
type Config struct {
	// Name tells the group from others that share its seeds or folder. The default is the launcher's job.
	Name string
	// Rank and Size both come from the environment if Size is 0.
	Rank, Size int
	// Ranks makes a group of only these ranks, renumbered in this order. Init fails with ErrExcluded on the others.
	Ranks []int
	// Seeds, or else BRAID_SEEDS, are HOST:PORT addresses of shards or of other ranks.
	Seeds []string
	// Folder, or else BRAID_FOLDER, is one that all ranks share, and where they leave their addresses.
	Folder string

	// Bind, or else BRAID_BIND, is the HOST:PORT to listen on. The default is a free port on the interface that reaches the others.
	Bind string
	// Advertise is the HOST:PORT at which others reach this rank, if Bind does not say.
	Advertise string
	// Secret, or else BRAID_SECRET, encrypts and authenticates all traffic. All ranks need the same.
	Secret string
	// Certificates replace those that links derive from the secret.
	Certificates Certificates
	// Insecure, or BRAID_INSECURE=1, allows listening beyond loopback without either.
	Insecure bool
	// Host is the same for ranks on one machine. The default comes from its name.
	Host string
	// HTTP, or else BRAID_HTTP, is a HOST:PORT for the dashboard, metrics and probes that docs/monitoring.md
	// describes. The ranks of one host may all be given the same.
	HTTP string

	// Elastic, or BRAID_ELASTIC=1, forms the group of whichever ranks are there. See the function Elastic.
	Elastic bool
	// MinSize and MaxSize bound an elastic group. The defaults are 1 and 2,048.
	MinSize, MaxSize int

	// Timeout bounds forming the group. A rank that is silent for a sixth of it is lost. The default is a minute.
	Timeout time.Duration
	// StallTimeout is how long an operation waits for live ranks to call it, before it breaks the
	// group. The log names them long before: after a quarter of Timeout. The default is 30 minutes.
	StallTimeout time.Duration
	// Logger defaults to slog.Default. Only what could surprise is above the debug level: long waits, losses, and being alone.
	Logger *slog.Logger
}

// Certificates names PEM files: a rank's own certificate and key, and the authority that signed those of all ranks.
type Certificates = actors.Certificates

func (c Config) resolve() (Config, error) {
	if c.StallTimeout < 0 {
		return c, invalid("Config.StallTimeout is negative; leave it zero for the default")
	}
	c.Timeout, c.StallTimeout = cmp.Or(c.Timeout, time.Minute), cmp.Or(c.StallTimeout, 30*time.Minute)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c, nil
}

func (c Config) meeting() meet.Config {
	return meet.Config{
		Name: c.Name, Rank: c.Rank, Size: c.Size, Ranks: c.Ranks, Folder: c.Folder, Host: c.Host,
		Network:  membership.Network{Bind: c.Bind, Advertise: c.Advertise, Seeds: c.Seeds, Insecure: c.Insecure},
		Security: secure.ConfigOf(c.Secret, c.Certificates),
		Elastic:  c.Elastic, MinSize: c.MinSize, MaxSize: c.MaxSize, Timeout: c.Timeout, Log: c.Logger,
	}
}
