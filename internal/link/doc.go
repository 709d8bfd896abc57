// Package link carries calls from a node to a shard, over TCP or shared memory.
//
// A Conn frames calls on one connection, by priority and under credit. A Line
// outlives its connections and sends unanswered calls again, so whatever answers
// a call must make a repeat harmless.
package link
