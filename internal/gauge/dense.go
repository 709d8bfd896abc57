package gauge

import (
	"context"
	"fmt"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

// exact is how far float32 counts in ones. Gradients are powers of two, so sums of that many are exact too.
const exact = 1 << 24

// Dense is variables of one size that start at zero, and get the same gradient again and again.
type Dense struct {
	c            *communicator.Communicator
	variables    []*communicator.Dense
	size         int // of each, in values
	grad, values []float32
	pushes       int
}

// NewDense declares so many variables, each of so many bytes.
func NewDense(c *communicator.Communicator, count, bytes int) (*Dense, error) {
	d := &Dense{c: c, size: bytes / 4, grad: make([]float32, count*bytes/4), values: make([]float32, count*bytes/4)}
	for i := range d.grad {
		d.grad[i] = float32(int(1) << (i % 7))
	}
	for i := range count {
		w, err := c.Dense(fmt.Sprint("w", i), d.values[:d.size], optim.SGD{Rate: 1})
		if err != nil {
			return nil, err
		}
		d.variables = append(d.variables, w)
	}
	return d, nil
}

func (d *Dense) part(all []float32, i int) []float32 { return all[i*d.size:][:d.size] }

// PushPull does that for each variable in turn.
func (d *Dense) PushPull(ctx context.Context) error {
	d.pushes++
	for i, w := range d.variables {
		if err := w.PushPull(ctx, d.part(d.grad, i), d.part(d.values, i)); err != nil {
			return err
		}
	}
	return nil
}

// Push pushes to every variable, and does not wait.
func (d *Dense) Push(ctx context.Context) error {
	d.pushes++
	for i, w := range d.variables {
		if err := w.Push(ctx, d.part(d.grad, i)); err != nil {
			return err
		}
	}
	return nil
}

// Step pushes to every variable, flushes, and pulls every variable.
func (d *Dense) Step(ctx context.Context) error {
	err := d.Push(ctx)
	if err == nil {
		err = d.c.Flush(ctx)
	}
	for i := 0; i < len(d.variables) && err == nil; i++ {
		err = d.variables[i].Pull(ctx, d.part(d.values, i))
	}
	return err
}

// Check verifies that the values of the last PushPull or Step show every push once.
func (d *Dense) Check() error {
	for i, got := range d.values {
		if want := -float32(min(d.pushes, exact)) * d.grad[i]; got != want {
			return fmt.Errorf("after %d pushes, dense value %d of %d is %v, want %v", d.pushes, i, len(d.values), got, want)
		}
	}
	return nil
}
