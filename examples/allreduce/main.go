// Command allreduce fits a plane by synchronous data-parallel SGD. Alone it is a group of one. For four ranks:
//
//	go build ./examples/allreduce
//	braid run -n 4 -- ./allreduce
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/braid-ml/braid/collective"
)

func main() {
	if err := train(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func train(ctx context.Context) error {
	g, err := collective.Init(ctx, collective.Config{})
	if err != nil {
		return err
	}
	defer g.Close()

	// Each rank has data of its own, and starts from rank 0's weights.
	random := rand.New(rand.NewPCG(1, uint64(g.Rank())))
	weights := []float64{random.NormFloat64(), random.NormFloat64(), random.NormFloat64()}
	if err := collective.Broadcast(ctx, g, "weights", weights, 0); err != nil {
		return err
	}
	for range 1000 + 100*g.Rank() {
		x, y := random.NormFloat64(), random.NormFloat64()
		miss := weights[0]*x + weights[1]*y + weights[2] - (2*x - 3*y + 5)
		grad := []float64{miss * x, miss * y, miss}
		if err := collective.Allreduce(ctx, g, "grad", grad, collective.Average); err != nil {
			return err
		}
		for i := range weights {
			weights[i] -= 0.05 * grad[i]
		}
	}

	// Some have more batches than others. The one that went on longest has the newest weights.
	last, err := collective.Join(ctx, g)
	if err != nil {
		return err
	}
	if err := collective.Broadcast(ctx, g, "weights", weights, last); err != nil {
		return err
	}
	fmt.Printf("rank %d of %d: weights %.2f from rank %d\n", g.Rank(), g.Size(), weights, last)
	return nil
}
