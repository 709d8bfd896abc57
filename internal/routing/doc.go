// Package routing leads a trainer's calls to the primaries of their partitions, and
// after them when they move. A call may so be sent twice; its stream makes it act once.
package routing
