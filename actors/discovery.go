package actors

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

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

// coordinators returns those that gossip shows, less any that a link has found dead sooner.
func (n *node) coordinators() []membership.Member {
	return n.view.Select(func(m membership.Member) bool { return m.Coordinator && !n.lost(m.Name) })
}

// obstacle says why the node has no cluster, and what to do about it.
func (n *node) obstacle(waited time.Duration) string {
	seeds := strings.Join(n.config.Seeds, ",")
	shards := n.view.Select(func(m membership.Member) bool { return m.Shard })
	expect := 0
	for _, m := range shards {
		expect = max(expect, int(m.Expect))
	}
	coordinators, failures := n.coordinators(), n.seeds.failures(n.config.Seeds)
	switch {
	case len(coordinators) > 1:
		return fmt.Sprintf("the shards at %s and %s each founded a cluster; start all shards but one with --join",
			coordinators[0].Addr, coordinators[1].Addr)
	case len(coordinators) == 1:
		return fmt.Sprintf("shard %s at %s has not answered for %v; can this node reach that address?", coordinators[0].Name, coordinators[0].Addr, waited)
	case failures != "":
		return fmt.Sprintf(`join %s for %v; is "braid shard" running there?`, failures, waited)
	case len(shards) >= expect && expect > 0:
		return fmt.Sprintf("the founder of the cluster at %s has not answered for %v; restart it", seeds, waited)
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

func (n *node) Coordinator(ctx context.Context) (link.Target, error) {
	began := time.Now()
	deadline := time.NewTimer(n.config.Timeout)
	defer deadline.Stop()
	var candidate link.Target
	var missed error
	answered := make(chan error, 1)
	for {
		_, changed := n.view.Members()
		// Gossip may still show the coordinator of an earlier cluster, so ask before choosing.
		if found := n.coordinators(); candidate == nil && len(found) == 1 {
			candidate = n.Shard(found[0].Endpoint())
			candidate.Send(&link.Call{
				Request:  wire.Request{Op: wire.Op_OP_CONTROL, Control: &wire.Control{Session: rand.Uint64(), Command: &wire.Control_Plain{Plain: wire.Plain_PLAIN_REPORT}}},
				Priority: link.Control, Done: func(call *link.Call) { answered <- call.Err() },
			})
		}
		select {
		case <-changed:
		case err := <-answered:
			if !errors.Is(err, protocol.ErrShardLost) {
				return candidate, err
			}
			candidate, missed = nil, err
		case <-deadline.C:
			return nil, errors.Join(n.unreachable(), missed)
		case <-ctx.Done():
			return nil, protocol.Errorf(protocol.ErrUnreachable, "%w: %s", ctx.Err(), n.obstacle(time.Since(began).Round(time.Millisecond)))
		case <-n.ctx.Done():
			return nil, context.Cause(n.ctx)
		}
	}
}
