package communicator_test

import (
	"context"
	"fmt"
	"log"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

// The loop is the same as in any mode. It trains a local copy, and exchanges
// what has moved every 20 steps, in the background.
func ExampleGeo() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	c, err := communicator.New(communicator.Config{
		Mode:        communicator.Geo{Steps: 20},
		Compression: communicator.Compression{Push: compress.FP16{}},
	})
	must(err)
	w, err := c.Dense("w", []float32{0}, optim.SGD{Rate: 0.1})
	must(err)
	must(c.Start(ctx))

	weights := make([]float32, 1)
	for range 100 {
		must(w.Pull(ctx, weights))
		must(w.Push(ctx, []float32{2 * (weights[0] - 3)})) // the gradient of (w - 3)²
		must(c.Step(ctx))
	}
	must(c.Flush(ctx))
	must(w.Pull(ctx, weights))
	must(c.Stop(ctx))
	fmt.Printf("%.2f\n", weights[0])
	// Output: 3.00
}

// A model that has its own optimizer hands over its slice, and calls Step.
func ExampleCommunicator_Attach() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	c, err := communicator.New(communicator.Config{Mode: communicator.Geo{Steps: 20}})
	must(err)
	weights := []float64{0, 0}
	must(c.Attach("weights", weights))
	must(c.Start(ctx))

	for range 100 {
		for i, target := range []float64{3, -1} {
			weights[i] -= 0.1 * 2 * (weights[i] - target)
		}
		must(c.Step(ctx)) // what other trainers did is added to weights here
	}
	must(c.Stop(ctx))
	fmt.Printf("%.2f\n", weights)
	// Output: [3.00 -1.00]
}

// The dense part of a model moves in rounds, while its table takes pushes as they come.
func ExampleWithMode() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	c, err := communicator.New(communicator.Config{Mode: communicator.Sync{}})
	must(err)
	w, err := c.Dense("w", make([]float32, 2), optim.SGD{Rate: 0.5})
	must(err)
	emb, err := c.Table("emb", sparse.Config{Dim: 2, Rule: optim.SGD{Rate: 1}}, communicator.WithMode(communicator.Async{}))
	must(err)
	must(c.Start(ctx))

	weights, row := make([]float32, 2), make([]float32, 2)
	must(w.Push(ctx, []float32{1, -2}))
	must(emb.Push(ctx, []uint64{7}, []float32{1, 1}))
	must(c.Step(ctx))
	must(w.Pull(ctx, weights)) // Step has waited for the round
	must(c.Flush(ctx))
	must(emb.Pull(ctx, []uint64{7}, row))
	must(c.Stop(ctx))
	fmt.Println(weights, row)
	// Output: [-0.5 1] [-1 -1]
}
