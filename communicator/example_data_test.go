package communicator_test

import (
	"context"
	"fmt"
	"log"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

// Any number of trainers can run this loop, and join, leave or die at any time.
func ExampleCommunicator_Data() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	c, err := communicator.New(communicator.Config{})
	must(err)
	w, err := c.Dense("w", []float32{0}, optim.SGD{Rate: 0.25})
	must(err)
	const epochs = 10
	files := [][]float32{{2, 4}, {3}, {1, 5, 3}}
	data, err := c.Data("files", epochs*len(files))
	must(err)
	must(c.Start(ctx))

	mean := make([]float32, 1)
	must(data.Each(ctx, func(chunk int) error {
		file, grad := files[chunk%len(files)], float32(0)
		for _, x := range file {
			grad += (mean[0] - x) / float32(len(file))
		}
		return w.PushPull(ctx, []float32{grad}, mean)
	}))
	progress, err := data.Progress(ctx)
	must(err)
	must(c.Stop(ctx))
	fmt.Printf("mean %.2f, after %d chunks and %d repeats\n", mean[0], progress.Done, progress.Repeated)
	// Output: mean 3.00, after 30 chunks and 0 repeats
}

// A trainer that is warned of a pause leaves the job, so that nobody waits for it.
func ExampleCommunicator_Suspend() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	c, err := communicator.New(communicator.Config{Mode: communicator.Sync{}})
	must(err)
	w, err := c.Dense("w", []float32{0}, optim.SGD{Rate: 1})
	must(err)
	must(c.Start(ctx))

	must(w.Push(ctx, []float32{-1}))
	must(c.Suspend(ctx)) // which flushes
	fmt.Println(c.Step(ctx))
	must(c.Resume(ctx))

	weights := make([]float32, 1)
	must(w.Pull(ctx, weights))
	must(c.Stop(ctx))
	fmt.Println(weights)
	// Output:
	// step: suspended; call Resume first
	// [1]
}
