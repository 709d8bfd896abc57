// Package coordinator decides which shard owns which partition, and who is in
// which job. It is a pure state machine: events go in, effects come out, and it
// has no I/O, clock or randomness.
package coordinator
