// Package gauge owns the work that "braid bench" and the benchmark time. Each kind knows what its results must be.
package gauge
