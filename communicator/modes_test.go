package communicator_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

// mixed starts a rig whose two small variables, large one and table each have a mode.
func mixed(t *testing.T, config communicator.Config, names [4]string) *rig {
	r := &rig{Communicator: trainer(t, config), ctx: within(t, patience)}
	for i, n := range split {
		r.dense = append(r.dense, must(r.Dense(fmt.Sprint("w", i), make([]float32, n), sgd, communicator.WithMode(modes[names[i]]))))
	}
	r.emb = must(r.Table("emb", sparse.Config{Dim: rigDim, Rule: sgd}, communicator.WithMode(modes[names[3]])))
	check(t, r.Start(r.ctx))
	return r
}

func TestEachVariableKeepsItsOwnMode(t *testing.T) {
	const steps = 10
	shards := twoShards(t)
	for _, names := range [][4]string{
		{"sync", "sync", "sync", "async"},
		{"sync", "async", "geo", "bounded"},
		{"geo", "diloco", "sync", "geo"},
		{"bounded", "half-async", "diloco", "sync"},
		{"async", "geo", "bounded", "diloco"},
	} {
		t.Run(fmt.Sprint(names), func(t *testing.T) {
			config := under(shards, communicator.Geo{}) // which every variable overrides
			rigs := []*rig{mixed(t, config, names), mixed(t, config, names)}
			check(t, together(rigs, func(rank int, r *rig) error {
				for step := 1; step <= steps; step++ {
					err := r.train(1, float32(1+2*rank))
					all, pullErr := r.pull()
					if names[3] == "diloco" { // see pace
						err = errors.Join(err, r.Refresh(r.ctx))
					}
					for i, v := range all {
						if names[i] == "sync" {
							err = errors.Join(err, differ(v, filled(len(v), -2*float32(step)), 0))
						}
					}
					if err = errors.Join(err, pullErr); err != nil {
						return err
					}
				}
				return errors.Join(r.Barrier(r.ctx, "end"), r.settled(steps))
			}))
			for i, v := range must(rigs[0].pull()) {
				want := float32(-2 * steps) // rounds average
				if summingModes[names[i]] != nil {
					want *= 2
				}
				wantAll(t, v, want)
			}
		})
	}
}

func TestTrainersMustAgreeOnHowTheyWait(t *testing.T) {
	shards := twoShards(t)
	for _, names := range [][2]string{{"sync", "bounded"}, {"bounded", "diloco"}, {"diloco", "half-async"}, {"half-async", "sync"}} {
		config := under(shards, modes[names[0]])
		first := join(t, config, fused)
		config.Mode = modes[names[1]]
		_, err := tryJoin(t, config, fused, sgd)
		wantError(t, err, communicator.ErrMismatch, `"w0"`)

		// The one that was refused holds up nothing, and the next run is free to choose.
		check(t, first.train(3, 1), first.Stop(first.ctx))
		next := join(t, config, fused)
		check(t, next.train(3, 1), next.Flush(next.ctx), next.shows(-6))
	}
}

func TestTheJobsSettingsOfAModeStand(t *testing.T) {
	config := under(twoShards(t), communicator.Bounded{Staleness: 3})
	join(t, config, fused)
	config.Mode = communicator.Bounded{}
	check(t, join(t, config, fused).train(3, 1))
}

func TestCheckpointsCrossModes(t *testing.T) {
	dir, want := t.TempDir(), float32(0)
	for i, name := range append(slices.Sorted(maps.Keys(modes)), "diloco", "async") {
		r := join(t, communicator.Config{Mode: modes[name]}, split)
		if i > 0 {
			check(t, r.train(1, 100), r.Restore(r.ctx, dir))
		}
		// Save takes the step under way with it.
		if err := errors.Join(r.shows(want), r.train(2, 1), r.push(1), r.Save(r.ctx, dir)); err != nil {
			t.Fatalf("under %s: %v", name, err)
		}
		if step := must(r.Job(r.ctx)).Step; step != uint64(2*i+2) {
			t.Fatalf("under %s the job is at step %d, want %d", name, step, 2*i+2)
		}
		want -= 3
	}
}

func TestStalenessCountsOthersUpdates(t *testing.T) {
	shards := twoShards(t)
	for _, name := range []string{"async", "geo"} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t, under(shards, modes[name]), split)
			check(t, a.flushMove(1), b.Refresh(b.ctx))
			if s := a.Staleness(); s != (communicator.Staleness{}) {
				t.Fatalf("a lone trainer's staleness is %+v", s)
			}
			check(t, b.flushMove(1), b.flushMove(1), b.flushMove(1), b.flushMove(1), a.flushMove(1), a.flushMove(1))
			for i, s := range []communicator.Staleness{a.Staleness(), a.dense[0].Staleness(), a.dense[2].Staleness(), a.emb.Staleness()} {
				// Small variables that share a partition may leave together or apart.
				if alone := i >= 2; s.Max < 4 || s.Max > 8 || alone && s.Max != 4 || s.Mean < 1 || s.Mean > float64(s.Max)/2 || s.Lead != 0 {
					t.Errorf("staleness %d is %+v, after payloads that missed 0, 4 and 0 updates", i, s)
				}
			}
		})
	}
	t.Run("sync", func(t *testing.T) {
		check(t, together(team(t, 2, under(shards, communicator.Sync{}), split, sgd), func(_ int, r *rig) error {
			if err := r.train(5, 1); err != nil || r.Staleness() == (communicator.Staleness{}) {
				return err
			}
			return fmt.Errorf("staleness is %+v", r.Staleness())
		}))
	})
}

func TestBadModes(t *testing.T) {
	for _, c := range []struct {
		word string
		mode communicator.Mode
	}{
		{"Staleness", communicator.Bounded{Staleness: -1}},
		{"Quorum", communicator.HalfAsync{Quorum: -1}},
		{"Grace", communicator.HalfAsync{Grace: -1}},
		{"Steps", communicator.Geo{Steps: -1}},
		{"MaxSteps", communicator.Geo{Steps: 5, MaxSteps: 4}},
		{"Combine", communicator.Geo{Combine: 99}},
		{"Steps", communicator.DiLoCo{Steps: -1}},
		{"Fragments", communicator.DiLoCo{Fragments: -1}},
		{"fragments", communicator.DiLoCo{Steps: 2, Fragments: 3}},
		{"Quorum", communicator.DiLoCo{Quorum: -1}},
		{"Grace", communicator.DiLoCo{Grace: -1}},
		{"Outer", communicator.DiLoCo{Outer: optim.Adam{Rate: 1}}},
		{"Rate", communicator.DiLoCo{Outer: optim.SGD{}}},
		{"Momentum", communicator.DiLoCo{Outer: optim.Momentum{Rate: 1, Momentum: 1}}},
	} {
		t.Run(fmt.Sprintf("%T/%s", c.mode, c.word), func(t *testing.T) {
			_, err := communicator.New(communicator.Config{Mode: c.mode})
			wantError(t, err, communicator.ErrInvalid, c.word)
			_, err = trainer(t, communicator.Config{}).Dense("w", []float32{1}, sgd, communicator.WithMode(c.mode))
			wantError(t, err, communicator.ErrInvalid, c.word, `"w"`)
		})
	}
	_, err := communicator.New(communicator.Config{CacheBytes: -1})
	wantError(t, err, communicator.ErrInvalid, "CacheBytes")
}

func TestPointerToAModeIsThatModeOrRefused(t *testing.T) {
	for _, mode := range []communicator.Mode{&communicator.Geo{}, (*communicator.Geo)(nil)} {
		c, err := communicator.New(communicator.Config{Mode: mode, Logger: quiet})
		if err == nil {
			err = c.Attach("w", []float32{1}) // which only Geo and DiLoCo allow
			if mode != (*communicator.Geo)(nil) {
				check(t, err)
			}
		}
		if err != nil {
			wantError(t, err, communicator.ErrInvalid)
		}
	}
}

func TestBadCompression(t *testing.T) {
	for _, c := range []struct {
		word        string
		compression communicator.Compression
	}{
		{"Share", communicator.Compression{Push: compress.TopK{Share: -0.1}}},
		{"Share", communicator.Compression{Pull: compress.RandomK{Share: 1.5}}},
		{"Share", communicator.Compression{Push: compress.TopK{Share: math.NaN()}}},
		{"Then", communicator.Compression{Push: compress.TopK{Then: compress.TopK{}}}},
		{"Flush", communicator.Compression{Flush: compress.TopK{}}},
		{"Flush", communicator.Compression{Flush: compress.OneBit{}}},
	} {
		_, err := communicator.New(communicator.Config{Compression: c.compression})
		wantError(t, err, communicator.ErrInvalid, c.word)
		_, err = trainer(t, communicator.Config{}).Dense("w", []float32{1}, sgd, communicator.WithCompression(c.compression))
		wantError(t, err, communicator.ErrInvalid, c.word, `"w"`)
	}
}

func TestSettingsThatMakeNoSenseTogether(t *testing.T) {
	c, rows := trainer(t, communicator.Config{}), sparse.Config{Dim: 2, Rule: sgd}
	for _, pull := range allCodecs[len(roundingCodecs):] {
		_, err := c.Table("emb", rows, communicator.WithCompression(communicator.Compression{Pull: pull}))
		wantError(t, err, communicator.ErrInvalid, `"emb"`)
		_, err = trainer(t, communicator.Config{Compression: communicator.Compression{Pull: pull}}).Table("emb", rows)
		wantError(t, err, communicator.ErrInvalid, `"emb"`)
	}
	_, err := c.Table("emb", rows, communicator.WithMode(communicator.Geo{Combine: geo.Blend}), communicator.WithCompression(communicator.Compression{Push: compress.FP16{}}))
	wantError(t, err, communicator.ErrInvalid, `"emb"`)
	for name, mode := range modes {
		_, err := c.Dense(name, []float32{1}, sgd, communicator.WithMean(), communicator.WithMode(mode))
		if name == "async" || name == "bounded" {
			check(t, err)
		} else {
			wantError(t, err, communicator.ErrInvalid, "WithMean")
		}
	}
}
