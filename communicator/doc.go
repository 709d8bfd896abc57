// Package communicator keeps a model in step across training processes.
//
// A trainer declares variables, starts its [Communicator], and then pulls values
// and pushes gradients. Pushes are merged and sent in the background to the shards,
// which apply each exactly once. With no seeds the communicator runs a shard of
// its own, so the same program works alone and in a cluster.
//
// The [Mode] says when updates are exchanged, and leaves the loop as it is: from
// [Sync] rounds at every step to [Geo] and [DiLoCo], which train locally for many.
//
// Everything is safe from many goroutines. No method but Attach keeps a slice after it returns.
package communicator
