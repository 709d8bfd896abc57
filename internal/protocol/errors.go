package protocol

import (
	"errors"
	"fmt"
)

// The sentinels that every error of the library wraps. Package communicator documents them.
var (
	ErrInvalid     = errors.New("invalid argument")
	ErrNotStarted  = errors.New("not started; call Start first")
	ErrStopped     = errors.New("stopped")
	ErrReadOnly    = errors.New("the communicator is read-only; unset Config.ReadOnly to train")
	ErrMismatch    = errors.New("declarations differ")
	ErrRefused     = errors.New("push refused")
	ErrUnconfirmed = errors.New("pushes unconfirmed")
	ErrUnreachable = errors.New("cluster unreachable")
	ErrShardLost   = errors.New("shard lost")
	ErrFenced      = errors.New("session fenced")
	ErrDropped     = errors.New("job dropped")
	ErrCheckpoint  = errors.New("bad checkpoint")
	ErrInternal    = errors.New("internal failure")
)

// Errorf formats an error that wraps kind without repeating kind's text.
func Errorf(kind error, format string, args ...any) error {
	return &kindError{kind: kind, error: fmt.Errorf(format, args...)}
}

type kindError struct {
	error
	kind error
}

func (e *kindError) Unwrap() []error { return []error{e.kind, e.error} }
