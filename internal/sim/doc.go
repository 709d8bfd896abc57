// Package sim runs braid's real hosts, councils, replicas, partitions and routers on one goroutine and
// a virtual clock, under faults drawn from a seed. Links, gossip and trainers are modelled.
// The same seed gives the same run, so a failure can be replayed with its log:
//
//	go test ./internal/sim -run Seeds -seed 42 -v
package sim
