// Package kernel owns the loops over float32 slices: sums, products, the inner loops of
// the update rules, conversions to half floats, and the packings of compression.
//
// Each has a portable form and an AVX2 form, chosen at run time; the purego build tag leaves
// the assembly out. Both give the same bits, except for the payload of a NaN, so that copies
// of a variable stay identical across machines. For that, no multiply is fused with an add:
// Go may fuse x*y + z unless the product is written float32(x*y).
//
// Slices of unequal length are a bug in the caller, and panic. Slices may be the same but
// must not otherwise overlap.
package kernel

//go:generate go run -C gen . -out avx2_amd64.s
