// Package wire holds the messages that nodes exchange, generated from proto/. Tensors are not
// among them: those follow a message as raw little-endian bytes.
package wire
