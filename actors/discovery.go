package actors

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/braid-ml/braid/internal/council"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// seedLog remembers how joining went, to explain a wait.
type seedLog struct {
	mu       sync.Mutex
	last     map[string]error
	answered bool // whether any seed ever did
	housed   bool // whether gossip ever showed a cluster
}

func (l *seedLog) record(seed string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last == nil {
		l.last = map[string]error{}
	}
	l.last[seed], l.answered = err, l.answered || err == nil
}

func (l *seedLog) found() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.housed = true
}

// hopeless reports whether a shard should give up. One that may found a cluster,
// or has met other nodes, waits for as long as it takes.
func (l *seedLog) hopeless(n *node) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(n.config.Seeds) > 0 && !l.housed && len(membership.Peers[Peer](&n.view)) == 1 && (!l.answered || n.config.Expect == 0)
}

// denial returns why a seed has turned the node away for its keys, if one has. It is final if the node
// has no other hope: a shard with the wrong keys must not end the nodes that list it among their seeds.
func (l *seedLog) denial(n *node) (final bool, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	final = !l.housed && len(membership.Peers[Peer](&n.view)) == 1
	for _, seed := range n.config.Seeds {
		// One that answers, while the node is alone, is the node.
		if err, asked := l.last[seed]; errors.Is(err, membership.ErrDenied) {
			cause = protocol.Errorf(protocol.ErrUnreachable, "join %s: %w", seed, err)
		} else if !asked || err != nil {
			final = false
		}
	}
	return final && cause != nil, cause
}

// failures describes the seeds, or returns "" if one of them answered last time.
func (l *seedLog) failures(seeds []string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var texts []string
	for _, seed := range seeds {
		switch err, asked := l.last[seed]; {
		case !asked:
			texts = append(texts, seed+": no answer")
		case err != nil:
			texts = append(texts, fmt.Sprintf("%s: %v", seed, err))
		default:
			return ""
		}
	}
	return strings.Join(texts, ", ")
}

// missesSeed reports whether gossip shows nobody at a seed's address. Seeds with a host's name count only once they fail.
func (n *node) missesSeed() bool {
	return slices.ContainsFunc(n.config.Seeds, func(seed string) bool {
		if _, err := netip.ParseAddrPort(seed); err != nil {
			return n.seeds.failures([]string{seed}) != ""
		}
		return len(n.view.Select(func(m membership.Member) bool { return m.Addr == seed })) == 0
	})
}

// missedVoters returns the addresses of voters that answer their links, and that gossip takes for dead, as after a split.
func (n *node) missedVoters() (addrs []string) {
	n.mu.Lock()
	client := n.client
	n.mu.Unlock()
	var known *wire.Council
	if n.host != nil {
		known = n.host.Known()
	} else if client != nil {
		known = client.Council()
	}
	for _, voter := range known.GetVoters() {
		if !n.view.Has(voter.Name) && n.Reachable(voter) {
			addrs = append(addrs, voter.Addr)
		}
	}
	return addrs
}

// clusters returns a shard of each formed cluster that gossip shows, less any that a link has found dead sooner.
func (n *node) clusters() (shards []membership.Member) {
	for _, m := range n.view.Select(func(m membership.Member) bool { return m.Formed }) {
		l := n.lineTo(m.Name)
		if (l == nil || l.retryAt.Load() != forGood) && !slices.ContainsFunc(shards, func(s membership.Member) bool { return s.Cluster == m.Cluster }) {
			shards = append(shards, m)
		}
	}
	return shards
}

// obstacle says why the node has no cluster, and what to do about it.
func (n *node) obstacle(waited time.Duration) string {
	seeds := strings.Join(n.config.Seeds, ",")
	shards := n.view.Select(func(m membership.Member) bool { return m.Shard })
	expect := 0
	for _, m := range shards {
		expect = max(expect, int(m.Expect))
	}
	clusters, failures := n.clusters(), n.seeds.failures(n.config.Seeds)
	_, denial := n.seeds.denial(n)
	switch {
	case len(clusters) > 1:
		return fmt.Sprintf("the shards at %s and %s are in two clusters; start all shards but the first with --join, and that one too when it is started again",
			clusters[0].Addr, clusters[1].Addr)
	case len(clusters) == 1:
		return fmt.Sprintf("shard %s at %s has not answered for %v; can this node reach that address?", clusters[0].Name, clusters[0].Addr, waited)
	case denial != nil:
		return denial.Error()
	case failures != "":
		return fmt.Sprintf(`join %s for %v; is "braid shard" running there?`, failures, waited)
	case len(shards) >= expect && expect > 0:
		return fmt.Sprintf("%d shards have met, and have no coordinator after %v; can each reach the others' addresses, and did one found the cluster?", len(shards), waited)
	case expect > 0:
		if seeds == "" {
			seeds = n.gossip.Addr()
		}
		return fmt.Sprintf("%d of %d shards have met at %s after %v; start the rest", len(shards), expect, seeds, waited)
	}
	return fmt.Sprintf(`no shard that %s knows has founded a cluster after %v; start one "braid shard" without --join, or all with --expect`, seeds, waited)
}

func (n *node) unreachable() error {
	return protocol.Errorf(protocol.ErrUnreachable, "%s", n.obstacle(n.config.Timeout))
}

// clientOf returns the node's way to a cluster's coordinator.
func (n *node) clientOf(cluster string) *council.Client {
	n.mu.Lock()
	client, same := n.client, n.cluster == cluster
	n.mu.Unlock()
	if same {
		return client
	}
	client = council.NewClient(n, cluster, nil)
	n.mu.Lock()
	spare := client
	if n.cluster != cluster {
		spare, n.client, n.cluster = n.client, client, cluster
	}
	client = n.client
	n.mu.Unlock()
	if spare != nil {
		spare.Close()
	}
	return client
}

func (n *node) Coordinator(ctx context.Context) (link.Target, error) {
	began := time.Now()
	deadline, again := time.NewTimer(n.config.Timeout), time.NewTicker(joinTick)
	defer deadline.Stop()
	defer again.Stop()
	var candidate *council.Client
	var answered chan error
	var missed error
	for rest := false; ; {
		_, changed := n.view.Members()
		// Gossip may still show an earlier cluster, so ask before choosing.
		if found := n.clusters(); len(found) == 1 && !rest {
			if client := n.clientOf(found[0].Cluster); client != candidate {
				result := make(chan error, 1)
				candidate, answered = client, result
				client.Probe(func(err error) { result <- err })
			}
		}
		select {
		case <-changed:
		case <-again.C:
			rest = false
		case err := <-answered:
			if !errors.Is(err, protocol.ErrShardLost) && !errors.Is(err, protocol.ErrStopped) {
				return candidate, err
			}
			candidate, missed, rest = nil, err, true
		case <-deadline.C:
			return nil, errors.Join(n.unreachable(), missed)
		case <-ctx.Done():
			return nil, protocol.Errorf(protocol.ErrUnreachable, "%w: %s", ctx.Err(), n.obstacle(time.Since(began).Round(time.Millisecond)))
		case <-n.ctx.Done():
			return nil, context.Cause(n.ctx)
		}
	}
}
