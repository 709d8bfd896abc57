package main

// #include "braid.h"
import "C"

import (
	"context"
	"unsafe"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/bridge"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

const aVariable, aDense, aTable = "a dense variable or a table", "a dense variable", "a table"

// paces has one for each call of a loop, since one may be slow while another is quick.
type paces struct{ pulls, pushes, others bridge.Pace }

type variable interface {
	pull(ctx context.Context, ids []uint64, values []float32) error
	push(ctx context.Context, ids []uint64, grad []float32) error
	pace() *paces
	SetRate(ctx context.Context, rate float64) error
	Staleness() communicator.Staleness
}

func (p *paces) pace() *paces { return p }

type table struct {
	*communicator.Table
	paces
}

func (t *table) pull(ctx context.Context, ids []uint64, rows []float32) error {
	return t.Pull(ctx, ids, rows)
}
func (t *table) push(ctx context.Context, ids []uint64, rows []float32) error {
	return t.Push(ctx, ids, rows)
}

type dense struct {
	*communicator.Dense
	paces
}

var errNoIDs = bridge.Invalid("a dense variable takes no ids; pass NULL and 0")

func (d *dense) pull(ctx context.Context, ids []uint64, values []float32) error {
	if len(ids) > 0 {
		return errNoIDs
	}
	return d.Pull(ctx, values)
}

func (d *dense) push(ctx context.Context, ids []uint64, grad []float32) error {
	if len(ids) > 0 {
		return errNoIDs
	}
	return d.Push(ctx, grad)
}

// Options is the settings of any variable. It is exported for the decoder.
type Options struct {
	Mode        communicator.Mode
	Compression *communicator.Compression
	Priority    int
	Mean        bool
}

func (o Options) with(shape []int) []communicator.Option {
	list := []communicator.Option{communicator.WithPriority(o.Priority)}
	if o.Mode != nil {
		list = append(list, communicator.WithMode(o.Mode))
	}
	if o.Compression != nil {
		list = append(list, communicator.WithCompression(*o.Compression))
	}
	if o.Mean {
		list = append(list, communicator.WithMean())
	}
	if len(shape) > 0 {
		list = append(list, communicator.WithShape(shape...))
	}
	return list
}

func (a *arguments) decode(settings *C.char, into any) error {
	if a.err != nil {
		return a.err
	}
	return bridge.Decode(C.GoString(settings), into)
}

//export go_dense
func go_dense(handle C.braid_handle, name *C.char, initial *C.float, count C.int64_t, settings *C.char, out *C.braid_handle) C.int {
	return on(handle, aTrainer, nil, func(t *trainer) error {
		var s struct {
			Options
			Rule  optim.Rule
			Shape []int
		}
		var a arguments
		values := view[float32](&a, "the initial values", initial, count)
		need(&a, "the new handle", out)
		if err := a.decode(settings, &s); err != nil {
			return err
		}
		d, err := t.Dense(C.GoString(name), values, s.Rule, s.with(s.Shape)...)
		if err == nil {
			give(out, &dense{Dense: d})
		}
		return err
	})
}

//export go_table
func go_table(handle C.braid_handle, name, settings *C.char, out *C.braid_handle) C.int {
	return on(handle, aTrainer, nil, func(t *trainer) error {
		var s struct {
			Options
			sparse.Config
		}
		var a arguments
		need(&a, "the new handle", out)
		if err := a.decode(settings, &s); err != nil {
			return err
		}
		made, err := t.Table(C.GoString(name), s.Config, s.with(nil)...)
		if err == nil {
			give(out, &table{Table: made})
		}
		return err
	})
}

//export go_attach
func go_attach(handle C.braid_handle, name *C.char, data unsafe.Pointer, count C.int64_t, element C.int, settings *C.char) C.int {
	return on(handle, aTrainer, nil, func(t *trainer) error {
		var s struct {
			Options
			Shape []int
		}
		var a arguments
		var values any
		switch element {
		case C.BRAID_FLOAT32:
			values = view[float32](&a, "the values", (*byte)(data), count)
		case C.BRAID_FLOAT64:
			values = view[float64](&a, "the values", (*byte)(data), count)
		default:
			return bridge.Invalid("attached values have type %d; want BRAID_FLOAT32 or BRAID_FLOAT64", element)
		}
		if err := a.decode(settings, &s); err != nil {
			return err
		}
		return t.Attach(C.GoString(name), values, s.with(s.Shape)...)
	})
}

// onRows is on for a function that takes ids and floats.
func onRows[T any](handle C.braid_handle, want string, ids *C.uint64_t, rows C.int64_t, data *C.float, count C.int64_t, call *C.braid_call,
	body func(object T, ids []uint64, values []float32) error,
) C.int {
	return on(handle, want, call, func(object T) error {
		var a arguments
		keys, values := view[uint64](&a, "the ids", ids, rows), view[float32](&a, "the floats", data, count)
		if a.err != nil {
			return a.err
		}
		return body(object, keys, values)
	})
}

//export go_pull
func go_pull(handle C.braid_handle, ids *C.uint64_t, rows C.int64_t, data *C.float, count C.int64_t, call *C.braid_call) C.int {
	return onRows(handle, aVariable, ids, rows, data, count, call, func(v variable, ids []uint64, values []float32) error {
		return quickly(call, &v.pace().pulls, func(ctx context.Context) error { return v.pull(ctx, ids, values) })
	})
}

//export go_push
func go_push(handle C.braid_handle, ids *C.uint64_t, rows C.int64_t, data *C.float, count C.int64_t, call *C.braid_call) C.int {
	return onRows(handle, aVariable, ids, rows, data, count, call, func(v variable, ids []uint64, grad []float32) error {
		return quickly(call, &v.pace().pushes, func(ctx context.Context) error { return v.push(ctx, ids, grad) })
	})
}

//export go_set_rate
func go_set_rate(handle C.braid_handle, rate C.double, call *C.braid_call) C.int {
	return on(handle, aVariable, call, func(v variable) error {
		return slowly(call, func(ctx context.Context) error { return v.SetRate(ctx, float64(rate)) })
	})
}

//export go_push_pull
func go_push_pull(handle C.braid_handle, gradient, out *C.float, count C.int64_t, call *C.braid_call) C.int {
	return on(handle, aDense, call, func(d *dense) error {
		var a arguments
		grad, values := view[float32](&a, "the gradient", gradient, count), view[float32](&a, "the values", out, count)
		if a.err != nil {
			return a.err
		}
		return quickly(call, &d.others, func(ctx context.Context) error { return d.PushPull(ctx, grad, values) })
	})
}

//export go_prefetch
func go_prefetch(handle C.braid_handle, ids *C.uint64_t, rows C.int64_t, call *C.braid_call) C.int {
	return onRows(handle, aTable, ids, rows, nil, 0, call, func(t *table, ids []uint64, _ []float32) error {
		return quickly(call, &t.others, func(ctx context.Context) error { return t.Prefetch(ctx, ids) })
	})
}

//export go_set
func go_set(handle C.braid_handle, ids *C.uint64_t, rows C.int64_t, data *C.float, count C.int64_t, call *C.braid_call) C.int {
	return onRows(handle, aTable, ids, rows, data, count, call, func(t *table, ids []uint64, values []float32) error {
		return slowly(call, func(ctx context.Context) error { return t.Set(ctx, ids, values) })
	})
}

//export go_lookup
func go_lookup(handle C.braid_handle, ids *C.uint64_t, rows C.int64_t, data *C.float, count C.int64_t, marks *C.uint8_t, call *C.braid_call) C.int {
	return onRows(handle, aTable, ids, rows, data, count, call, func(t *table, ids []uint64, values []float32) error {
		var a arguments
		found := view[bool](&a, "found", marks, rows)
		if a.err != nil {
			return a.err
		}
		return quickly(call, &t.pulls, func(ctx context.Context) error { return t.Lookup(ctx, ids, values, found) })
	})
}

//export go_rows
func go_rows(handle C.braid_handle, idsOut, valuesOut *C.braid_bytes, call *C.braid_call) C.int {
	return on(handle, aTable, call, func(t *table) error {
		var a arguments
		need(&a, "the output for ids", idsOut)
		if need(&a, "the output for values", valuesOut); a.err != nil {
			return a.err
		}
		return slowly(call, func(ctx context.Context) error {
			var ids []uint64
			var values []float32
			err := t.Range(ctx, func(id uint64, row []float32) bool {
				ids, values = append(ids, id), append(values, row...)
				return true
			})
			if err == nil {
				lend(idsOut, ids)
				lend(valuesOut, values)
			}
			return err
		})
	})
}
