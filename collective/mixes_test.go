package collective_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/internal/secure/securetest"
)

// mixCall is one operation of a random mix. Its members are ranks of the whole group.
type mixCall struct {
	name             string
	kind, n, root    int
	members, callers []int
	codec            string
}

const mixKinds = 11

func mixData(rank, n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32((i*7+rank*13)%31 + rank)
	}
	return x
}

func mixSum(callers []int, n int) []float32 {
	sum := make([]float32, n)
	for _, rank := range callers {
		for i, x := range mixData(rank, n) {
			sum[i] += x
		}
	}
	return sum
}

func planMix(r *rand.Rand, size int, joins bool) (calls []mixCall) {
	all := make([]int, size)
	for i := range all {
		all[i] = i
	}
	for i := range 12 {
		c := mixCall{name: fmt.Sprint("t", i), kind: r.IntN(mixKinds), members: all}
		c.n = r.IntN([]int{2, 20, 5000, 20000, 70000, 300000}[r.IntN(6)])
		if !joins && r.IntN(3) == 0 {
			c.members = slices.Sorted(slices.Values(r.Perm(size)[:1+r.IntN(size)]))
		}
		if c.callers = c.members; joins && c.kind != 4 && c.kind != 5 {
			c.callers = slices.Sorted(slices.Values(r.Perm(size)[:1+r.IntN(size)]))
		}
		c.root = c.callers[r.IntN(len(c.callers))]
		c.codec = []string{"fp16", "int8", "one-bit", "top-k:0.01", "random-k:0.1", "dithering"}[r.IntN(6)]
		calls = append(calls, c)
	}
	return calls
}

// start returns a wait that checks the result, and gives a checksum of what all callers must agree on.
func (c mixCall) start(whole *collective.Group, priority int) func(context.Context) (uint32, error) {
	g := whole
	if len(c.members) < whole.Size() {
		g, _ = whole.Subgroup(c.members...)
	}
	rank, p := whole.Rank(), collective.WithPriority(priority)
	data := mixData(rank, c.n)
	inPlace := func(h *collective.Handle[[]float32], want []float32) func(context.Context) (uint32, error) {
		return func(ctx context.Context) (uint32, error) {
			_, err := h.Wait(ctx)
			if ctx.Err() != nil {
				return 0, err
			}
			defer clear(data) // the race detector sees any later use
			if err == nil && want != nil {
				err = same(data, want)
			}
			return crc32.ChecksumIEEE(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), 4*len(data))), err
		}
	}
	gathers := func(h *collective.Handle[collective.Gathered[float32]], want []float32) func(context.Context) (uint32, error) {
		return func(ctx context.Context) (uint32, error) {
			got, err := h.Wait(ctx)
			if ctx.Err() == nil {
				clear(data)
			}
			if err != nil {
				return 0, err
			}
			return 0, same(got.Data, want)
		}
	}
	self, size := slices.Index(c.members, rank), len(c.members)
	var want []float32
	switch c.kind {
	case 0:
		return inPlace(collective.AllreduceAsync(g, c.name, data, collective.Sum, p), mixSum(c.callers, c.n))
	case 1:
		return inPlace(collective.PushPullAsync(g, c.name, data, collective.Sum, p), mixSum(c.callers, c.n))
	case 2:
		return inPlace(collective.BroadcastAsync(g, c.name, data, slices.Index(c.members, c.root), p), mixData(c.root, c.n))
	case 3:
		for _, from := range c.callers {
			want = append(want, mixData(from, c.n*(from%3)/4)...)
		}
		return gathers(collective.AllgatherAsync(g, c.name, data[:c.n*(rank%3)/4], p), want)
	case 4:
		splits := func(from int) (s []int, total int) {
			for to := range size {
				s = append(s, c.n*((from+to)%3)/(2*size))
				total += s[to]
			}
			return s, total
		}
		for _, from := range c.members {
			s, _ := splits(from)
			at := 0
			for _, n := range s[:self] {
				at += n
			}
			want = append(want, mixData(from, at+s[self])[at:]...)
		}
		s, total := splits(rank)
		return gathers(collective.AlltoallAsync(g, c.name, data[:total], s, p), want)
	case 5:
		h := collective.ReducescatterAsync(g, c.name, data, collective.Sum, p)
		first := func(i int) int { return i*(c.n/size) + min(i, c.n%size) }
		return func(ctx context.Context) (uint32, error) {
			got, err := h.Wait(ctx)
			if err != nil {
				return 0, err
			}
			clear(data)
			return 0, same(got, mixSum(c.callers, c.n)[first(self):first(self+1)])
		}
	case 6:
		return inPlace(collective.AllreduceAsync(g, c.name, data, collective.Adasum, p), nil)
	case 7, 8:
		codec, _ := compress.Parse(c.codec)
		issue := collective.AllreduceAsync[float32]
		if c.kind == 8 {
			issue = collective.PushPullAsync[float32]
		}
		return inPlace(issue(g, c.name, data, collective.Average, p, collective.WithCompression(codec)), nil)
	case 9:
		for i := range data { // NaNs with payloads, and zeros of both signs
			data[i] = math.Float32frombits([]uint32{0x7fc00000 + uint32(rank), 0, 1 << 31, 0x3f800000}[(i>>(rank%4)+rank)%4])
		}
		op := []collective.Op{collective.Sum, collective.Min, collective.Max, collective.Product}[c.n%4]
		return inPlace(collective.AllreduceAsync(g, c.name, data, op, p), nil)
	}
	op := []collective.Op{collective.Sum, collective.Adasum}[c.n%2]
	h := collective.GroupedAllreduceAsync(g, c.name, [][]float32{data[:c.n/7], nil, data[c.n/7 : c.n/2], data[c.n/2:]}, op, p)
	return func(ctx context.Context) (uint32, error) {
		if _, err := h.Wait(ctx); err != nil || op != collective.Sum {
			return 0, err
		}
		return 0, same(data, mixSum(c.callers, c.n))
	}
}

func runMix(ctx context.Context, g *collective.Group, calls []mixCall, r *rand.Rand, joins bool, sums *sync.Map) error {
	var waits []func() error
	for _, i := range r.Perm(len(calls)) {
		c := calls[i]
		if !slices.Contains(c.callers, g.Rank()) {
			continue
		}
		if r.IntN(6) == 0 { // as if it computed
			time.Sleep(time.Duration(r.IntN(3000)) * time.Microsecond)
		}
		wait := c.start(g, r.IntN(4))
		waits = append(waits, func() error {
			sum, err := wait(ctx)
			if err == nil {
				if first, _ := sums.LoadOrStore(c.name, sum); first != sum {
					err = errors.New("the ranks got different bits")
				}
			}
			if err != nil {
				return fmt.Errorf("%+v: %w", c, err)
			}
			return nil
		})
	}
	if joins {
		h := collective.JoinAsync(g)
		waits = append(waits, func() error { return second(h.Wait(ctx)) })
	}
	return parallel(len(waits), func(i int) error { return waits[i]() })
}

// leaves undoes parallel's joining of errors.
func leaves(err error) []error {
	var many interface{ Unwrap() []error }
	if errors.As(err, &many) {
		return many.Unwrap()
	}
	return nil
}

// Each seed picks hosts, shards, and rounds of operations that ranks issue in their own orders and priorities.
// In the last round one rank closes at a random moment, and the others must get a right result or its name.
func TestRandomMixes(t *testing.T) {
	seeds := 3
	if os.Getenv("BRAID_FULL") != "" {
		seeds = 60
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(uint64(seed), 0))
			size, spread := 2+r.IntN(5), 1+r.IntN(4)
			hosts := make([]int, size)
			for i := range hosts {
				hosts[i] = r.IntN(spread)
			}
			tweaks := []func(int, *collective.Config){func(rank int, c *collective.Config) { c.Host = fmt.Sprint("h", hosts[rank]) }}
			switch r.IntN(3) {
			case 0:
				tweaks = append(tweaks, seededBy(startShards(t, 1+r.IntN(2), actors.ShardConfig{})[0].Addr()))
			case 1:
				t.Setenv("BRAID_SECRET", securetest.Secret)
			}
			group := form(t, size, tweaks...)
			const rounds = 6
			for round := range rounds {
				joins, victim := r.IntN(3) == 0, -1
				calls, sums := planMix(r, size, joins), new(sync.Map)
				if round == rounds-1 {
					victim = r.IntN(size)
					defer time.AfterFunc(time.Duration(r.IntN(15000))*time.Microsecond, func() { group[victim].Close() }).Stop()
				}
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
				err := parallel(size, func(rank int) error {
					err := runMix(ctx, group[rank], calls, rand.New(rand.NewPCG(uint64(seed), uint64(1+round*size+rank))), joins, sums)
					if victim < 0 {
						return err
					}
					if rank == victim {
						return ctx.Err()
					}
					for _, e := range leaves(err) {
						if e = fails(e, collective.ErrRankLost, fmt.Sprintf("rank %d ", victim)); e != nil {
							return e
						}
					}
					return nil
				})
				cancel()
				if err != nil {
					t.Fatalf("hosts %v, round %d, joins %t, victim %d: %v", hosts, round, joins, victim, err)
				}
			}
		})
	}
}
