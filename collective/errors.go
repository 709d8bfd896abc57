package collective

import (
	"errors"

	"github.com/braid-ml/braid/internal/meet"
	"github.com/braid-ml/braid/internal/protocol"
)

// Errors wrap one of these, or their context's error, for errors.Is to find.
var (
	// ErrInvalid is a bad setting or argument. The call was not made, and the other ranks still wait for it.
	ErrInvalid = protocol.ErrInvalid
	// ErrNotStarted is a call on a group that did not come from Init.
	ErrNotStarted = protocol.ErrNotStarted
	// ErrStopped is a call after Close.
	ErrStopped = protocol.ErrStopped
	// ErrSuspended is a call between Suspend and Resume, or on a subgroup of a group that has formed anew.
	ErrSuspended = protocol.ErrSuspended
	// ErrExcluded means that this rank is not among those chosen for a group.
	ErrExcluded = meet.ErrExcluded
	// ErrUnreachable means that the ranks did not find each other in time.
	ErrUnreachable = protocol.ErrUnreachable
	// ErrMismatch means that ranks passed different things under one name. Each gets it, and the group stays usable.
	ErrMismatch = protocol.ErrMismatch
	// ErrRankLost means that a rank has died, fallen silent, given up or left.
	ErrRankLost = protocol.ErrRankLost
	// ErrShardLost means that a shard was lost while it was summing for the group.
	ErrShardLost = protocol.ErrShardLost
	// ErrStalled means that some ranks did not call an operation within Config.StallTimeout.
	ErrStalled = protocol.ErrStalled
	// ErrResized comes from State.Commit when a rank wants into an elastic group. Return it to Elastic.
	ErrResized = errors.New("a rank has arrived; return this error to Elastic, which takes it in")
	// ErrInternal is a fault in braid, or a lack of descriptors or of a shard's memory.
	ErrInternal = protocol.ErrInternal
)

var (
	errNoGroup   = protocol.Errorf(ErrNotStarted, "there is no group; call collective.Init first, and check its error")
	errClosed    = protocol.Errorf(ErrStopped, "the group is closed; call collective.Init for a new one")
	errSuspended = protocol.Errorf(ErrSuspended, "the group was suspended; call Resume or Reform, and make its subgroups anew")
)

func invalid(format string, args ...any) error { return protocol.Errorf(ErrInvalid, format, args...) }

func mismatch(format string, args ...any) error { return protocol.Errorf(ErrMismatch, format, args...) }
