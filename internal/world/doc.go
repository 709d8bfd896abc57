// Package world is all that the protocol's state machines know of networks, clocks and
// goroutines. Package actors gives them the real ones, and the simulator its own.
package world
