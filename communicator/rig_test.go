package communicator_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

const (
	// patience ends a wait that a bug would make endless.
	patience = 40 * time.Second
	// moment is how long a call that must wait is seen to.
	moment = 100 * time.Millisecond

	rigRows, rigDim = 24, 2
)

// modes has each mode in its strictest form, in which a lone trainer's pushes simply add up.
var modes = map[string]communicator.Mode{
	"async":      communicator.Async{},
	"bounded":    communicator.Bounded{},
	"sync":       communicator.Sync{},
	"half-async": communicator.HalfAsync{Quorum: 100},
	"geo":        communicator.Geo{Steps: 1, Combine: geo.Sum},
	"diloco":     communicator.DiLoCo{Steps: 1, Fragments: 1, Outer: sgd},
}

// layout is the sizes of a rig's dense variables.
type layout []int

var (
	fused  = layout{3, 5}
	halved = layout{3, 5, 1<<16 + 7}
	split  = layout{3, 5, 2<<16 + 7}
)

// rig is a trainer with dense variables and a table, which tests drive as one.
// Its methods return errors, so that any goroutine may call them.
type rig struct {
	*communicator.Communicator
	ctx   context.Context
	dense []*communicator.Dense
	emb   *communicator.Table
}

func newRig(ctx context.Context, config communicator.Config, sizes layout, rule optim.Rule) (*rig, error) {
	if config.Logger == nil {
		config.Logger = quiet
	}
	c, err := communicator.New(config)
	if err != nil {
		return nil, err
	}
	r := &rig{Communicator: c, ctx: ctx}
	for i, n := range sizes {
		w, err := c.Dense(fmt.Sprint("w", i), make([]float32, n), rule)
		if err != nil {
			return nil, err
		}
		r.dense = append(r.dense, w)
	}
	if r.emb, err = c.Table("emb", sparse.Config{Dim: rigDim, Rule: rule}); err != nil {
		return nil, err
	}
	return r, c.Start(ctx)
}

// tryJoin starts a rig that stops with the test.
func tryJoin(t *testing.T, config communicator.Config, sizes layout, rule optim.Rule) (*rig, error) {
	r, err := newRig(within(t, patience), config, sizes, rule)
	if r != nil {
		stopWith(t, r.Communicator)
	}
	return r, err
}

func join(t *testing.T, config communicator.Config, sizes layout) *rig {
	t.Helper()
	return team(t, 1, config, sizes, sgd)[0]
}

func team(t *testing.T, n int, config communicator.Config, sizes layout, rule optim.Rule) []*rig {
	t.Helper()
	rigs := make([]*rig, n)
	for i := range rigs {
		var err error
		rigs[i], err = tryJoin(t, config, sizes, rule)
		check(t, err)
	}
	return rigs
}

func pair(t *testing.T, config communicator.Config, sizes layout) (a, b *rig) {
	t.Helper()
	rigs := team(t, 2, config, sizes, sgd)
	return rigs[0], rigs[1]
}

// reading returns the settings of a reader of the same job.
func reading(config communicator.Config) communicator.Config {
	return communicator.Config{Job: config.Job, Seeds: config.Seeds, ReadOnly: true}
}

// observe returns a rig that shows what the shards hold, whatever the trainers' local copies do.
func observe(t *testing.T, config communicator.Config, sizes layout) *rig {
	t.Helper()
	return join(t, reading(config), sizes)
}

var jobs atomic.Int64

// under returns the settings of a new job in a mode.
func under(config communicator.Config, mode communicator.Mode) communicator.Config {
	config.Job, config.Mode = fmt.Sprint("job", jobs.Add(1)), mode
	return config
}

func twoShards(t *testing.T) communicator.Config { return on(cluster(t, 2)[1]) }

// push pushes one gradient to every value.
func (r *rig) push(grad float32) error {
	for _, w := range r.dense {
		if err := w.Push(r.ctx, filled(w.Len(), grad)); err != nil {
			return err
		}
	}
	return r.emb.Push(r.ctx, upTo(rigRows), filled(rigRows*rigDim, grad))
}

// train takes steps of one push each.
func (r *rig) train(steps int, grad float32) error {
	for range steps {
		if err := r.push(grad); err != nil {
			return err
		}
		if err := r.Step(r.ctx); err != nil {
			return err
		}
	}
	return nil
}

// pace is train, but lets each step's payloads leave before the next begins.
// DiLoCo reads a table's rows as they leave, so only then is it certain which steps a round holds.
func (r *rig) pace(steps int, grad float32) error {
	for range steps {
		if err := errors.Join(r.train(1, grad), r.Refresh(r.ctx)); err != nil {
			return err
		}
	}
	return nil
}

// pull returns each variable's values, with the table's last.
func (r *rig) pull() (all [][]float32, err error) {
	for _, w := range r.dense {
		v := make([]float32, w.Len())
		all, err = append(all, v), errors.Join(err, w.Pull(r.ctx, v))
	}
	rows := make([]float32, rigRows*rigDim)
	return append(all, rows), errors.Join(err, r.emb.Pull(r.ctx, upTo(rigRows), rows))
}

// shows checks that Pull gives one value everywhere, up to rounding.
func (r *rig) shows(want float32) error { return r.showsApart(want, want) }

// showsApart is shows with another value for the table.
func (r *rig) showsApart(want, wantRows float32) error {
	all, err := r.pull()
	if err != nil {
		return err
	}
	for i, v := range all {
		if i == len(r.dense) {
			want = wantRows
		}
		if low, high := slices.Min(v), slices.Max(v); !near(low, want, 1e-5) || !near(high, want, 1e-5) {
			return fmt.Errorf("variable %d of %d runs from %v to %v, want all %v", i+1, len(all), low, high, want)
		}
	}
	return nil
}

// holds is shows after a refresh.
func (r *rig) holds(want float32) error { return errors.Join(r.Refresh(r.ctx), r.shows(want)) }

// settled checks that the ledger has so many rounds of push, all applied.
func (r *rig) settled(pushes int) error { return allApplied(r.Communicator, pushes*(len(r.dense)+1)) }

func allApplied(c *communicator.Communicator, pushes int) error {
	if l := c.Ledger(); l != (communicator.Ledger{Accepted: uint64(pushes), Applied: uint64(pushes), Retried: l.Retried}) {
		return fmt.Errorf("ledger is %+v, want %d accepted and applied", l, pushes)
	}
	return nil
}

// waiting returns once the rig is in a Step, which it knows by a second one being refused.
func (r *rig) waiting(t *testing.T) <-chan error {
	t.Helper()
	results := make(chan error, 2)
	for range 2 {
		go func() { results <- r.Step(r.ctx) }()
	}
	wantError(t, <-results, communicator.ErrInvalid)
	return results
}

// together runs op for each rig at once, and returns the first error.
func together(rigs []*rig, op func(i int, r *rig) error) error {
	var g errgroup.Group
	for i, r := range rigs {
		g.Go(func() error {
			if err := op(i, r); err != nil {
				_ = r.Stop(r.ctx) // so that the others do not wait for it
				return fmt.Errorf("trainer %d: %w", i, err)
			}
			return nil
		})
	}
	return g.Wait()
}

// near allows a tolerance that is absolute for small values, and relative for large ones.
func near(got, want float32, tolerance float64) bool {
	return math.Abs(float64(got)-float64(want)) <= tolerance*max(1, math.Abs(float64(want)))
}

func differ(got, want []float32, tolerance float64) error {
	if len(got) != len(want) {
		return fmt.Errorf("got %d values, want %d", len(got), len(want))
	}
	for i := range got {
		if !near(got[i], want[i], tolerance) {
			return fmt.Errorf("value %d of %d is %v, want %v", i, len(got), got[i], want[i])
		}
	}
	return nil
}

// dawdle paces a trainer at random.
func dawdle(random *rand.Rand) {
	if random.IntN(3) == 0 {
		time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
	}
}

// onlyTrainer returns the name of the one trainer that c knows of.
func onlyTrainer(c *communicator.Communicator) string {
	peers := c.Peers()
	return peers[slices.IndexFunc(peers, func(p communicator.Peer) bool { return p.Role == "trainer" })].Name
}
