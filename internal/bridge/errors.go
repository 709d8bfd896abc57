package bridge

import (
	"context"
	"errors"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/internal/protocol"
)

// Pending is the error of a call that is still under way.
type Pending struct {
	Call int64
	// Why may say whom it waits for.
	Why error
}

func (p Pending) Error() string {
	if p.Why == nil {
		return "the call is still under way"
	}
	return p.Why.Error()
}

func isPending(err error) bool {
	_, pending := errors.AsType[Pending](err)
	return pending
}

var errForked = errors.New("forked") // only C gives its code

// kinds has the errors in the order of their codes in braid.h, from -1 down. Any other has the next.
var kinds = []error{
	protocol.ErrInvalid, protocol.ErrNotStarted, protocol.ErrStopped, protocol.ErrSuspended, protocol.ErrReadOnly,
	protocol.ErrMismatch, protocol.ErrRefused, protocol.ErrUnconfirmed, protocol.ErrUnreachable, protocol.ErrShardLost,
	protocol.ErrFenced, protocol.ErrDropped, protocol.ErrCheckpoint, protocol.ErrRankLost, protocol.ErrStalled,
	collective.ErrExcluded, collective.ErrResized, context.Canceled, errForked, protocol.ErrInternal,
}

// Code returns an error's status in braid.h.
func Code(err error) int {
	if err == nil {
		return 0
	}
	if isPending(err) {
		return 1
	}
	if errors.Is(err, protocol.ErrUnconfirmed) && (errors.Is(err, protocol.ErrStopped) || errors.Is(err, protocol.ErrSuspended)) {
		err = protocol.ErrUnconfirmed // which is the news to whoever cut a stop short
	}
	if i := slices.IndexFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }); i >= 0 {
		return -1 - i
	}
	return -1 - len(kinds)
}

// goWords finds those of an error that mean something only in Go. Users' names are quoted, and stay as they are.
var goWords = regexp.MustCompile(`"(\\.|[^"\\])*"|\b(Shard)?Config\.[A-Z]\w*|context canceled|\bcall (Start|Resume|Join|Init|StartTimeline|StopTimeline)\b`)

// Message returns an error's text, in the names that C and Python have for things.
func Message(err error) string {
	return goWords.ReplaceAllStringFunc(err.Error(), func(words string) string {
		switch {
		case words[0] == '"':
			return words
		case words == "context canceled":
			return "the wait was given up"
		case strings.HasPrefix(words, "call "):
			return "call " + snake(words[len("call "):])
		}
		return snake(words[strings.IndexByte(words, '.')+1:]) + "="
	})
}

var hump = regexp.MustCompile(`([a-z])([A-Z])`)

func snake(name string) string { return strings.ToLower(hump.ReplaceAllString(name, "${1}_$2")) }

// Invalid formats an error that wraps ErrInvalid.
func Invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.ErrInvalid, format, args...)
}

// Guard turns a panic in f into an error.
func Guard(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = protocol.Errorf(protocol.ErrInternal, "braid panicked, which is a fault to report: %v\n%s", cause, debug.Stack())
		}
	}()
	return f()
}
