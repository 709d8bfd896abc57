package main

// #include "entry.h"
import "C"

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"unsafe"

	"github.com/braid-ml/braid/internal/bridge"
)

func main() {}

// enter runs the body of a function, and returns its status.
func enter(call *C.braid_call, body func() error) C.int {
	err := bridge.Guard(body)
	if err == nil {
		return C.BRAID_OK
	}
	if pending, ok := errors.AsType[bridge.Pending](err); ok {
		if call != nil {
			*call = C.braid_call(pending.Call)
		}
		if pending.Why == nil {
			return C.BRAID_PENDING
		}
	}
	C.braid_keep_error(C.CString(bridge.Message(err)))
	return C.int(bridge.Code(err))
}

// on is enter for a function that takes a handle. want describes T for an error.
func on[T any](handle C.braid_handle, want string, call *C.braid_call, body func(T) error) C.int {
	return enter(call, func() error {
		object, err := bridge.Get[T](int64(handle), want)
		if err != nil {
			return err
		}
		return body(object)
	})
}

// slowly runs work that may wait, in the way that the caller has asked for.
func slowly(call *C.braid_call, work func(context.Context) error) error {
	if call == nil {
		return work(context.Background())
	}
	return bridge.Go(work).Begin()
}

// quickly is slowly for the calls of a training loop, which must suit Pace.Run.
func quickly(call *C.braid_call, pace *bridge.Pace, work func(context.Context) error) error {
	if call == nil {
		return work(context.Background())
	}
	return pace.Run(work)
}

// arguments views a caller's memory, and keeps the first thing that is wrong with it.
type arguments struct{ err error }

func view[T, P any](a *arguments, what string, data *P, count C.int64_t) []T {
	const most = 1 << 44
	if count < 0 || count > most || data == nil && count > 0 {
		if a.err == nil {
			a.err = bridge.Invalid("%s: got %d values at %p; want a pointer, and a count that is not negative", what, count, data)
		}
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(data)), count)
}

// need refuses NULL for a pointer to one value.
func need[P any](a *arguments, what string, pointer *P) {
	if pointer == nil && a.err == nil {
		a.err = bridge.Invalid("%s is NULL; pass its address", what)
	}
}

func give(out *C.braid_handle, object any) { *out = C.braid_handle(bridge.Put(object)) }

// lend hands values to the caller without a copy.
func lend[T any](out *C.braid_bytes, values []T) {
	*out = C.braid_bytes{}
	pinner := new(runtime.Pinner)
	if give(&out.owner, pinner); len(values) > 0 {
		pinner.Pin(&values[0])
		out.data, out.size = unsafe.Pointer(&values[0]), C.int64_t(len(values))*C.int64_t(unsafe.Sizeof(values[0]))
	}
}

// configure reads the settings of a new node. Go copied the environment when it was loaded, so this copies it again.
func configure(settings *C.char, into any, out *C.braid_handle) error {
	if out == nil {
		return bridge.Invalid("the new handle has nowhere to go; pass its address")
	}
	now := map[string]string{}
	for entry := C.braid_environ(); entry != nil && *entry != nil; entry = (**C.char)(unsafe.Add(unsafe.Pointer(entry), unsafe.Sizeof(*entry))) {
		name, value, _ := strings.Cut(C.GoString(*entry), "=")
		now[name] = value
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if _, ok := now[name]; !ok {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range now {
		if os.Getenv(name) != value {
			_ = os.Setenv(name, value) // which fails only for an empty name
		}
	}
	return bridge.Decode(C.GoString(settings), into)
}

//export go_wait
func go_wait(call C.braid_call, seconds C.double) C.int {
	return enter(nil, func() error {
		err := bridge.Wait(int64(call), bridge.Seconds(float64(seconds)))
		if _, ok := errors.AsType[bridge.Pending](err); ok {
			return bridge.Pending{}
		}
		return err
	})
}

//export go_cancel
func go_cancel(call C.braid_call) C.int {
	return enter(nil, func() error { return bridge.Cancel(int64(call)) })
}

type stopper interface{ Stop(context.Context) error }

//export go_stop
func go_stop(handle C.braid_handle, call *C.braid_call) C.int {
	return on(handle, "a communicator, a shard, a seed or a group", call, func(s stopper) error { return slowly(call, s.Stop) })
}

//export go_release
func go_release(handle C.braid_handle) C.int {
	return enter(nil, func() error {
		object, err := bridge.Take(int64(handle))
		switch object := object.(type) {
		case *runtime.Pinner:
			object.Unpin()
		case stopper:
			bridge.Go(object.Stop)
		}
		return err
	})
}

// closing waits for a Close, which takes no context.
func closing(ctx context.Context, closeIt func() error) error {
	return bridge.Go(func(context.Context) error { return closeIt() }).Wait(ctx)
}
