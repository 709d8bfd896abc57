package bridge

import (
	"sync"
	"sync/atomic"
)

// cgo.Handle would panic at a stale handle, and keep no error for the caller.
var (
	objects    sync.Map
	lastHandle atomic.Int64
)

// Put returns a new handle for an object.
func Put(object any) int64 {
	handle := lastHandle.Add(1)
	objects.Store(handle, object)
	return handle
}

// Get returns a handle's object. want describes T for an error.
func Get[T any](handle int64, want string) (T, error) {
	object, _ := objects.Load(handle)
	typed, ok := object.(T)
	if !ok {
		return typed, Invalid("handle %d is not %s; it was released, never made, or is of another kind", handle, want)
	}
	return typed, nil
}

// Take frees a handle, and returns its object.
func Take(handle int64) (any, error) {
	object, ok := objects.LoadAndDelete(handle)
	if !ok {
		return nil, Invalid("handle %d was released already, or never made", handle)
	}
	return object, nil
}
