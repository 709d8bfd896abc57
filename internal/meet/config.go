package meet

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/status"
)

const (
	// AnyRank asks for whichever rank is free.
	AnyRank = -1
	// MaxRanks leaves room in gossip for shards and seeds.
	MaxRanks = 2048
)

// ErrExcluded is what Open's error wraps in a process that Config.Ranks leaves out.
var ErrExcluded = errors.New("not among the group's ranks")

// Config describes one rank. The zero Config takes everything from the environment.
type Config struct {
	// Name tells the group from others that share its seeds or folder.
	// The default is BRAID_RUN, else the launcher's job, else "default".
	Name string
	// Rank and Size both come from the environment if Size is 0. Rank may be AnyRank in either case.
	Rank, Size int
	// Ranks makes a group of only these ranks, renumbered in this order.
	Ranks []int
	// Folder (BRAID_FOLDER) is one that all ranks share, where they leave their addresses.
	Folder string
	// Network is filled in from BRAID_SEEDS, BRAID_BIND and BRAID_INSECURE.
	Network  membership.Network
	Security secure.Config
	// Host identifies the machine. Ranks with different hosts share no memory.
	Host string
	// Elastic (BRAID_ELASTIC) makes each roster of whoever is there. Rank and Size then only
	// give the order of newcomers, and how many the first roster waits for.
	Elastic bool
	// MinSize and MaxSize bound an elastic group. The defaults are 1 and MaxRanks.
	MinSize, MaxSize int
	// Timeout bounds each Form. The default is a minute.
	Timeout time.Duration
	Log     *slog.Logger
	// Reporter, if not nil, answers those who ask how the rank is.
	Reporter *status.Reporter
}

// settings is a Config after the environment has had its say.
type settings struct {
	Config
	// run is the same on the ranks that belong together.
	run     uint64
	tcpOnly bool
	// finishedFile (BRAID_FINISHED) appears once the run in which this process replaces another has finished.
	finishedFile string
	// venue is where the launcher's ranks meet, if the user has named no seeds and no folder.
	venue venue
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.ErrInvalid, format, args...)
}

func (c Config) resolve(env *environment) (settings, error) {
	s := settings{Config: c}
	s.Timeout, s.Log = cmp.Or(c.Timeout, time.Minute), cmp.Or(c.Log, slog.Default())
	s.Host, s.Folder = cmp.Or(c.Host, machine()), cmp.Or(c.Folder, env.get("BRAID_FOLDER"))
	s.Elastic = c.Elastic || env.flag("BRAID_ELASTIC")
	s.finishedFile = env.get("BRAID_FINISHED")
	s.MinSize, s.MaxSize = cmp.Or(c.MinSize, 1), cmp.Or(c.MaxSize, MaxRanks)
	job, restart := env.job(), env.number("BRAID_RESTART", 0, 1<<30)
	named := cmp.Or(c.Name, env.get("BRAID_RUN"))
	s.Name = cmp.Or(named, job.id, "default")
	if err := cmp.Or(s.takeNetwork(env), env.err, s.check(), s.takeRank(job)); err != nil {
		return s, err
	}
	if hint := env.company(); hint != "" && c.Size == 0 && job.size == 0 && !s.Elastic {
		s.Log.Warn("this process is a group of one, since nothing gives the number of ranks; set BRAID_SIZE (Config.Size)", "although", hint+" is set")
	}

	// An elastic group takes in the processes of a later start or job. Any other must not.
	run := fmt.Sprintf("%q %v", s.Name, c.Ranks)
	if !s.Elastic && restart > 0 {
		run += fmt.Sprint(" ", restart)
	}
	if len(s.Network.Seeds) == 0 && s.Folder == "" {
		if !s.Elastic && named != "" {
			run += job.id
		}
		s.venue = job.venue(run, c.Ranks, s.Elastic)
		// Otherwise it would be looked up until the deadline, like a pod's name that does not exist yet.
		master := env.get("MASTER_ADDR")
		if _, err := netip.ParseAddr(master); err != nil && strings.ContainsAny(master, ":/, ") && slices.Contains(s.venue.hosts, master) {
			return s, invalid("MASTER_ADDR is %q; want one host's name or IP address, with no port", master)
		}
	}
	s.run = xxh3.HashString(run) | 1
	s.venue.spread = job.spread
	return s, nil
}

func (s *settings) takeNetwork(env *environment) (err error) {
	if s.tcpOnly, err = link.TCPOnly(env.get("BRAID_TRANSPORT")); err != nil {
		return err
	}
	n := &s.Network
	n.Bind, n.Insecure = cmp.Or(n.Bind, env.get("BRAID_BIND")), n.Insecure || env.flag("BRAID_INSECURE")
	if len(n.Seeds) > 0 {
		n.Seeds, err = membership.Seeds(n.Seeds...)
	} else if n.Seeds, err = membership.Seeds(env.get("BRAID_SEEDS")); err != nil {
		err = fmt.Errorf("BRAID_SEEDS: %w", err)
	}
	return err
}

func (s *settings) check() error {
	switch {
	case s.Timeout < 0:
		return invalid("Config.Timeout is %v; want a positive time, or 0 for a minute", s.Timeout)
	case s.MinSize < 1 || s.MinSize > s.MaxSize || s.MaxSize > MaxRanks:
		return invalid("Config.MinSize is %d and MaxSize is %d; want 1 <= MinSize <= MaxSize <= %d", s.MinSize, s.MaxSize, MaxRanks)
	case s.Size == 0 && s.Rank != 0 && s.Rank != AnyRank:
		return invalid("Config.Rank is %d, and Size is 0; set both, or neither to take them from the launcher", s.Rank)
	}
	return cmp.Or(protocol.CheckName("group", s.Name), protocol.CheckName("host", s.Host))
}

// takeRank settles Rank and Size. Size stays 0 only for an elastic group with no launcher.
func (s *settings) takeRank(job job) error {
	if s.Size == 0 {
		if s.Size = job.size; s.Rank != AnyRank {
			s.Rank = job.rank
		}
		if s.Size > 0 && s.Rank >= s.Size { // a launcher's own count has been checked
			return invalid("%s gives this process rank %d, but BRAID_SIZE is %d; set it to the number of ranks", job.launcher, s.Rank, s.Size)
		}
	}
	switch {
	case s.Size == 0 && s.Elastic && len(s.Ranks) == 0:
		return nil
	case s.Size == 0 && job.rank != AnyRank:
		return invalid("%s gives this process rank %d, but not the number of ranks; set BRAID_SIZE (Config.Size)", job.launcher, job.rank)
	case s.Size == 0:
		s.Rank, s.Size = 0, 1
	}
	if err := CheckRank(s.Rank, s.Size); err != nil || len(s.Ranks) == 0 {
		return err
	}
	for i, rank := range s.Ranks {
		if rank < 0 || rank >= s.Size || slices.Contains(s.Ranks[:i], rank) {
			return invalid("Config.Ranks is %v; want different ranks from 0 to %d", s.Ranks, s.Size-1)
		}
	}
	switch {
	case s.Rank == AnyRank:
		return invalid("Config.Ranks chooses by rank, and this process has none; set BRAID_RANK (Config.Rank)")
	case !slices.Contains(s.Ranks, s.Rank):
		return protocol.Errorf(ErrExcluded, "rank %d is not among the group's ranks %v", s.Rank, s.Ranks)
	}
	s.Rank, s.Size = slices.Index(s.Ranks, s.Rank), len(s.Ranks)
	return nil
}

// CheckRank refuses a size, or a rank in it, that no group can have.
func CheckRank(rank, size int) error {
	switch {
	case size < 1 || size > MaxRanks:
		return invalid("a group of %d ranks: want 1 to %d", size, MaxRanks)
	case rank < AnyRank || rank >= size:
		return invalid("rank %d in a group of %d: want 0 to %d", rank, size, size-1)
	}
	return nil
}

// machine names this host. Many are called localhost, so the kernel's boot tells them apart.
func machine() string {
	name, _ := os.Hostname()
	name = strings.ToValidUTF8(cmp.Or(name, "localhost"), "?")
	if boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id"); err == nil {
		return fmt.Sprintf("%.200s/%.8s", name, boot)
	}
	return name
}
