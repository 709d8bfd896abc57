// Package sparse declares tables: rows of floats keyed by 64-bit ids, made when first pushed,
// and optionally admitted by count and evicted by age and frequency. See docs/tables.md.
package sparse
