// Package council keeps the coordinator alive on several shards, with etcd's Raft, and finds it.
//
// Every shard has a Council, which sleeps until it is made a voter. The leader's also watches the
// shards and the callers, and sends the maps. Every node has a Client. Nothing is written to disk: a
// shard that starts again has a new id, so no vote is ever forgotten.
package council
