// Package wire holds the protobuf messages that nodes exchange. Tensors are not
// among them: those follow a message as raw little-endian bytes.
package wire
