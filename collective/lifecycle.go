package collective

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/meet"
	"github.com/braid-ml/braid/internal/mesh"
	"github.com/braid-ml/braid/internal/status"
)

// process is what a group keeps through all its formations.
type process struct {
	config Config
	node   *meet.Node
	turn   chan struct{} // is held while the group forms or ends

	reporter *status.Reporter
	unwatch  func() // ends the monitoring

	mu        sync.Mutex
	recording *recording
}

// Init finds the other ranks and connects to each. The context bounds only that.
func Init(ctx context.Context, config Config) (*Group, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	p := &process{config: config, turn: make(chan struct{}, 1)}
	g := &Group{process: p}
	if err := g.monitor(ctx); err != nil {
		return nil, err
	}
	meeting := config.meeting()
	meeting.Reporter = p.reporter
	if p.node, err = meet.Open(ctx, meeting); err == nil {
		if err = g.form(ctx); err != nil {
			err = errors.Join(err, p.node.Close())
		}
	}
	if err != nil {
		p.unwatch()
		return nil, err
	}
	return g, nil
}

// SetupPeers is Init for replicas processes of one role that share the folder jobPath, as in Caffe2.
// Each gets whichever rank is free. What earlier runs left in the folder does no harm.
func SetupPeers(ctx context.Context, replicas int, role, jobPath string) (*Group, error) {
	if replicas < 1 || jobPath == "" {
		return nil, invalid("SetupPeers got %d replicas and the folder %q; want at least one, and a folder that all share", replicas, jobPath)
	}
	return Init(ctx, Config{Name: role, Rank: AnyRank, Size: replicas, Folder: jobPath})
}

func (g *Group) form(ctx context.Context) error {
	c := g.process.config
	roster, err := g.process.node.Form(ctx)
	if err != nil {
		return err
	}
	config := mesh.Config{Rank: roster.Rank, Silence: c.Timeout / 6, StallWarning: c.Timeout / 4, StallLimit: c.StallTimeout, Log: c.Logger}
	p := &place{rank: roster.Rank}
	for rank, member := range roster.Members {
		config.Ranks = append(config.Ranks, mesh.Peer{Label: member.Addr, Host: member.Host, Pipe: roster.Pipes[rank]})
		p.ranks, p.hosts = append(p.ranks, rank), append(p.hosts, member.Host)
	}
	// The ranks that are quicker already count this one's silence.
	dialling, cancel := context.WithTimeout(ctx, config.Silence/4)
	defer cancel()
	if config.Shards, err = dialShards(dialling, g.process.node.Dialer(), roster); err != nil {
		c.Logger.Warn("the ranks will sum among themselves", "cause", err)
	}
	if p.mesh, err = mesh.New(config); err != nil {
		return err
	}
	p.set = p.mesh.Set("whole", p.ranks)
	g.process.mu.Lock()
	defer g.process.mu.Unlock()
	if r := g.process.recording; r != nil {
		p.mesh.Record(r.recorder)
	}
	g.place.Store(p)
	return nil
}

// dialShards reaches all of them, or none.
func dialShards(ctx context.Context, dialer *link.Dialer, roster *meet.Roster) ([]mesh.Peer, error) {
	peers, failures := make([]mesh.Peer, len(roster.Shards)), make([]error, len(roster.Shards))
	var wg sync.WaitGroup
	for i, shard := range roster.Shards {
		wg.Go(func() {
			pipe, err := dialer.Pipe(ctx, shard, fmt.Sprintf("sum %x", roster.ID))
			if peers[i] = (mesh.Peer{Label: shard.Name + " at " + shard.Addr, Pipe: pipe}); err != nil {
				failures[i] = fmt.Errorf("shard %s: %w", peers[i].Label, err)
			}
		})
	}
	wg.Wait()
	err := errors.Join(failures...)
	if err == nil {
		return peers, nil
	}
	for _, p := range peers {
		if p.Pipe != nil {
			p.Pipe.Close()
		}
	}
	return nil, err
}

// whole refuses a subgroup, for a call that concerns the process.
func (g *Group) whole(call string) (*place, error) {
	p, err := g.usable()
	if err == nil && g.process == nil {
		err = invalid("this is a subgroup; call it on the group from Init")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", call, err)
	}
	return p, nil
}

// change suspends the group and then runs next, apart from any other change.
func (g *Group) change(ctx context.Context, call string, next func() error) error {
	if _, err := g.whole(call); err != nil {
		return err
	}
	select {
	case g.process.turn <- struct{}{}:
		defer func() { <-g.process.turn }()
	case <-ctx.Done():
		return fmt.Errorf("%s: %w", call, context.Cause(ctx))
	}
	p, err := g.whole(call)
	if err != nil {
		return err
	}
	p.mesh.Close(ctx, errSuspended)
	if err := next(); err != nil {
		return fmt.Errorf("%s: %w", call, err)
	}
	return nil
}

// Suspend leaves the group, as Close does, but lets Resume form another.
func (g *Group) Suspend(ctx context.Context) error {
	return g.change(ctx, "Suspend", func() error { return nil })
}

// Resume forms the group anew with another size, and with this rank, which may be AnyRank. Its
// ranks are those that call Resume or Init with that size. It suspends the group first if need be.
// An elastic group takes whoever is there instead.
func (g *Group) Resume(ctx context.Context, rank, size int) error {
	if err := meet.CheckRank(rank, size); err != nil {
		return fmt.Errorf("Resume: %w", err)
	}
	return g.change(ctx, "Resume", func() error {
		g.process.node.Resize(rank, size)
		return g.form(ctx)
	})
}

// Reform forms the group anew, as every rank should do once it is broken. An elastic group goes on with
// the ranks that are there, survivors first. Any other waits for new processes to replace those it lost.
func (g *Group) Reform(ctx context.Context) error {
	return g.change(ctx, "Reform", func() error { return g.form(ctx) })
}

// Close leaves the group. It waits for the other ranks to receive what this one has sent, which for a frozen one
// takes a sixth of Config.Timeout. They can finish what it has finished; what it has not called fails, naming it.
// If operations are under way, they fail and the whole group is broken. Close is safe to repeat.
//
// Closing a subgroup tells nobody, unless it has operations under way.
func (g *Group) Close() (err error) {
	if g.current().set == nil {
		return nil
	}
	g.closing.Do(func() {
		if g.closed.Store(true); g.process == nil {
			g.current().mesh.Abandon(g, errClosed)
			return
		}
		defer g.process.unwatch()
		err = g.process.node.Close() // which ends a change in progress
		g.process.turn <- struct{}{}
		defer func() { <-g.process.turn }()
		p := g.current()
		p.mesh.Close(context.Background(), errClosed)
		err = errors.Join(err, g.process.salvageTimeline(p))
	})
	return err
}
