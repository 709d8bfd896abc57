// Package codec owns the arithmetic of compression, and the bytes that it makes: vectors, a table's
// rows, and ascending ids. Error feedback is the caller's: it reads back what it wrote, and keeps
// the difference.
//
// A payload decodes to the same bits on every CPU. Finite values decode to finite ones, with an
// error no longer than the vector itself; dithering's is instead zero on average, and no value is off
// by much over half the largest. If the values hold a NaN or an infinity then so does what they
// decode to, and finite neighbours may be lost with it.
//
// Readers take any bytes, at any alignment. Their errors wrap protocol.ErrInvalid, and leave
// the destination in no particular state.
package codec
