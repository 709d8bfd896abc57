package main

// #include "braid.h"
import "C"

import (
	"context"
	"slices"
	"sync"

	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/internal/bridge"
)

// request is the arguments of braid_collect. Only outputs and rows outlive that.
type request struct {
	arguments
	group     *collective.Group
	operation *C.braid_operation
	name      string
	tensors   []C.braid_tensor
	outputs   []C.braid_bytes
	rows      []int // nil if they are not wanted
	options   []collective.Option
}

var issuers = map[C.int64_t]func(*request) *bridge.Call{
	C.BRAID_INT8: issue[int8], C.BRAID_INT16: issue[int16], C.BRAID_INT32: issue[int32], C.BRAID_INT64: issue[int64],
	C.BRAID_UINT8: issue[uint8], C.BRAID_UINT16: issue[uint16], C.BRAID_UINT32: issue[uint32], C.BRAID_UINT64: issue[uint64],
	C.BRAID_FLOAT16: issue[collective.Float16], C.BRAID_BFLOAT16: issue[collective.BFloat16],
	C.BRAID_FLOAT32: issue[float32], C.BRAID_FLOAT64: issue[float64],
	C.BRAID_COMPLEX64: issue[complex64], C.BRAID_COMPLEX128: issue[complex128],
}

//export go_collect
func go_collect(handle C.braid_handle, operation *C.braid_operation, name *C.char, tensors *C.braid_tensor, count C.int64_t,
	outputs *C.braid_bytes, rows *C.int64_t, call *C.braid_call,
) C.int {
	return on(handle, aGroup, call, func(g *group) error {
		r := &request{group: g.Group, operation: operation, name: C.GoString(name)}
		r.tensors = view[C.braid_tensor](&r.arguments, "the tensors", tensors, count)
		if need(&r.arguments, "the operation", operation); r.err != nil {
			return r.err
		}
		if operation.background != 0 {
			need(&r.arguments, "the call of an operation in the background", call)
		}
		started := r.start(outputs, rows)
		switch {
		case r.err != nil:
			return r.err
		case call == nil:
			return started.Wait(context.Background())
		case operation.background != 0:
			return started.Leave()
		}
		return started.Begin()
	})
}

func (r *request) refuse(format string, args ...any) *bridge.Call {
	if r.err == nil {
		r.err = bridge.Invalid(format, args...)
	}
	return nil
}

// start issues the operation, unless it sets r.err.
func (r *request) start(outputs *C.braid_bytes, rows *C.int64_t) *bridge.Call {
	o, count := r.operation, C.int64_t(len(r.tensors))
	switch o.kind {
	case C.BRAID_BARRIER, C.BRAID_JOIN:
		return r.signal(rows)
	case C.BRAID_REDUCESCATTER, C.BRAID_ALLGATHER, C.BRAID_ALLTOALL, C.BRAID_BROADCAST_BYTES:
		if r.outputs = view[C.braid_bytes](&r.arguments, "the outputs", outputs, count); rows != nil {
			r.rows = view[int](&r.arguments, "the rows", rows, count*C.int64_t(r.group.Size()))
		}
	}
	if count != 1 && (o.kind == C.BRAID_PUSH_PULL || o.kind == C.BRAID_ALLTOALL || o.kind == C.BRAID_BROADCAST_BYTES) {
		return r.refuse("got %d tensors, but push-pull, alltoall and a broadcast of bytes have no grouped form; pass one at a time", count)
	}
	if r.takeOptions(); issuers[o._type] == nil {
		return r.refuse("%d is not a type of element; braid.h lists them", o._type)
	}
	return issuers[o._type](r)
}

func (r *request) signal(rows *C.int64_t) *bridge.Call {
	switch {
	case r.err != nil:
		return nil
	case r.operation.kind == C.BRAID_BARRIER:
		return follow(collective.BarrierAsync(r.group), nil)
	}
	return follow(collective.JoinAsync(r.group), func(last int) {
		if rows != nil {
			*rows = C.int64_t(last)
		}
	})
}

func (r *request) takeOptions() {
	o := r.operation
	r.options = make([]collective.Option, 0, len(r.tensors)+1)
	if o.priority != 0 {
		r.options = append(r.options, collective.WithPriority(int(o.priority)))
	}
	if o.version != 0 {
		r.options = append(r.options, collective.WithVersion(int64(o.version)))
	}
	if o.background == 0 {
		r.options = append(r.options, attended)
	}
	if o.prescale != 0 {
		r.options = append(r.options, collective.WithPrescale(float64(o.prescale)))
	}
	if o.postscale != 0 {
		r.options = append(r.options, collective.WithPostscale(float64(o.postscale)))
	}
	if o.compression != nil {
		codec, err := compress.Parse(C.GoString(o.compression))
		if r.options = append(r.options, collective.WithCompression(codec)); err != nil {
			r.refuse("compression: %w", err)
		}
	}
}

// attended promises a wait at once. It is no part of the Go API, whose options take a type without an exported name.
var attended collective.Option = attend

func attend[Call interface{ Attend() }](c Call) { c.Attend() }

// values views a tensor, and adds its shape to the options.
func values[T any](r *request, tensor C.braid_tensor) []T {
	shape, count := view[int](&r.arguments, "a shape", tensor.shape, tensor.dims), 1.0
	for _, dim := range shape {
		if count *= float64(dim); dim < 0 { // a float cannot wrap around
			r.refuse("the shape %v has a negative dimension", shape)
		}
	}
	if r.operation.kind != C.BRAID_BROADCAST_BYTES {
		r.options = append(r.options, collective.WithShape(shape...))
	}
	return view[T](&r.arguments, "a tensor", (*byte)(tensor.data), C.int64_t(min(count, 1<<62)))
}

func issue[T collective.Number](r *request) *bridge.Call {
	tensors := make([][]T, len(r.tensors))
	for i, tensor := range r.tensors {
		tensors[i] = values[T](r, tensor)
	}
	if r.err != nil {
		return nil
	}
	o, g := r.operation, r.group
	switch op, root := collective.Op(o.op), int(o.root); o.kind {
	case C.BRAID_ALLREDUCE:
		return follow(collective.GroupedAllreduceAsync(g, r.name, tensors, op, r.options...), nil)
	case C.BRAID_PUSH_PULL:
		return follow(collective.PushPullAsync(g, r.name, tensors[0], op, r.options...), nil)
	case C.BRAID_BROADCAST:
		return follow(collective.GroupedBroadcastAsync(g, r.name, tensors, root, r.options...), nil)
	case C.BRAID_REDUCESCATTER:
		return follow(collective.GroupedReducescatterAsync(g, r.name, tensors, op, r.options...), func(shares [][]T) {
			for i, share := range shares {
				lend(&r.outputs[i], share)
			}
		})
	case C.BRAID_ALLGATHER:
		return follow(collective.GroupedAllgatherAsync(g, r.name, tensors, r.options...), func(all []collective.Gathered[T]) { deliver(r, all...) })
	case C.BRAID_ALLTOALL:
		var splits []int
		if o.splits != nil {
			splits = slices.Clone(view[int](&r.arguments, "the splits", o.splits, C.int64_t(g.Size())))
		}
		return follow(collective.AlltoallAsync(g, r.name, tensors[0], splits, r.options...), func(one collective.Gathered[T]) { deliver(r, one) })
	case C.BRAID_BROADCAST_BYTES:
		data, ok := any(tensors[0]).([]byte)
		if !ok {
			return r.refuse("a broadcast of bytes has type %d; want BRAID_UINT8", o._type)
		}
		return follow(collective.BroadcastBytesAsync(g, r.name, data, root, r.options...), func(got []byte) { lend(&r.outputs[0], got) })
	}
	return r.refuse("%d is not a kind of operation; braid.h lists them", o.kind)
}

func deliver[T collective.Number](r *request, all ...collective.Gathered[T]) {
	for i, gathered := range all {
		if lend(&r.outputs[i], gathered.Data); r.rows != nil {
			copy(r.rows[i*len(gathered.Rows):], gathered.Rows)
		}
	}
}

// follow makes a call of a handle. The first wait that succeeds passes the result to deliver, unless that is nil.
func follow[R any](handle *collective.Handle[R], deliver func(R)) *bridge.Call {
	var once sync.Once
	return &bridge.Call{Done: handle.Done, Wait: func(ctx context.Context) error {
		result, err := handle.Wait(ctx)
		if err == nil && deliver != nil {
			once.Do(func() { deliver(result) })
		}
		return err
	}}
}
