// Package mesh runs collectives among ranks that each have a pipe to every other.
//
// A rank that calls an operation sends an intent to all who take part: its name, its terms, and
// its data if that is small. Every rank thus sees the same intents, and decides alike whether
// they match. Only then does other data move, in segments and by priority, so an operation that
// some rank has yet to call takes none of the link.
//
// One lock guards a mesh, and no pipe ever waits. Whoever waits for an operation moves the bytes
// itself, which saves waking a thread. A background goroutine does so the rest of the time.
//
// To follow an operation, read request.go, match.go, and then its plan: allreduce.go,
// scatter.go, adasum.go or copy.go.
package mesh
