package optim_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

// The gradient (30, 40) is clipped to (3, 4), and the shard moves the values by half of that.
func Example() {
	ctx := context.Background()
	c, err := communicator.New(communicator.Config{Job: "rules"})
	if err != nil {
		log.Fatal(err)
	}
	w, err := c.Dense("w", []float32{10, 10}, optim.SGD{Rate: 0.5, Clip: optim.Clip{Norm: 5}})
	if err != nil {
		log.Fatal(err)
	}
	values := make([]float32, 2)
	if err := errors.Join(c.Start(ctx), w.PushPull(ctx, []float32{30, 40}, values), c.Stop(ctx)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(values)
	// Output: [8.5 8]
}
