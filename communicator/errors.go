package communicator

import "github.com/braid-ml/braid/internal/protocol"

// Errors wrap one of these, or their context's error, for errors.Is to find.
var (
	// ErrInvalid is a bad setting, declaration or argument.
	ErrInvalid = protocol.ErrInvalid
	// ErrNotStarted is a call before Start.
	ErrNotStarted = protocol.ErrNotStarted
	// ErrStopped is a call during or after Stop.
	ErrStopped = protocol.ErrStopped
	// ErrSuspended is a call between Suspend and Resume.
	ErrSuspended = protocol.ErrSuspended
	// ErrReadOnly is a write through a read-only communicator.
	ErrReadOnly = protocol.ErrReadOnly
	// ErrMismatch is a declaration whose shape or kind of rule differs from the job's.
	ErrMismatch = protocol.ErrMismatch
	// ErrRefused is a push that was not applied in full, such as one with NaN in it.
	ErrRefused = protocol.ErrRefused
	// ErrUnconfirmed reports pushes that may or may not have been applied.
	ErrUnconfirmed = protocol.ErrUnconfirmed
	// ErrUnreachable means that the seeds led to no cluster in time.
	ErrUnreachable = protocol.ErrUnreachable
	// ErrShardLost means that a shard of the job is gone, and its partitions with it.
	ErrShardLost = protocol.ErrShardLost
	// ErrFenced means that the job was restored, or went on without this trainer.
	// The communicator joins it again by itself.
	ErrFenced = protocol.ErrFenced
	// ErrDropped means that the job was dropped, or started afresh by other trainers.
	ErrDropped = protocol.ErrDropped
	// ErrCheckpoint is a checkpoint that is missing, damaged or of a newer format.
	ErrCheckpoint = protocol.ErrCheckpoint
	// ErrInternal is a fault in braid.
	ErrInternal = protocol.ErrInternal
)
