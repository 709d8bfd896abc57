package collective

import (
	"context"

	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/mesh"
)

// call is an operation that is yet to be issued.
type call struct {
	mesh.Request
	err error
}

func newCall[T Number](kind mesh.Kind, name string, options []Option, tensors ...[]T) *call {
	c := &call{Request: mesh.Request{Kind: kind, Name: name, Tensors: make([][]byte, len(tensors))}}
	c.Rule.Type = typeOf[T]()
	for i, tensor := range tensors {
		c.Tensors[i] = kernel.Bytes(tensor)
	}
	for _, option := range options {
		if option != nil {
			option(c)
		}
	}
	return c
}

func (c *call) by(op Op) *call {
	var known bool
	if c.Rule.Op, known = operators[op]; !known {
		c.refuse(invalid("%d is not an operator; use Sum, Average, Min, Max, Product or Adasum", op))
	}
	c.Average, c.Adasum = op == Average, op == Adasum
	return c
}

func (c *call) from(root int) *call {
	c.Root = root
	return c
}

func (c *call) set(g *Group) *mesh.Set {
	p, err := g.usable()
	if c.refuse(err); c.err != nil {
		return nil
	}
	c.Owner = g
	return p.set
}

func (c *call) run(ctx context.Context, g *Group) *mesh.Op {
	if set := c.set(g); set != nil {
		return set.Run(ctx, &c.Request)
	}
	return mesh.Failed(&c.Request, c.err)
}

func (c *call) start(g *Group) *mesh.Op {
	if set := c.set(g); set != nil {
		return set.Start(&c.Request)
	}
	return mesh.Failed(&c.Request, c.err)
}

// Handle is an asynchronous operation, with a result of type R. It goes on in the background whether or not anybody waits.
type Handle[R any] struct {
	op     *mesh.Op
	result func(*mesh.Op) R
}

// inPlace is the handle of an operation whose result is its argument.
func inPlace[R any](op *mesh.Op, data R) *Handle[R] {
	return &Handle[R]{op, func(*mesh.Op) R { return data }}
}

// Done is closed once the operation has ended, well or not.
func (h *Handle[R]) Done() <-chan struct{} { return h.op.Done() }

// Wait returns the outcome, as often as it is called. If ctx ends first, the error names the
// ranks that are missing, and the operation goes on and keeps its slices: wait again, or close the group.
func (h *Handle[R]) Wait(ctx context.Context) (result R, err error) {
	if !h.op.Wait(ctx) {
		return result, h.op.Unfinished(context.Cause(ctx))
	}
	return outcome(h.op, h.result)
}

func outcome[R any](op *mesh.Op, result func(*mesh.Op) R) (none R, err error) {
	if op.Err != nil {
		return none, op.Err
	}
	return result(op), nil
}
