package protocol

import (
	"errors"
	"fmt"

	"github.com/braid-ml/braid/internal/wire"
)

// The sentinels that every error of the library wraps. Packages communicator and collective document them.
var (
	ErrInvalid     = errors.New("invalid argument")
	ErrNotStarted  = errors.New("not started; call Start first")
	ErrStopped     = errors.New("stopped")
	ErrSuspended   = errors.New("suspended; call Resume first")
	ErrReadOnly    = errors.New("the communicator is read-only; unset Config.ReadOnly to train")
	ErrMismatch    = errors.New("declarations differ")
	ErrRefused     = errors.New("push refused")
	ErrUnconfirmed = errors.New("pushes unconfirmed")
	ErrUnreachable = errors.New("cluster unreachable")
	ErrShardLost   = errors.New("shard lost")
	ErrFenced      = errors.New("session fenced")
	ErrDropped     = errors.New("job dropped")
	ErrCheckpoint  = errors.New("bad checkpoint")
	ErrRankLost    = errors.New("rank lost")
	ErrStalled     = errors.New("stalled")
	ErrInternal    = errors.New("internal failure")
)

// These say that a call should be tried again, perhaps at another shard. They never reach a user.
var (
	// ErrElsewhere comes from a shard that is not, or not yet, the one for the call.
	ErrElsewhere = errors.New("not here")
	// ErrGone means that the shard's process has certainly ended.
	ErrGone = errors.New("shard gone")
	// ErrClosed means that its port refuses connections, as after a death or behind a proxy that restarts.
	ErrClosed = errors.New("shard closed")
)

// LostShard says why a shard cannot be reached.
func LostShard(shard *wire.Shard, why string) error {
	return Errorf(ErrShardLost, "shard %s at %s is lost: %s", shard.Name, shard.Addr, why)
}

// Lost adds the way out to the loss of a job. saved says where its last checkpoint is, if anybody knows.
func Lost(cause error, saved string) error {
	which := "a checkpoint"
	if saved != "" {
		which = "the checkpoint " + saved
	}
	return fmt.Errorf(`%w; restore %s with "braid shard --restore", or start again with --fresh (Config.Fresh)`, cause, which)
}

// Errorf formats an error that wraps kind without repeating kind's text.
func Errorf(kind error, format string, args ...any) error {
	return &kindError{kind: kind, error: fmt.Errorf(format, args...)}
}

type kindError struct {
	error
	kind error
}

func (e *kindError) Unwrap() []error { return []error{e.kind, e.error} }
