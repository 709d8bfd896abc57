//go:build !linux

package link

// Flight is a guess on this system.
func (r *rawSocket) Flight() int { return 2 << 20 }

func unpace(uintptr) {}
