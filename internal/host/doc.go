// Package host is a shard without its network: it founds or joins a cluster, follows
// the coordinator's maps, and leads each call to the council or to a copy of a partition.
package host
