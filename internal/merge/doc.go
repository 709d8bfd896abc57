// Package merge is the trainer's side of a push: the buffers in which pushes are
// summed while the previous ones are on their way, and the snapshots that come back.
//
// A batch has two buffers. Pushes go into the open one. Its sender freezes that,
// sends it as one flight, settles the flight in the ledger, and freezes the next.
package merge
