package collective

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Elastic runs train on every rank until it has returned nil on all, through losses and arrivals.
// Whenever train returns an error of either kind from the group, the group forms anew, every
// rank gets the newest committed state that a survivor has, and train is called again. So it should
// read the rank, the size and its progress afresh. Any other error ends Elastic.
//
// With Config.Elastic the size changes as ranks come and go. Without, a lost rank must be replaced.
func Elastic(ctx context.Context, g *Group, state *State, train func(context.Context) error) error {
	if _, err := g.whole("Elastic"); err != nil {
		return err
	}
	if state == nil || train == nil {
		return invalid("Elastic needs a state from NewState, and a function")
	}
	if err := state.save(); err != nil {
		return err
	}
	for {
		err := state.share(ctx, g)
		if err == nil {
			err = train(ctx)
		}
		if err == nil {
			err = Barrier(ctx, g) // a rank that left sooner would be missed by those that still need it
		}
		if ctx.Err() != nil || !errors.Is(err, ErrRankLost) && !errors.Is(err, ErrShardLost) && !errors.Is(err, ErrResized) {
			return err
		}
		if !errors.Is(err, ErrResized) {
			g.process.config.Logger.Warn("forming the group anew, and going back to the last commit", "cause", err)
		}
		if failure := g.Reform(ctx); failure != nil {
			return fmt.Errorf("%w (after %w)", failure, err)
		}
	}
}

// Commit keeps a copy of the state to go back to. Every rank must call it at the same point, with no operation
// under way on the state's values. It is also where newcomers get in: it then returns ErrResized on all ranks.
func (s *State) Commit(ctx context.Context, g *Group) error {
	if _, err := g.whole("Commit"); err != nil {
		return err
	}
	if err := s.save(); err != nil {
		return err
	}
	s.commits++
	news := []uint64{s.commits, 0} // a rank that had joined has missed some commits
	if g.process.node.Waiting() {
		news[1] = 1
	}
	if err := Allreduce(ctx, g, "braid/commit", news, Max); err != nil {
		return err
	}
	if s.commits = news[0]; news[1] != 0 {
		return ErrResized
	}
	return nil
}

// share gives every rank the copy of the first rank that has most commits.
func (s *State) share(ctx context.Context, g *Group) error {
	commits, err := Allgather(ctx, g, "braid/commits", []uint64{s.commits})
	if err != nil {
		return err
	}
	newest := slices.Max(commits.Data)
	saved, err := BroadcastBytes(ctx, g, "braid/state", s.saved, slices.Index(commits.Data, newest))
	if err != nil {
		return err
	}
	s.saved, s.commits = saved, max(newest, 1) // which a newcomer's own start never outranks
	return s.restore()
}
