// Command faults measures what replication costs, and how long trainers pause when a
// shard is lost, with real processes on loopback. It checks every result.
//
//	go run ./bench/faults [-only kill,freeze,throughput] [-check]
package main
