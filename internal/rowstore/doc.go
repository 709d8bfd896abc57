// Package rowstore owns the rows of one partition of one table.
//
// A row is its id, its usage (only where rows can be evicted), its values and its rule's
// state, side by side in an arena outside the Go heap. Rows never move, so a row's number is
// both its entry in the index and the cursor of a scan.
//
// What a store holds depends only on the calls made to it: not on a clock, the CPU or the
// index's hash. Two stores given the same calls stay identical.
package rowstore
