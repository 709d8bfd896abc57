package meet

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// A wait is logged after logFirst, and then every logEvery.
const logFirst, logEvery = 2 * time.Second, 15 * time.Second

// Form waits for the other ranks, for up to Config.Timeout, and connects to each.
// Call it again, after closing the last roster's pipes, to form the group anew.
func (n *Node) Form(ctx context.Context) (*Roster, error) {
	select {
	case n.turn <- struct{}{}:
		defer func() { <-n.turn }()
	case <-ctx.Done():
		return nil, protocol.Errorf(protocol.ErrUnreachable, "form group %q: %w", n.settings.Name, ctx.Err())
	}
	if n.ctx.Err() != nil {
		return nil, n.stopped()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()

	roster, err := n.form(ctx)
	switch {
	case err == nil:
		return roster, nil
	case n.ctx.Err() != nil:
		return nil, n.stopped()
	}
	return nil, fmt.Errorf("form group %q: %w", n.settings.Name, withoutFlags(err))
}

// forming is the I/O of one Form.
type forming struct {
	*Node
	ctx      context.Context
	tasks    sync.WaitGroup
	watching map[*peer]bool
	mesh     *mesh
}

func (n *Node) form(ctx context.Context) (*Roster, error) {
	n.mu.Lock()
	rank, size := n.rank, n.size
	n.mu.Unlock()
	if !n.settings.Elastic {
		if err := CheckRank(rank, size); err != nil {
			return nil, err
		}
	}
	if err := n.prepare(ctx, rank, size); err != nil {
		return nil, err
	}
	began := time.Now()
	n.mu.Lock()
	n.meeting.begin(began, rank, size)
	n.mu.Unlock()
	if n.discovery != nil {
		signal(n.discovery.hurry)
	}

	f := &forming{Node: n, watching: map[*peer]bool{}}
	var cancel context.CancelFunc
	f.ctx, cancel = context.WithCancel(context.Background())
	defer func() {
		cancel()
		f.tasks.Wait()
		f.finish()
	}()
	ticker := time.NewTicker(n.pace.tick)
	defer ticker.Stop()
	for report := began.Add(logFirst); ; {
		now := time.Now()
		if roster, over, err := f.step(now, ctx.Err()); over {
			return roster, err
		}
		if now.After(report) {
			n.settings.Log.Info("waiting for the group to form", "group", n.settings.Name, "obstacle", withoutFlags(f.obstacle()))
			report = now.Add(logEvery)
		}
		select {
		case <-n.woken:
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// step tells the meeting what has happened, and does what follows from its decisions.
func (f *forming) step(now time.Time, cancelled error) (_ *Roster, over bool, _ error) {
	seen := sight{news: news{joined: true, informed: true, thorough: true}, cancelled: cancelled}
	if f.discovery != nil {
		seen.news = f.discovery.news()
	}
	if path := f.settings.finishedFile; path != "" {
		_, err := os.Stat(path)
		seen.finished = err == nil
	}
	members, _ := f.view.Members()

	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.meeting
	for _, member := range members {
		switch {
		case member.Run == f.settings.run && member.Leads:
			m.watch(member.Endpoint())
		case membership.Role(member.Member) != "shard":
		case member.Formed:
			seen.shards = append(seen.shards, member.Endpoint())
		default:
			seen.unformed = true
		}
	}
	for {
		seen.connected, seen.broken = f.mesh.state()
		m.step(now, seen)
		if m.formed != nil || m.offer == f.mesh.offer() {
			break
		}
		f.mesh.close()
		f.mesh = f.connect(m.offer)
	}
	f.publish()
	for _, p := range m.peers {
		if p.watched && !f.watching[p] {
			f.watching[p] = true
			f.tasks.Go(func() { f.call(f.ctx, p) })
		}
	}
	if !m.over(now) && cancelled == nil {
		return nil, false, nil
	}
	if m.formed == nil {
		return nil, true, m.err
	}
	return f.roster(m.formed), true, nil
}

func (f *forming) roster(formed *wire.Roster) *Roster {
	r := &Roster{ID: formed.Id, Epoch: formed.Epoch, Rank: placeIn(formed, f.dialer.Node), Pipes: f.mesh.take(), Shards: formed.Shards}
	for _, member := range formed.Members {
		r.Members = append(r.Members, Member{member.Name, member.Addr, member.Host})
	}
	return r
}

func (f *forming) obstacle() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.meeting.obstacle
}

// finish drops what the caller has not been given.
func (f *forming) finish() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.mesh.close()
	for key, pipe := range f.parked {
		pipe.Close()
		delete(f.parked, key)
	}
	f.meeting.end()
	f.publish()
}
