package protocol

import (
	"errors"
	"strings"

	"github.com/braid-ml/braid/internal/wire"
)

var kinds = [...]error{
	wire.Failure_KIND_UNSPECIFIED: ErrInternal,
	wire.Failure_KIND_INVALID:     ErrInvalid,
	wire.Failure_KIND_MISMATCH:    ErrMismatch,
	wire.Failure_KIND_REFUSED:     ErrRefused,
	wire.Failure_KIND_SHARD_LOST:  ErrShardLost,
	wire.Failure_KIND_FENCED:      ErrFenced,
	wire.Failure_KIND_UNREACHABLE: ErrUnreachable,
	wire.Failure_KIND_STOPPED:     ErrStopped,
	wire.Failure_KIND_CHECKPOINT:  ErrCheckpoint,
	wire.Failure_KIND_DROPPED:     ErrDropped,
	wire.Failure_KIND_ELSEWHERE:   ErrElsewhere,
	wire.Failure_KIND_GONE:        ErrGone,
	wire.Failure_KIND_CLOSED:      ErrClosed,
}

// Failure puts an error, which may be nil, in the form that crosses a link.
func Failure(err error) *wire.Failure {
	if err == nil {
		return nil
	}
	f := &wire.Failure{Text: strings.ToValidUTF8(err.Error(), "\uFFFD")}
	for kind, sentinel := range kinds {
		if errors.Is(err, sentinel) {
			f.Kind = wire.Failure_Kind(kind)
			break
		}
	}
	return f
}

// Cause undoes Failure, keeping the text and the sentinel.
func Cause(f *wire.Failure) error {
	if f == nil {
		return nil
	}
	kind := ErrInternal
	if uint(f.Kind) < uint(len(kinds)) {
		kind = kinds[f.Kind]
	}
	return Errorf(kind, "%s", f.Text)
}

// Passing reports whether a call that failed so is worth sending again, once the coordinator has had its say.
func Passing(err error) bool {
	return errors.Is(err, ErrElsewhere) || errors.Is(err, ErrGone) || errors.Is(err, ErrClosed)
}
