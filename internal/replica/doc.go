// Package replica keeps the copies of a partition the same.
//
// The primary applies a call, passes it on in a feed to each other copy, and holds the answer until
// every copy that could be promoted has repeated it. Reads wait likewise, for an entry that changes
// nothing. A copy takes entries only from the epoch in its map, so a primary that has been deposed
// can answer nothing, and no clock is trusted.
package replica
