package ranks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/braid-ml/braid/collective"
)

// A task takes sizes in bytes, and reports figures in seconds.
var tasks = map[string]func(r rank, sizes []int) error{"allreduce": rank.allreduce, "overtake": rank.overtake, "loop": rank.loop, "calls": rank.calls}

type rank struct {
	*collective.Group
	ctx  context.Context
	turn time.Duration
}

// runRank takes a task, the length of a turn, and sizes.
func runRank(ctx context.Context, args []string) error {
	if len(args) < 2 || tasks[args[0]] == nil {
		return fmt.Errorf("%q is not a task and the length of a turn", args)
	}
	turn, err := time.ParseDuration(args[1])
	if err != nil {
		return err
	}
	sizes := make([]int, len(args)-2)
	for i, arg := range args[2:] {
		if sizes[i], err = strconv.Atoi(arg); err != nil {
			return err
		}
	}
	g, err := collective.Init(ctx, collective.Config{Host: os.Getenv(hostVariable)})
	if err != nil {
		return err
	}
	return errors.Join(tasks[args[0]](rank{g, ctx, turn}, sizes), g.Close())
}

func (r rank) report(seconds ...float64) {
	for _, figure := range seconds {
		if r.Rank() == 0 {
			fmt.Println("=", figure)
		}
	}
}

// checked returns zeros of a size whose sum has come out right. Repeated sums leave them as they are.
func (r rank) checked(bytes int) ([]float32, error) {
	data := make([]float32, bytes/4)
	for i := range data {
		data[i] = float32((r.Rank() + 1) * (i % 7))
	}
	if err := collective.Allreduce(r.ctx, r.Group, "grad", data, collective.Sum); err != nil {
		return nil, err
	}
	for i, x := range data {
		if want := float32(r.Size() * (r.Size() + 1) / 2 * (i % 7)); x != want {
			return nil, fmt.Errorf("value %d of %d is %v, want %v", i, len(data), x, want)
		}
	}
	clear(data)
	return data, nil
}

// run returns the mean time of a call, on the slowest rank.
func (r rank) run(data []float32, calls int, options ...collective.Option) (float64, error) {
	err := collective.Barrier(r.ctx, r.Group)
	began := time.Now()
	for i := 0; i < calls && err == nil; i++ {
		err = collective.Allreduce(r.ctx, r.Group, "grad", data, collective.Sum, options...)
	}
	took := []float64{time.Since(began).Seconds() / float64(calls)}
	err = errors.Join(err, collective.Allreduce(r.ctx, r.Group, "took", took, collective.Max))
	return took[0], err
}

func (r rank) allreduce(sizes []int) error {
	for _, size := range sizes {
		data, err := r.checked(size)
		if err != nil {
			return err
		}
		// The runs that find how many calls fill a turn also warm up. Only a slow link fills it with the first.
		var took float64
		for calls := 2; err == nil; calls *= 2 {
			if took, err = r.run(data, calls); took*float64(calls) > r.turn.Seconds()/2 && (calls > 2 || took > 1) {
				break
			}
		}
		if err != nil {
			return err
		}
		r.report(took)
	}
	return nil
}

// overtake times an urgent tensor half a second behind a large one, and then what is left of that.
func (r rank) overtake(sizes []int) error {
	small, err := r.checked(sizes[0])
	if err != nil {
		return err
	}
	_, err = r.run(small, 1)
	h := collective.AllreduceAsync(r.Group, "large", make([]float32, sizes[1]/4), collective.Sum)
	time.Sleep(500 * time.Millisecond)
	began := time.Now()
	urgent, failure := r.run(small, 1, collective.WithPriority(1))
	_, last := h.Wait(r.ctx)
	r.report(urgent, time.Since(began).Seconds())
	return errors.Join(err, failure, last)
}

// loop sums until a rank is killed, and prints the error.
func (r rank) loop(sizes []int) error {
	data, err := r.checked(sizes[0])
	for fmt.Println("running"); err == nil; {
		err = collective.Allreduce(r.ctx, r.Group, "grad", data, collective.Sum)
	}
	fmt.Println(err)
	return nil
}
