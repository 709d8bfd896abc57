// Package race owns what the benchmark's parts share: turns, figures, targets, the report, and the peers' installation.
package race
