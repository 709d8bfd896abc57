// Package compress declares the codecs by which values travel in fewer bytes.
//
// A nil [Codec] means exact float32. What a codec leaves out of a push is kept and added to the
// next (error feedback), so it is delayed and not lost. A declaration is checked when a
// communicator or a variable is declared with it. See docs/compression.md.
package compress
