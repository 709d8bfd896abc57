package communicator_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/optim"
)

// shares is the part of the exact bytes that each codec's values take, before scales and indexes.
var shares = map[compress.Codec]float64{
	nil:                         1,
	compress.FP16{}:             1. / 2,
	compress.BF16{}:             1. / 2,
	compress.Int8{}:             1. / 4,
	compress.Int4{}:             1. / 8,
	compress.OneBit{}:           1. / 32,
	compress.Dithering{Bits: 3}: 3. / 32,
	compress.TopK{}:             0.01,
	compress.RandomK{}:          0.01,
	compress.TopK{Share: 0.1, Then: compress.Int8{}}: 0.1 / 4,
}

func wantShare(t *testing.T, what string, codec compress.Codec, bytes, exact uint64) {
	t.Helper()
	if got, want := float64(bytes)/float64(exact), shares[codec]; got < 0.8*want || got > 1.15*want+0.035 {
		t.Errorf("%s under %v took %.3f of the exact bytes, want about %.3f", what, codec, got, want)
	}
}

func noise(seed uint64, n int) []float32 {
	random, v := rand.New(rand.NewPCG(seed, 0)), make([]float32, n)
	for i := range v {
		v[i] = float32(random.NormFloat64())
	}
	return v
}

func TestTrafficAgreesWithAProxy(t *testing.T) {
	if traffic := join(t, communicator.Config{}, split).Traffic(); traffic != (communicator.Traffic{}) {
		t.Fatalf("an embedded shard has traffic %+v", traffic)
	}
	p, config := behindProxy(t, 0)
	config = under(config, communicator.Geo{Steps: 2, MaxSteps: 4})
	config.Compression.Push = compress.Int8{}
	r := join(t, config, split)
	check(t, r.train(10, 1), r.Flush(r.ctx))
	before := r.Traffic()
	check(t, r.Stop(r.ctx))
	traffic := r.Traffic()
	if traffic.Sent < before.Sent || traffic.Received < before.Received {
		t.Fatalf("traffic fell from %+v to %+v at Stop", before, traffic)
	}
	for counted, seen := range map[uint64]int64{traffic.Sent: p.up.Load(), traffic.Received: p.down.Load()} {
		if math.Abs(float64(counted)-float64(seen)) > 2000 || seen < int64(split[2]) { // handshakes and heartbeats
			t.Fatalf("traffic is %+v, and the proxy saw %d and %d", traffic, p.up.Load(), p.down.Load())
		}
	}
}

// Each payload has one answer, so the direction that is exact measures the other.
func TestCodecsShrinkDenseTraffic(t *testing.T) {
	const n, exchanges = 1 << 15, 16
	shards, grad := twoShards(t), noise(1, n)
	for _, mode := range []string{"async", "sync", "geo", "diloco"} {
		t.Run(mode, func(t *testing.T) {
			// A local trainer is not told of its own movement, so another must make news.
			config := under(shards, nil)
			ctx, news, scratch := within(t, patience), dense(started(t, config), "w", n), make([]float32, n)
			check(t, news.Pull(ctx, scratch))
			for codec := range shares {
				for _, compression := range []communicator.Compression{{Push: codec}, {Pull: codec}} {
					config.Mode, config.Compression = modes[mode], compression
					c := trainer(t, config)
					w := dense(c, "w", n)
					check(t, c.Start(ctx))
					traffic := spent(c, func() {
						for start := c.Traffic(); max(c.Traffic().Sent-start.Sent, c.Traffic().Received-start.Received) < exchanges*4*n; {
							check(t, news.PushPull(ctx, grad, scratch), w.Push(ctx, grad), c.Step(ctx))
						}
					})
					if compression.Push != nil {
						wantShare(t, "pushes", codec, traffic.Sent, traffic.Received)
					} else {
						wantShare(t, "pulls", codec, traffic.Received, traffic.Sent)
					}
					stopLater(t, c)
				}
			}
		})
	}
}

func TestCodecsShrinkTableTraffic(t *testing.T) {
	const dim, rows = 128, 1000
	shards, grads := twoShards(t), noise(1, rows*dim)
	for _, mode := range []string{"async", "sync", "geo", "diloco"} {
		t.Run(mode, func(t *testing.T) {
			config := under(shards, modes[mode])
			watcher := started(t, reading(config))
			for codec := range shares {
				config.Compression = communicator.Compression{Push: codec}
				ctx, c := within(t, patience), started(t, config)
				emb := table(c, "emb", dim)
				rowsOf(t, emb, upTo(rows)...)
				traffic := spent(c, func() { check(t, emb.Push(ctx, upTo(rows), grads), c.Step(ctx), c.Refresh(ctx)) })
				wantShare(t, "pushes", codec, traffic.Sent, 4*rows*dim)
				check(t, c.Flush(ctx))
				stopLater(t, c)
				eventually(t, "the trainer has left", func() bool { return must(watcher.Job(ctx)).Trainers == 0 })
			}
			for _, codec := range roundingCodecs {
				config.Compression = communicator.Compression{Pull: codec}
				c := started(t, config)
				emb := table(c, "emb", dim)
				var got []float32
				wantShare(t, "pulls", codec, spent(c, func() { got = rowsOf(t, emb, upTo(rows)...) }).Received, 4*rows*dim)
				exact := make([]float32, len(got))
				check(t, emb.Lookup(t.Context(), upTo(rows), exact, make([]bool, rows)), differ(got, exact, 0.3))
				for i, g := range grads {
					if !near(exact[i], -g*float32(len(shares)), 1e-4) {
						t.Fatalf("Lookup gives %v for %d pushes of %v", exact[i], len(shares), g)
					}
				}
			}
		})
	}
}

func TestFlushSendsWhatCompressionHeldBack(t *testing.T) {
	const n = 1000
	shards, grad := twoShards(t), noise(2, n)
	moved := func(v []float32) (count int) {
		for i, x := range v {
			if near(x, -grad[i], 1e-6) {
				count++
			}
		}
		return count
	}
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			config := under(shards, mode)
			config.Compression = communicator.Compression{Push: compress.TopK{Share: 0.1}}
			ctx, c := within(t, patience), started(t, config)
			w, emb := dense(c, "w", n), table(c, "emb", 1)
			check(t, w.Push(ctx, grad), emb.Push(ctx, upTo(n), grad), c.Step(ctx), c.Refresh(ctx))
			reader := started(t, reading(config))
			globalW, globalRows := dense(reader, "w", n), table(reader, "emb", 1)
			if dense, rows := moved(values(t, globalW)), moved(rowsOf(t, globalRows, upTo(n)...)); dense < n/10 || dense > n/4 || rows < n/10 || rows > n/4 {
				t.Fatalf("%d values and %d rows of %d moved before the flush, want a tenth", dense, rows, n)
			}
			check(t, c.Flush(ctx), allApplied(c, 2), reader.Refresh(ctx))
			if dense, rows := moved(values(t, globalW)), moved(rowsOf(t, globalRows, upTo(n)...)); dense != n || rows != n {
				t.Fatalf("%d values and %d rows of %d moved after the flush", dense, rows, n)
			}
		})
	}
}

// What rounding left over is no further step: momentum would run on, and Adam would scale it up to a whole one.
func TestFlushOfALeftoverIsNoUpdateOfItsOwn(t *testing.T) {
	const grad = 0.3 // which FP16 does not hold
	for _, mode := range []string{"async", "bounded", "sync", "half-async"} {
		for name, c := range map[string]struct {
			rule          optim.Rule
			first, second float32
		}{
			"adam":     {optim.Adam{Rate: 1}, -1, -2},
			"momentum": {optim.Momentum{Rate: 1}, -grad, -grad - 1.9*grad},
		} {
			t.Run(mode+"/"+name, func(t *testing.T) {
				config := communicator.Config{Mode: modes[mode], Compression: communicator.Compression{Push: compress.FP16{}}}
				r := team(t, 1, config, fused, c.rule)[0]
				for _, want := range []float32{c.first, c.second} {
					check(t, r.train(1, grad), r.Refresh(r.ctx), r.Flush(r.ctx), r.Flush(r.ctx))
					for _, v := range must(r.pull()) {
						check(t, differ(v, filled(len(v), want), 2e-3))
					}
				}
			})
		}
	}
}

func TestFlushMayBeCompressedToo(t *testing.T) {
	const n = 1 << 16
	shards, grad := twoShards(t), noise(3, n)
	for _, codec := range roundingCodecs {
		config := under(shards, summing(1000))
		config.Compression = communicator.Compression{Push: compress.OneBit{}, Flush: codec}
		ctx, c := within(t, patience), trainer(t, config)
		w := must(c.Dense("w", grad, sgd))
		check(t, c.Start(ctx), w.Push(ctx, grad))
		wantShare(t, "the flush", codec, spent(c, func() { check(t, c.Flush(ctx)) }).Sent, 4*n)
		check(t, allApplied(c, 1), differ(values(t, dense(started(t, reading(config)), "w", n)), make([]float32, n), 0.03))
	}
}

func squaredDistance(a, b []float32) (sum float32) {
	for i := range a {
		sum += (a[i] - b[i]) * (a[i] - b[i])
	}
	return sum
}

// Two trainers pull one variable for each codec toward targets on either side of the optimum.
func TestTrainingConvergesUnderEveryCodec(t *testing.T) {
	const n, steps = 256, 350
	shards, optimum := twoShards(t), noise(4, n)
	codecs := []compress.Codec{compress.FP16{}, compress.BF16{}, compress.Int8{}, compress.OneBit{}, compress.TopK{Share: 0.2}, compress.RandomK{Share: 0.3},
		compress.Dithering{Bits: 3}, compress.Dithering{Bits: 3, Natural: true}}
	for _, mode := range []communicator.Mode{
		communicator.Sync{}, communicator.Bounded{Staleness: 1}, communicator.Geo{Steps: 2, MaxSteps: 4},
		communicator.DiLoCo{Steps: 2, Outer: optim.Momentum{Rate: 0.7, Momentum: 0.5, Nesterov: true}},
	} {
		t.Run(fmt.Sprintf("%T", mode), func(t *testing.T) {
			config, rigs := under(shards, mode), make([]*rig, 2)
			for i := range rigs {
				r := &rig{Communicator: trainer(t, config), ctx: within(t, patience)}
				for _, codec := range codecs {
					both := communicator.WithCompression(communicator.Compression{Push: codec, Pull: codec})
					r.dense = append(r.dense, must(r.Dense(codec.String(), make([]float32, n), optim.SGD{Rate: 0.02}, both)))
				}
				check(t, r.Start(r.ctx))
				rigs[i] = r
			}
			check(t, together(rigs, func(rank int, r *rig) (err error) {
				v := make([]float32, n)
				for step := 0; step < steps && err == nil; step++ {
					for _, w := range r.dense {
						err = errors.Join(err, w.Pull(r.ctx, v))
						for i := range v {
							v[i] -= optimum[i] + 0.02*float32(2*((i+rank)%2)-1)
						}
						err = errors.Join(err, w.Push(r.ctx, v))
					}
					err = errors.Join(err, r.Step(r.ctx))
				}
				err = errors.Join(err, r.Barrier(r.ctx, "end"))
				for i, w := range r.dense {
					err = errors.Join(err, w.Pull(r.ctx, v))
					if left := squaredDistance(v, optimum) / squaredDistance(make([]float32, n), optimum); !(left < 0.01) {
						return errors.Join(err, fmt.Errorf("under %v, %.3f of the loss is left", codecs[i], left))
					}
				}
				return err
			}))
		})
	}
}
