// Sparse trains a click model over 64-bit feature ids, fetching the rows of the next batch
// while it computes on the current one.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

const batchSize, features = 64, 4 // examples in a batch, ids in an example

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	c, err := communicator.New(communicator.Config{Job: "sparse"})
	if err != nil {
		return err
	}
	// There is no vocabulary: the shard makes a row when it first gets a gradient for its id.
	table, err := c.Table("weights", sparse.Config{Dim: 1, Rule: optim.Adagrad{Rate: 0.5}})
	if err != nil {
		return err
	}
	if err := c.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop(ctx)) }()

	random := rand.New(rand.NewPCG(1, 2))
	rows, grads := make([]float32, batchSize*features), make([]float32, batchSize*features)
	ids, clicks := batch(random, batchSize)
	for range 2000 {
		nextIDs, nextClicks := batch(random, batchSize)
		if err := table.Pull(ctx, ids, rows); err != nil { // uses the last step's Prefetch
			return err
		}
		if err := table.Prefetch(ctx, nextIDs); err != nil {
			return err
		}
		for i, click := range clicks {
			miss := predict(rows, i) - click
			for j := range features {
				grads[i*features+j] = miss
			}
		}
		if err := table.Push(ctx, ids, grads); err != nil { // sums the gradients of repeated ids
			return err
		}
		if err := c.Step(ctx); err != nil {
			return err
		}
		ids, clicks = nextIDs, nextClicks
	}
	if err := c.Flush(ctx); err != nil {
		return err
	}

	ids, clicks = batch(random, 5000)
	rows = make([]float32, len(ids))
	if err := table.Pull(ctx, ids, rows); err != nil {
		return err
	}
	right := 0
	for i, click := range clicks {
		if (predict(rows, i) > 0.5) == (click == 1) {
			right++
		}
	}
	fmt.Printf("accuracy %.3f after %d pushes\n", float64(right)/float64(len(clicks)), c.Ledger().Applied)
	return nil
}

// predict returns the probability of a click for example i of a batch.
func predict(rows []float32, i int) float32 {
	var sum float64
	for _, w := range rows[i*features:][:features] {
		sum += float64(w)
	}
	return float32(1 / (1 + math.Exp(-sum)))
}

// batch makes up n examples. Each of 2,000 features has a hidden appeal, and an example is
// clicked if those of its features add up to more than zero.
func batch(random *rand.Rand, n int) (ids []uint64, clicks []float32) {
	clicks = make([]float32, n)
	for i := range clicks {
		appeal := 0.0
		for range features {
			feature := random.Uint64N(2000)
			ids = append(ids, feature*0x9e3779b97f4a7c15) // like the hash of a string
			appeal += math.Sin(float64(feature))
		}
		if appeal > 0 {
			clicks[i] = 1
		}
	}
	return ids, clicks
}
