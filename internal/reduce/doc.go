// Package reduce owns the arithmetic of collectives, on the raw bytes of tensors.
//
// Results are the same bits on every CPU, with or without assembly: sources are combined in the order given,
// no multiply is fused with an add, and arithmetic yields only one NaN.
//
// Bytes are in the machine's order and aligned to their elements. Slices of unequal length are a bug in the
// caller, and panic. A destination may be one of the sources, but must not otherwise overlap them.
package reduce
