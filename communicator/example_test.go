package communicator_test

import (
	"context"
	"fmt"
	"log"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

func Example() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	c, err := communicator.New(communicator.Config{Job: "demo", Mode: communicator.Async{}})
	must(err)
	w, err := c.Dense("w", make([]float32, 2), optim.SGD{Rate: 0.5})
	must(err)
	emb, err := c.Table("emb", sparse.Config{Dim: 2, Rule: optim.SGD{Rate: 1}})
	must(err)
	must(c.Start(ctx))

	for range 10 {
		must(w.Push(ctx, []float32{1, -2}))
		must(emb.Push(ctx, []uint64{7}, []float32{1, 1}))
		must(c.Step(ctx))
	}
	must(c.Flush(ctx))

	weights, rows := make([]float32, 2), make([]float32, 4)
	must(w.Pull(ctx, weights))
	must(emb.Pull(ctx, []uint64{7, 8}, rows))
	must(c.Stop(ctx))
	fmt.Println(weights, rows, c.Ledger().Applied)
	// Output: [-5 10] [-10 -10 0 0] 20
}
