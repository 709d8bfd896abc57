// Package actors runs braid's nodes on Proto.Actor. Programs use it to host a
// parameter shard, with [StartShard]; trainers use package communicator.
//
// The actors are thin: they move messages between plain types that hold the decisions.
// docs/architecture.md says what each owns, and what follows if it panics.
package actors
