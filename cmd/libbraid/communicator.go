package main

// #include "braid.h"
import "C"

import (
	"context"
	"unsafe"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/bridge"
)

const aTrainer = "a communicator"

type trainer struct {
	*communicator.Communicator
	steps bridge.Pace
}

//export go_communicator
func go_communicator(settings *C.char, out *C.braid_handle) C.int {
	return enter(nil, func() error {
		var config communicator.Config
		if err := configure(settings, &config, out); err != nil {
			return err
		}
		c, err := communicator.New(config)
		if err == nil {
			give(out, &trainer{Communicator: c})
		}
		return err
	})
}

//export go_drop_job
func go_drop_job(settings *C.char, call *C.braid_call) C.int {
	return enter(call, func() error {
		var config communicator.Config
		if err := configure(settings, &config, new(C.braid_handle)); err != nil {
			return err
		}
		return slowly(call, func(ctx context.Context) error { return communicator.DropJob(ctx, config) })
	})
}

//export go_start
func go_start(handle C.braid_handle, call *C.braid_call) C.int {
	return on(handle, aTrainer, call, func(t *trainer) error { return slowly(call, t.Start) })
}

//export go_step
func go_step(handle C.braid_handle, call *C.braid_call) C.int {
	return on(handle, aTrainer, call, func(t *trainer) error { return quickly(call, &t.steps, t.Step) })
}

//export go_flush
func go_flush(handle C.braid_handle, call *C.braid_call) C.int {
	return on(handle, aTrainer, call, func(t *trainer) error { return slowly(call, t.Flush) })
}

//export go_refresh
func go_refresh(handle C.braid_handle, call *C.braid_call) C.int {
	return on(handle, aTrainer, call, func(t *trainer) error { return slowly(call, t.Refresh) })
}

// named runs a method that takes a name or a path.
func named[T any](handle C.braid_handle, want string, name *C.char, call *C.braid_call, method func(T, context.Context, string) error) C.int {
	return on(handle, want, call, func(object T) error {
		name := C.GoString(name)
		return slowly(call, func(ctx context.Context) error { return method(object, ctx, name) })
	})
}

//export go_barrier
func go_barrier(handle C.braid_handle, name *C.char, call *C.braid_call) C.int {
	return named(handle, aTrainer, name, call, (*trainer).Barrier)
}

//export go_save
func go_save(handle C.braid_handle, dir *C.char, call *C.braid_call) C.int {
	return named(handle, aTrainer, dir, call, (*trainer).Save)
}

//export go_restore
func go_restore(handle C.braid_handle, dir *C.char, call *C.braid_call) C.int {
	return named(handle, aTrainer, dir, call, (*trainer).Restore)
}

//export go_publish
func go_publish(handle C.braid_handle, name *C.char, data unsafe.Pointer, size C.int64_t, call *C.braid_call) C.int {
	return named(handle, aTrainer, name, call, func(t *trainer, ctx context.Context, name string) error {
		var a arguments
		blob := view[byte](&a, "the data", (*byte)(data), size)
		if a.err != nil {
			return a.err
		}
		return t.Publish(ctx, name, blob)
	})
}

//export go_await
func go_await(handle C.braid_handle, name *C.char, out *C.braid_bytes, call *C.braid_call) C.int {
	return named(handle, aTrainer, name, call, func(t *trainer, ctx context.Context, name string) error {
		var a arguments
		if need(&a, "the output", out); a.err != nil {
			return a.err
		}
		blob, err := t.Await(ctx, name)
		if err == nil {
			lend(out, blob)
		}
		return err
	})
}

type suspender interface {
	Suspend(context.Context) error
	resume(ctx context.Context, rank, size int) error
}

func (t *trainer) resume(ctx context.Context, _, _ int) error { return t.Resume(ctx) }

//export go_suspend
func go_suspend(handle C.braid_handle, call *C.braid_call) C.int {
	return on(handle, "a communicator or a group", call, func(s suspender) error { return slowly(call, s.Suspend) })
}

//export go_resume
func go_resume(handle C.braid_handle, rank, size C.int64_t, call *C.braid_call) C.int {
	return on(handle, "a communicator or a group", call, func(s suspender) error {
		return slowly(call, func(ctx context.Context) error { return s.resume(ctx, int(rank), int(size)) })
	})
}
