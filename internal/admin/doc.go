// Package admin owns what an operator does to a running cluster from outside it: saving
// a job, dropping one, and draining a shard. Each refuses what would lose data unasked.
package admin
