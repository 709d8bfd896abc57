package sparse_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

// With Admit set to 2, an id that is pushed once gets no row.
func Example() {
	ctx := context.Background()
	c, err := communicator.New(communicator.Config{Job: "tables"})
	if err != nil {
		log.Fatal(err)
	}
	emb, err := c.Table("emb", sparse.Config{Dim: 1, Rule: optim.SGD{Rate: 1}, Init: sparse.Constant{Value: 10}, Admit: 2})
	if err != nil {
		log.Fatal(err)
	}
	rows, found := make([]float32, 2), make([]bool, 2)
	err = errors.Join(
		c.Start(ctx),
		emb.Push(ctx, []uint64{7, 8}, []float32{1, 1}), c.Flush(ctx),
		emb.Push(ctx, []uint64{7}, []float32{3}), c.Flush(ctx),
		emb.Lookup(ctx, []uint64{7, 8}, rows, found),
		c.Stop(ctx),
	)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(rows, found)
	// Output: [7 0] [true false]
}
