// Package lease keeps the book of a job's data: which chunks are done, free, or held by which session.
// It is part of the coordinator's state machine, and has no I/O, clock or randomness.
package lease
