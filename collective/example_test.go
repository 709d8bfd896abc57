package collective_test

import (
	"context"
	"fmt"
	"log"

	"github.com/braid-ml/braid/collective"
)

func Example() {
	ctx := context.Background()
	g, err := collective.Init(ctx, collective.Config{}) // alone, a group of one
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	fmt.Println(g.Rank(), g.Size(), g.LocalRank(), g.LocalSize())

	data := []float32{1, 2, 3}
	err = collective.Allreduce(ctx, g, "grad", data, collective.Sum)
	fmt.Println(data, err)
	// Output:
	// 0 1 0 1
	// [1 2 3] <nil>
}

func ExampleElastic() {
	ctx := context.Background()
	g, err := collective.Init(ctx, collective.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	weights, step := make([]float64, 2), 0
	state, err := collective.NewState(weights, &step)
	if err == nil {
		err = collective.Elastic(ctx, g, state, func(ctx context.Context) error {
			for step < 10 {
				grad := []float64{1, -1}
				if err := collective.Allreduce(ctx, g, "grad", grad, collective.Average); err != nil {
					return err
				}
				for i := range weights {
					weights[i] -= 0.5 * grad[i]
				}
				step++
				if err := state.Commit(ctx, g); err != nil {
					return err
				}
			}
			return nil
		})
	}
	fmt.Println(weights, err)
	// Output: [-5 5] <nil>
}
