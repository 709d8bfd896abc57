package meet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
)

const (
	firstPause = 5 * time.Millisecond
	// Two nodes that join a seed in the same instant can miss each other, but not time after time.
	enoughAnswers = 3
	// heralds is how many ranks of an elastic group keep calling the seeds once it has formed.
	heralds = 3
)

// discovery joins a node to the gossip of the others, through seeds, a folder or a venue.
type discovery struct {
	node   *Node
	gossip *membership.Gossip
	// hurry restarts the joining at its fastest pace.
	hurry chan struct{}

	seed *Seed // the venue's, if this node runs one; run owns it

	mu      sync.Mutex
	asked   map[string]*asked // in the latest round
	trouble error             // with the folder
	rounds  int
}

// asked is how joining one seed has gone.
type asked struct {
	busy, tried bool
	answers     int
	err         error
}

// run joins for as long as the node lives. Gossip alone may lose news, and never heals a split.
func (d *discovery) run(ctx context.Context) {
	defer func() {
		if d.seed != nil {
			d.seed.Close()
		}
	}()
	for pause := firstPause; ; {
		d.round(ctx)
		var again <-chan time.Time
		if longest, wanted := d.interval(); wanted {
			pause = min(pause, longest)
			again = time.After(pause)
		}
		select {
		case <-again:
			pause *= 2
		case <-d.hurry:
			pause = firstPause
		case <-ctx.Done():
			return
		}
	}
}

// interval returns the longest pause between rounds, if the node needs more of them.
func (d *discovery) interval() (longest time.Duration, wanted bool) {
	n := d.node
	members, _ := n.view.Members()
	n.mu.Lock()
	defer n.mu.Unlock()
	self := n.meeting.self
	if self.Forming {
		return n.pace.rejoin * time.Duration(1+len(members)/64), true // a crowd must not swamp its seed
	}
	// A seed that is started again must hear of an elastic group before its newcomers found another.
	return n.pace.rejoin, self.Elastic && self.Epoch > 0 && self.Place < heralds
}

// round asks each seed apart, so that a frozen one holds up no other.
func (d *discovery) round(ctx context.Context) {
	n := d.node
	d.host(ctx)
	seeds := slices.Concat(n.settings.Network.Seeds, n.settings.venue.seeds())
	var trouble error
	if n.folder.path != "" {
		var cards []string
		cards, trouble = n.folder.read()
		seeds = append(seeds, cards...)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.trouble = trouble
	d.rounds++
	maps.DeleteFunc(d.asked, func(seed string, a *asked) bool { return !a.busy && !slices.Contains(seeds, seed) })
	for _, seed := range seeds {
		if d.asked[seed] == nil {
			d.asked[seed] = new(asked)
		}
		if a := d.asked[seed]; !a.busy {
			a.busy = true
			n.background.Go(func() { d.join(seed, a) })
		}
	}
}

func (d *discovery) join(seed string, a *asked) {
	err := d.gossip.Join(seed)
	d.mu.Lock()
	defer d.mu.Unlock()
	if a.busy, a.tried, a.err = false, true, err; err == nil {
		a.answers++
	}
	d.node.wake()
}

// host runs a seed if this machine is the venue, and one of its ports is free.
func (d *discovery) host(ctx context.Context) {
	s := d.node.settings
	if d.seed != nil || len(s.venue.hosts) == 0 {
		return
	}
	ip, here := s.venue.here(ctx)
	if !here {
		return
	}
	network := membership.Network{Insecure: s.Network.Insecure}
	if own, _ := netip.ParseAddrPort(d.gossip.Addr()); ip.IsLoopback() && !own.Addr().IsLoopback() {
		ip, network.Advertise = netip.IPv4Unspecified(), netip.AddrPortFrom(own.Addr(), 0).String()
	}
	for _, port := range s.venue.ports {
		network.Bind = net.JoinHostPort(ip.String(), strconv.Itoa(port))
		var err error
		if d.seed, err = startSeed(ctx, network, d.node.dialer.Keys, s.Log); err == nil {
			return
		}
		s.Log.Debug("not running a seed", "addr", network.Bind, "cause", err)
	}
}

// news is how far discovery has come.
type news struct {
	// joined says that the node has heard from a seed, or has none to hear from; informed, that it has
	// heard often enough to know every other node; and thorough, that no seed is yet to be tried.
	joined, informed, thorough bool
	// obstacle says why no seed answers. It is hopeless if waiting cannot help.
	obstacle error
	hopeless bool
}

func (d *discovery) news() news {
	n := d.node
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.asked) == 0 && n.folder.path == "" {
		return news{joined: d.rounds > 0, informed: d.rounds > 0, thorough: true}
	}
	members, _ := n.view.Members()
	alone := len(members) == 1
	got := news{joined: !alone, thorough: true}
	var denial error
	var failures []string
	for _, seed := range slices.Sorted(maps.Keys(d.asked)) {
		a := d.asked[seed]
		got.joined, got.informed, got.thorough = got.joined || a.answers > 0, got.informed || a.answers >= enoughAnswers, got.thorough && a.tried
		switch {
		case errors.Is(a.err, membership.ErrDenied):
			denial = protocol.Errorf(protocol.ErrUnreachable, "join %s: %w", seed, a.err)
		case !a.tried:
			failures = append(failures, seed+": no answer")
		case a.err != nil:
			failures = append(failures, fmt.Sprintf("%s: %v", seed, a.err))
		}
	}
	if got.obstacle = denial; denial != nil {
		// A venue's port or a card's may have passed to a stranger, but a seed that the user named is meant.
		got.hopeless = alone && len(failures) == 0 && n.folder.path == "" && len(n.settings.Network.Seeds) > 0
	} else if got.obstacle = d.trouble; d.trouble == nil && len(failures) == len(d.asked) {
		got.obstacle = d.silence(failures)
	}
	return got
}

func (d *discovery) silence(failures []string) error {
	s := d.node.settings
	tried := strings.Join(failures[:min(len(failures), 6)], ", ")
	switch {
	case len(s.Network.Seeds) > 0:
		return fmt.Errorf("join %s; is a shard, or a rank with that BRAID_BIND, running there?", tried)
	case s.Folder != "":
		return fmt.Errorf("no live rank of the group has left its address in %s; do all ranks share that folder?", s.Folder)
	}
	return fmt.Errorf("join %s; a rank must run on that host, with those ports open; or set BRAID_SEEDS or BRAID_FOLDER", tried)
}
