// Package actors runs braid's nodes on Proto.Actor. Programs use it to host a
// parameter shard, with [StartShard]; trainers use package communicator.
//
// The actors are thin: they move messages between plain types that hold the decisions.
//
//	Actor        Owns                                If it panics
//	node         its children, the order of stopping every waiter fails with the cause
//	membership   gossip events, joining again        it restarts
//	peer         the link to one shard               it restarts, and calls are sent again
//	sender       one batch's payloads and numbers    it stops; its pushes count as unconfirmed
//	host         a shard's partitions                the node fails
//	partition    values, optimizer state, verdicts   it fails every later call, and so the job
//	coordinator  the map and the roster              the node fails, having the only copy
package actors
