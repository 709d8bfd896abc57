// Regression learns the line y = 3x + 1, on a shard inside its own process.
package main

import (
	"context"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"log"
)

func main() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx, w := context.Background(), make([]float32, 2)
	c, err := communicator.New(communicator.Config{Job: "regression"})
	check(err)
	line, err := c.Dense("line", w, optim.SGD{Rate: 0.1})
	check(err)
	check(c.Start(ctx))
	for i := range 1000 {
		x := float32(i%5-2) / 2
		miss := w[0]*x + w[1] - (3*x + 1)
		check(line.PushPull(ctx, []float32{miss * x, miss}, w)) // gradient out, new weights back
	}
	check(c.Stop(ctx))
	log.Printf("y = %.3fx + %.3f", w[0], w[1])
}
