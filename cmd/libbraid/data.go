package main

// #include "braid.h"
import "C"

import (
	"context"

	"github.com/braid-ml/braid/communicator"
)

const someData = "data from braid_data"

//export go_data
func go_data(handle C.braid_handle, name *C.char, chunks C.int64_t, out *C.braid_handle) C.int {
	return on(handle, aTrainer, nil, func(t *trainer) error {
		var a arguments
		if need(&a, "the new handle", out); a.err != nil {
			return a.err
		}
		data, err := t.Data(C.GoString(name), int(chunks))
		if err == nil {
			give(out, data)
		}
		return err
	})
}

//export go_lease
func go_lease(handle C.braid_handle, wait C.int, out *C.int64_t, call *C.braid_call) C.int {
	return on(handle, someData, call, func(d *communicator.Data) error {
		var a arguments
		if need(&a, "the chunk", out); a.err != nil {
			return a.err
		}
		lease := d.TryLease
		if *out = -1; wait != 0 {
			lease = d.Lease
		}
		return slowly(call, func(ctx context.Context) error {
			chunk, ok, err := lease(ctx)
			if ok {
				*out = C.int64_t(chunk)
			}
			return err
		})
	})
}

//export go_end_lease
func go_end_lease(handle C.braid_handle, chunk C.int64_t, finished C.int, call *C.braid_call) C.int {
	return on(handle, someData, call, func(d *communicator.Data) error {
		end := d.Release
		if finished != 0 {
			end = d.Done
		}
		return slowly(call, func(ctx context.Context) error { return end(ctx, int(chunk)) })
	})
}
