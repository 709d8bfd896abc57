// Package status owns what processes tell of themselves, and what an onlooker makes of that.
//
// Each process has a Reporter, which samples its counters into a bounded history and sends nothing
// unasked. An Observer asks the coordinator and every node that gossip shows, joins their answers
// into a Status (assemble.go), and says what is wrong (findings.go).
package status
