package communicator

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/braid-ml/braid/internal/timeline"
)

// Timeline is a recording of where the communicators of this process spend their time.
type Timeline struct {
	recorder *timeline.Recorder
	origin   time.Time
}

// StartTimeline starts to record calls, waits and what is sent. It may be called at any time, and records
// about half a million spans; the trace counts any more. For all ranks in one file, use package collective's timeline.
func StartTimeline() (*Timeline, error) {
	recorder, err := timeline.Start()
	if err != nil {
		return nil, wrap("start a timeline", err)
	}
	return &Timeline{recorder, time.Now()}, nil
}

// Stop ends the recording, and writes it as a JSON trace that Perfetto and Chrome open.
// Calls that have not returned yet are left out.
func (t *Timeline) Stop(w io.Writer) error {
	rank, _ := strconv.Atoi(os.Getenv("BRAID_RANK"))
	part := t.recorder.Stop(rank, fmt.Sprint("pid ", os.Getpid()), t.origin)
	if part == nil {
		return invalid("stop the timeline: it is not running; StartTimeline begins another")
	}
	return wrap("write the timeline", timeline.Write(w, [][]byte{part}))
}

// The tracks. Each batch's sender has one too.
const calls, waits = "calls", "waits"

// span is the time since it was made, or zero if no timeline was running then.
type span struct{ began time.Time }

func timed() span {
	if !timeline.On() {
		return span{}
	}
	return span{time.Now()}
}

func (s span) end(track, name string) {
	if !s.began.IsZero() {
		timeline.Span(track, name, s.began, time.Now(), 0)
	}
}

// endFor is end for a call on something with a name.
func (s span) endFor(verb, name string) {
	if !s.began.IsZero() {
		s.end(calls, fmt.Sprintf("%s %q", verb, name))
	}
}

// endOn is end for a call on a variable. It names the batch, on whose track the call's flights are.
func (s span) endOn(verb string, v *variable, stream uint32) {
	if !s.began.IsZero() {
		s.end(calls, fmt.Sprintf("%s %q (%s)", verb, v.name, timeline.Batch(stream)))
	}
}
