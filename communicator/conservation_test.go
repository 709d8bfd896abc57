package communicator_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/sparse"
)

// seeds is how many cases a property gets: more in a full run.
func seeds(quick int) int {
	if os.Getenv("BRAID_FULL") != "" {
		return 20 * quick
	}
	return quick
}

var (
	// roundingCodecs are those that can write a table's rows.
	roundingCodecs = []compress.Codec{nil, compress.FP16{}, compress.BF16{}, compress.Int8{}}
	allCodecs      = append(roundingCodecs[:4:4], compress.OneBit{}, compress.TopK{}, compress.RandomK{Share: 0.3},
		compress.TopK{Share: 0.25, Then: compress.Int8{}}, compress.Int4{}, compress.RandomK{Share: 0.5, Then: compress.OneBit{}}, compress.Dithering{})
)

const (
	scriptTrainers = 3
	scriptRows     = 300
	scriptDim      = 4
	scriptInitial  = 0.3 // which no codec writes exactly
)

// move is one call, or a few, by one trainer.
type move struct {
	Trainer int
	Verb    string
	Seed    uint64
}

var verbs = append(slices.Repeat([]string{
	"push", "push", "push", "push rows", "push rows", "push rows", "push and pull", "step", "step", "step", "step",
	"pull", "pull rows", "prefetch", "flush", "refresh",
}, 2), "replace")

// script draws moves evenly, whereas rapid's own choice favours the first of a list.
func script(seed int) []move {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) move {
		seed := rapid.Uint64().Draw(t, "seed") + uint64(rapid.IntRange(0, 1<<20).Draw(t, "salt"))
		random := rand.New(rand.NewPCG(seed, 0))
		return move{random.IntN(scriptTrainers), verbs[random.IntN(len(verbs))], seed}
	}), 100, 140).Example(seed)
}

// books plays scripts, and adds up all that the trainers pushed.
type books struct {
	t          *testing.T
	config     communicator.Config
	rowsCodecs communicator.Compression
	sizes      layout
	trainers   [scriptTrainers]*rig
	pushes     [scriptTrainers]int
	stops      errgroup.Group
	mu         sync.Mutex
	dense      [][]float32
	rows       []float32
}

func (b *books) join() (*rig, error) {
	r := &rig{Communicator: trainer(b.t, b.config), ctx: within(b.t, patience)}
	for i, n := range b.sizes {
		r.dense = append(r.dense, must(r.Dense(fmt.Sprint("w", i), filled(n, scriptInitial), sgd)))
	}
	r.emb = must(r.Table("emb", sparse.Config{Dim: scriptDim, Rule: sgd, Init: sparse.Constant{Value: scriptInitial}}, communicator.WithCompression(b.rowsCodecs)))
	return r, r.Start(r.ctx)
}

// book draws a gradient of small whole numbers, whose sums are exact, and takes it from want.
func (b *books) book(random *rand.Rand, want []float32) []float32 {
	b.mu.Lock()
	defer b.mu.Unlock()
	grad, pattern := make([]float32, len(want)), random.Perm(9)
	for i := range grad {
		grad[i] = float32(pattern[i%7] - 4)
		want[i] -= grad[i]
	}
	return grad
}

func (b *books) play(m move) error {
	r, random := b.trainers[m.Trainer], rand.New(rand.NewPCG(m.Seed, 1))
	which, ids := random.IntN(len(b.sizes)), make([]uint64, random.IntN(40))
	w := r.dense[which]
	for i := range ids {
		ids[i] = random.Uint64N(1 + random.Uint64N(scriptRows))
	}
	switch m.Verb {
	case "push":
		b.pushes[m.Trainer]++
		return w.Push(r.ctx, b.book(random, b.dense[which]))
	case "push and pull":
		b.pushes[m.Trainer]++
		grad := b.book(random, b.dense[which])
		return w.PushPull(r.ctx, grad, grad)
	case "push rows":
		b.pushes[m.Trainer]++
		var grads []float32
		for _, id := range ids {
			grads = append(grads, b.book(random, b.rows[id*scriptDim:][:scriptDim])...)
		}
		return r.emb.Push(r.ctx, ids, grads)
	case "step":
		return r.Step(r.ctx)
	case "pull":
		return w.Pull(r.ctx, make([]float32, w.Len()))
	case "pull rows":
		return r.emb.Pull(r.ctx, ids, make([]float32, len(ids)*scriptDim))
	case "prefetch":
		return r.emb.Prefetch(r.ctx, ids)
	case "flush":
		return errors.Join(r.Flush(r.ctx), allApplied(r.Communicator, b.pushes[m.Trainer]))
	case "refresh":
		return r.Refresh(r.ctx)
	}
	next, err := b.join()
	pushes := b.pushes[m.Trainer]
	b.stops.Go(func() error { return errors.Join(r.Stop(r.ctx), allApplied(r.Communicator, pushes)) })
	b.trainers[m.Trainer], b.pushes[m.Trainer] = next, 0
	return err
}

// playApart gives each trainer a goroutine, as modes that wait need.
func (b *books) playApart(moves []move) error {
	var g errgroup.Group
	for i := range b.trainers {
		g.Go(func() error {
			for _, m := range moves {
				if m.Trainer != i {
					continue
				}
				if err := b.play(m); err != nil {
					return errors.Join(fmt.Errorf("%+v: %w", m, err), b.trainers[i].Stop(bg))
				}
			}
			return b.trainers[i].Barrier(b.trainers[i].ctx, "end")
		})
	}
	return g.Wait()
}

func (b *books) audit() {
	t := b.t
	check(t, b.stops.Wait())
	for i, r := range b.trainers {
		check(t, r.Flush(r.ctx), allApplied(r.Communicator, b.pushes[i]))
	}
	// Codecs leave fractions, whose sums are rounded. A lost push is off by 1 or more.
	const tolerance = 2e-4
	for _, r := range b.trainers {
		check(t, r.Refresh(r.ctx))
		for i, w := range r.dense {
			check(t, differ(values(t, w), b.dense[i], tolerance))
		}
		rows := filled(len(b.rows), scriptInitial)
		for id, row := range contents(t, r.emb) {
			copy(rows[id*scriptDim:], row)
		}
		check(t, differ(rows, b.rows, tolerance))
		if b.rowsCodecs.Pull == nil {
			check(t, differ(rowsOf(t, r.emb, upTo(scriptRows)...), b.rows, tolerance))
		}
	}
}

// wantConserved plays a seed's script. Successive seeds go through every codec each way.
func wantConserved(t *testing.T, config communicator.Config, sizes layout, seed int) {
	push := allCodecs[seed%len(allCodecs)]
	config.Compression = communicator.Compression{Push: push, Pull: allCodecs[(2*seed+seed/len(allCodecs))%len(allCodecs)]}
	config.CacheBytes = []int64{0, 1 << 10, 1 << 10, 8 << 10, 1}[seed%5]
	b := &books{
		t: t, config: config, sizes: sizes, rows: filled(scriptRows*scriptDim, scriptInitial),
		rowsCodecs: communicator.Compression{Push: push, Pull: roundingCodecs[seed%len(roundingCodecs)]},
	}
	t.Logf("%#v with %+v, %+v for rows, and a cache of %d", config.Mode, config.Compression, b.rowsCodecs, config.CacheBytes)
	for _, n := range sizes {
		b.dense = append(b.dense, filled(n, scriptInitial))
	}
	for i := range b.trainers {
		b.trainers[i] = must(b.join())
	}
	if _, waits := config.Mode.(communicator.Bounded); waits || seed%4 == 3 {
		check(t, b.playApart(script(seed)))
	} else {
		for i, m := range script(seed) {
			if err := b.play(m); err != nil {
				t.Fatalf("move %d, %+v: %v", i, m, err)
			}
		}
	}
	b.audit()
}

// summingModes are those in which the job's values end as the initial ones plus every push.
var summingModes = map[string]func(seed int) communicator.Mode{
	"geo":     func(seed int) communicator.Mode { return communicator.Geo{Steps: 1 + seed%3, Combine: geo.Sum} },
	"async":   func(int) communicator.Mode { return communicator.Async{} },
	"bounded": func(seed int) communicator.Mode { return communicator.Bounded{Staleness: seed % 3} },
}

func TestAllMovementIsConserved(t *testing.T) {
	shards := twoShards(t)
	for name, mode := range summingModes {
		for seed := range seeds(len(allCodecs)) {
			// In a quick run these two, which share their sender, share the codecs out.
			if seeds(1) == 1 && name == []string{"async", "bounded"}[seed%2] {
				continue
			}
			t.Run(fmt.Sprint(name, "/seed ", seed), func(t *testing.T) {
				sizes := layout{3, 70}
				if seed%4 == 1 {
					sizes = append(sizes, 1<<16+7)
				}
				wantConserved(t, under(shards, mode(seed)), sizes, seed)
			})
		}
	}
}

func TestAllMovementIsConservedAcrossDroppedConnections(t *testing.T) {
	for most, sizes := range map[int64]layout{20_000: {3, 70}, 2 << 20: {3, 1<<16 + 7}} {
		t.Run(fmt.Sprint(most), func(t *testing.T) {
			p, config := behindProxy(t, most)
			for name, mode := range summingModes {
				before := p.cuts.Load()
				for i := range seeds(2) {
					seed := 100 + 4*i + len(sizes) + sizes[1]
					t.Run(fmt.Sprint(name, "/seed ", seed), func(t *testing.T) { wantConserved(t, under(config, mode(seed)), sizes, seed) })
				}
				if cuts := p.cuts.Load() - before; cuts < 2 {
					t.Errorf("only %d cuts under %s: the test showed nothing", cuts, name)
				}
			}
		})
	}
}
