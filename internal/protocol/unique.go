package protocol

import (
	"crypto/rand"
	"encoding/binary"
)

// Unique returns a number that no other process draws. math/rand would not do: processes that
// are forked before they load the C library inherit one seed from the kernel, and draw alike.
func Unique() uint64 {
	var bits [8]byte
	_, _ = rand.Read(bits[:]) // never fails
	return binary.LittleEndian.Uint64(bits[:])
}
