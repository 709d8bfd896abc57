// Package coordinator decides which shards hold which partition, and who is in
// which job. It is a pure state machine: events go in, answers come out, and it
// has no I/O, clock or randomness. Package council keeps its copies the same.
package coordinator
