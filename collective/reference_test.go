package collective_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/collective"
)

// input is a rank's tensor. Its values are small integers, so every order of adding gives the same.
func input(rank, n int) []float32 {
	data := make([]float32, n)
	for i := range data {
		data[i] = float32((i*(rank+3)+i>>10+rank)%251 - 125)
	}
	return data
}

func sumOfInputs(size, n int) []float32 {
	sum := make([]float32, n)
	for rank := range size {
		for i, x := range input(rank, n) {
			sum[i] += x
		}
	}
	return sum
}

// serial is every rank's input of one length, and what one process makes of them.
type serial struct {
	inputs      [][]float32
	sum, adasum []float32
}

func newSerial(size, n int) serial {
	s := serial{sum: sumOfInputs(size, n)}
	for rank := range size {
		s.inputs = append(s.inputs, input(rank, n))
	}
	s.adasum = adasum(s.inputs)
	return s
}

// adasum combines neighbours up a tree, as the paper states it.
func adasum(vectors [][]float32) []float32 {
	if len(vectors) == 1 {
		return vectors[0]
	}
	var next [][]float32
	for pair := range slices.Chunk(vectors, 2) {
		if len(pair) == 1 {
			next = append(next, pair[0])
			continue
		}
		var aa, ab, bb float64
		for i, a := range pair[0] {
			a, b := float64(a), float64(pair[1][i])
			aa, ab, bb = aa+a*a, ab+a*b, bb+b*b
		}
		both := make([]float32, len(pair[0]))
		for i := range both {
			both[i] = float32((1-ab/(2*aa))*float64(pair[0][i]) + (1-ab/(2*bb))*float64(pair[1][i]))
		}
		next = append(next, both)
	}
	return adasum(next)
}

func near(got, want []float32, tolerance float64) error {
	for i := range want {
		if !(math.Abs(float64(got[i]-want[i])) <= tolerance) {
			return fmt.Errorf("value %d of %d is %v, want %v", i, len(want), got[i], want[i])
		}
	}
	return nil
}

// share is the part of n rows that Reducescatter gives a rank.
func share(n, rank, size int) (from, to int) {
	for r := range rank + 1 {
		if from, to = to, to+n/size; r < n%size {
			to++
		}
	}
	return from, to
}

var operations = map[string]func(ctx context.Context, g *collective.Group, s serial, own []float32) error{
	"allreduce": func(ctx context.Context, g *collective.Group, s serial, own []float32) error {
		return errors.Join(collective.Allreduce(ctx, g, "t", own, collective.Sum), same(own, s.sum))
	},
	"scaled": func(ctx context.Context, g *collective.Group, s serial, own []float32) error {
		err := collective.Allreduce(ctx, g, "t", own, collective.Average, collective.WithPrescale(0.25), collective.WithPostscale(4*float64(g.Size())))
		return errors.Join(err, near(own, s.sum, 1e-3))
	},
	"pushpull": func(ctx context.Context, g *collective.Group, s serial, own []float32) error {
		return errors.Join(collective.PushPull(ctx, g, "t", own, collective.Sum), same(own, s.sum))
	},
	"grouped": func(ctx context.Context, g *collective.Group, s serial, own []float32) error {
		n := len(own)
		tensors := [][]float32{own[:n/100], nil, own[n/100 : n/3], own[n/3 : n-n/50], own[n-n/50:]}
		return errors.Join(collective.GroupedAllreduce(ctx, g, "t", tensors, collective.Sum), same(own, s.sum))
	},
	"adasum": func(ctx context.Context, g *collective.Group, s serial, own []float32) error {
		return errors.Join(collective.Allreduce(ctx, g, "t", own, collective.Adasum), near(own, s.adasum, 1e-3))
	},
	"reducescatter": func(ctx context.Context, g *collective.Group, s serial, own []float32) error {
		got, err := collective.Reducescatter(ctx, g, "t", own, collective.Sum)
		from, to := share(len(own), g.Rank(), g.Size())
		return errors.Join(err, same(got, s.sum[from:to]), same(own, s.inputs[g.Rank()]))
	},
	"allgather": func(ctx context.Context, g *collective.Group, s serial, own []float32) error {
		rows := func(rank int) int { return len(own) >> (rank % 3 * 4) }
		got, err := collective.Allgather(ctx, g, "t", own[:rows(g.Rank())])
		if err != nil {
			return err
		}
		for rank, theirs := range s.inputs {
			err = errors.Join(err, same(got.Parts()[rank], theirs[:rows(rank)]))
		}
		return err
	},
	"alltoall": func(ctx context.Context, g *collective.Group, s serial, own []float32) error {
		// Rank r cuts its data at places that only r uses, and sends some ranks nothing.
		cut := func(r, to int) int { return len(own) * min(to+to*r%2, g.Size()) / g.Size() }
		splits := make([]int, g.Size())
		for to := range splits {
			splits[to] = cut(g.Rank(), to+1) - cut(g.Rank(), to)
		}
		got, err := collective.Alltoall(ctx, g, "t", own, splits)
		if err != nil {
			return err
		}
		for rank, theirs := range s.inputs {
			err = errors.Join(err, same(got.Parts()[rank], theirs[cut(rank, g.Rank()):cut(rank, g.Rank()+1)]))
		}
		return err
	},
	"broadcast": func(ctx context.Context, g *collective.Group, s serial, own []float32) error {
		root := g.Size() / 2
		return errors.Join(collective.Broadcast(ctx, g, "t", own, root), same(own, s.inputs[root]))
	},
	"bytes": func(ctx context.Context, g *collective.Group, s serial, _ []float32) error {
		text := func(rank int) []byte { return slices.Repeat([]byte{1, 2, byte(rank)}, len(s.sum)*(rank+1)/g.Size()) }
		got, err := collective.BroadcastBytes(ctx, g, "t", text(g.Rank()), g.Size()-1)
		return errors.Join(err, same(got, text(g.Size()-1)))
	},
}

func TestEveryOperationAgreesWithOneProcess(t *testing.T) {
	onEachLink(t, func(t *testing.T, link func(int, *collective.Config)) {
		for size := 1; size <= 8; size++ {
			t.Run(fmt.Sprint(size), func(t *testing.T) {
				lengths := []int{0, 1, 1021, 70_001}
				if size == 3 || os.Getenv("BRAID_FULL") != "" {
					lengths = append(lengths, 1_000_003)
				}
				group := form(t, size, link)
				for _, n := range lengths {
					s := newSerial(size, n)
					for name, operation := range operations {
						group.each(t, func(ctx context.Context, g *collective.Group) error {
							if err := operation(ctx, g, s, slices.Clone(s.inputs[g.Rank()])); err != nil {
								return fmt.Errorf("%s of %d: %w", name, n, err)
							}
							return nil
						})
					}
				}
			})
		}
	})
}

func TestShardsAgreeWithOneProcess(t *testing.T) {
	onEachLink(t, func(t *testing.T, link func(int, *collective.Config)) {
		shards := startShards(t, 2, actors.ShardConfig{})
		for size := 1; size <= 8; size++ {
			t.Run(fmt.Sprint(size), func(t *testing.T) {
				group := form(t, size, link, seededBy(shards[0].Addr()))
				for _, n := range []int{0, 1, 1021, 200_003} {
					sum := sumOfInputs(size, n)
					group.each(t, func(ctx context.Context, g *collective.Group) error {
						own := input(g.Rank(), n)
						err := collective.PushPull(ctx, g, "t", own, collective.Average, collective.WithPrescale(float64(size)))
						return errors.Join(err, near(own, sum, 1e-3))
					})
				}
			})
		}
	})
}

// Past the window of segments, between hosts too.
func TestAHugeAllreduce(t *testing.T) {
	const n = 5_000_011
	sum := sumOfInputs(3, n)
	form(t, 3, links["mixed"]).each(t, func(ctx context.Context, g *collective.Group) error {
		own := input(g.Rank(), n)
		return errors.Join(collective.Allreduce(ctx, g, "t", own, collective.Sum), same(own, sum))
	})
}

// checkOperators uses 3 ranks, whose values go from 1 to 5.
func checkOperators[T collective.Number](ctx context.Context, g *collective.Group, from func(int) T, ordered bool) (err error) {
	rules := map[collective.Op]func(a, b, c int) int{
		collective.Sum:     func(a, b, c int) int { return a + b + c },
		collective.Product: func(a, b, c int) int { return a * b * c },
		collective.Average: func(a, b, c int) int { return (a + b + c) / 3 },
		collective.Min:     func(a, b, c int) int { return min(a, b, c) },
		collective.Max:     func(a, b, c int) int { return max(a, b, c) },
	}
	value := func(rank, i int) int { return 1 + i%3 + (i+rank)%3 }
	for _, op := range []collective.Op{collective.Sum, collective.Product, collective.Average, collective.Min, collective.Max} {
		for _, n := range []int{7, 40_001} {
			own, want := make([]T, n), make([]T, n)
			for i := range own {
				own[i], want[i] = from(value(g.Rank(), i)), from(rules[op](value(0, i), value(1, i), value(2, i)))
			}
			failure := collective.Allreduce(ctx, g, "", own, op)
			if !ordered && (op == collective.Min || op == collective.Max) {
				failure = fails(failure, collective.ErrInvalid, "complex")
			} else if failure == nil {
				failure = same(own, want)
			}
			if failure != nil {
				err = errors.Join(err, fmt.Errorf("operator %d on %T: %w", op, own, failure))
			}
		}
	}
	return err
}

func checkReal[T ~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr | ~float32 | ~float64](
	ctx context.Context, g *collective.Group,
) error {
	return checkOperators(ctx, g, func(x int) T { return T(x) }, true)
}

func TestEveryTypeAndOperator(t *testing.T) {
	type celsius float64
	form(t, 3, links["mixed"]).each(t, func(ctx context.Context, g *collective.Group) error {
		return errors.Join(
			checkReal[int](ctx, g), checkReal[int8](ctx, g), checkReal[int16](ctx, g), checkReal[int32](ctx, g), checkReal[int64](ctx, g),
			checkReal[uint](ctx, g), checkReal[uint8](ctx, g), checkReal[uint16](ctx, g), checkReal[uint32](ctx, g), checkReal[uint64](ctx, g),
			checkReal[uintptr](ctx, g), checkReal[float32](ctx, g), checkReal[float64](ctx, g), checkReal[celsius](ctx, g),
			checkOperators(ctx, g, func(x int) collective.Float16 { return collective.ToFloat16(float32(x)) }, true),
			checkOperators(ctx, g, func(x int) collective.BFloat16 { return collective.ToBFloat16(float32(x)) }, true),
			checkOperators(ctx, g, func(x int) complex64 { return complex(float32(x), 0) }, false),
			checkOperators(ctx, g, func(x int) complex128 { return complex(float64(x), 0) }, false),
		)
	})
}

func TestNarrowTypesLoseNothingBetweenHosts(t *testing.T) {
	form(t, 5, links["mixed"]).each(t, func(ctx context.Context, g *collective.Group) error {
		const n = 100_000
		// Added as half floats, 2048 + 1 is 2048; and 3 × 100 does not fit a byte.
		halves := slices.Repeat([]collective.Float16{collective.ToFloat16([]float32{2048, 1, 1, 0, 0}[g.Rank()])}, n)
		small := slices.Repeat([]int8{100}, n)
		return errors.Join(
			collective.Allreduce(ctx, g, "halves", halves, collective.Sum), same([]float32{halves[n-1].Float32()}, []float32{2050}),
			collective.Allreduce(ctx, g, "small", small, collective.Average), same(small[n-1:], []int8{100}),
		)
	})
}

func noise(rank, n int) []float32 {
	data, random := make([]float32, n), rand.New(rand.NewPCG(uint64(rank), uint64(n)))
	for i := range data {
		data[i] = float32(random.NormFloat64() * math.Exp(3*random.NormFloat64()))
	}
	return data
}

// The second run has so many calls under way that the small ones cannot ride with their intents.
func TestAllRanksGetTheSameBitsRunAfterRun(t *testing.T) {
	const size = 5
	var first []float32
	for _, ahead := range []int{0, 400} {
		group, results := form(t, size, links["mixed"]), make([][]float32, size)
		var backlog []*collective.Handle[[]float32]
		for range ahead {
			backlog = append(backlog, collective.AllreduceAsync(group[0], "backlog", make([]float32, 4000), collective.Sum))
		}
		group.each(t, func(ctx context.Context, g *collective.Group) (err error) {
			for _, op := range []collective.Op{collective.Sum, collective.Average, collective.Adasum} {
				for _, n := range []int{1000, 150_001} {
					own := noise(g.Rank(), n)
					err = errors.Join(err, collective.Allreduce(ctx, g, "t", own, op))
					results[g.Rank()] = append(results[g.Rank()], own...)
				}
			}
			for _, h := range backlog {
				if g.Rank() == 0 {
					err = errors.Join(err, second(h.Wait(ctx)))
				} else {
					err = errors.Join(err, collective.Allreduce(ctx, g, "backlog", make([]float32, 4000), collective.Sum))
				}
			}
			return err
		})
		if first == nil {
			first = results[0]
		}
		for _, result := range results {
			must(t, same(result, first))
		}
	}
}

func TestGroupedFormsTreatEachTensorApart(t *testing.T) {
	const size = 3
	lengths := []int{6, 0, 90_000, 3, 300}
	form(t, size).each(t, func(ctx context.Context, g *collective.Group) error {
		var shapes []collective.Option
		tensors := func(rank int) (all [][]float32) {
			for _, n := range lengths {
				all = append(all, input(rank, n))
			}
			return all
		}
		for _, n := range lengths {
			shapes = append(shapes, collective.WithShape(n/3, 3))
		}
		scattered := collective.GroupedReducescatterAsync(g, "scatter", tensors(g.Rank()), collective.Sum, shapes...)
		gathered := collective.GroupedAllgatherAsync(g, "gather", tensors(g.Rank()), shapes...)
		combined := collective.GroupedAllreduceAsync(g, "adasum", tensors(g.Rank()), collective.Adasum, collective.WithPostscale(2))
		copied := collective.GroupedBroadcastAsync(g, "copy", tensors(g.Rank()), 1)
		shares, err1 := scattered.Wait(ctx)
		all, err2 := gathered.Wait(ctx)
		sums, err3 := combined.Wait(ctx)
		copies, err := copied.Wait(ctx)
		if err = errors.Join(err, err1, err2, err3); err != nil {
			return err
		}
		for i, n := range lengths {
			s := newSerial(size, n)
			from, to := share(n/3, g.Rank(), size)
			for j := range sums[i] {
				sums[i][j] /= 2
			}
			err = errors.Join(err, same(shares[i], s.sum[3*from:3*to]), near(sums[i], s.adasum, 1e-3), same(copies[i], s.inputs[1]),
				same(all[i].Data, slices.Concat(s.inputs...)), same(all[i].Rows, []int{n / 3, n / 3, n / 3}))
		}
		return err
	})
}

func TestTheOtherForms(t *testing.T) {
	form(t, 2).each(t, func(ctx context.Context, g *collective.Group) error {
		own := func() [][]int { return [][]int{{g.Rank(), 10}, {20 * g.Rank()}} }
		copies := own()
		err := collective.GroupedBroadcast(ctx, g, "", copies, 1)
		all, err1 := collective.GroupedAllgather(ctx, g, "", own())
		shares, err2 := collective.GroupedReducescatter(ctx, g, "", own(), collective.Max)
		text, err3 := collective.BroadcastBytesAsync(g, "", make([]byte, 3*g.Rank()), 1).Wait(ctx)
		if err = errors.Join(err, err1, err2, err3); err != nil {
			return err
		}
		return errors.Join(same(slices.Concat(copies...), []int{1, 10, 20}), same(slices.Concat(all[0].Data, all[1].Data), []int{0, 10, 1, 10, 0, 20}),
			same(slices.Concat(shares...), [][]int{{1, 20}, {10}}[g.Rank()]), same(text, []byte{0, 0, 0}))
	})
}
