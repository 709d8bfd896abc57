package timeline

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
)

// Write joins what Stop returned on each rank into one trace in Chrome's JSON format, in which a rank is the
// process of that number. It skips empty parts.
func Write(w io.Writer, parts [][]byte) error {
	var ranks []part
	t := trace{out: bufio.NewWriter(w)}
	for i, encoded := range parts {
		if len(encoded) == 0 {
			continue
		}
		p, err := decode(encoded)
		if err != nil {
			return protocol.Errorf(protocol.ErrInvalid, "part %d of the timeline is damaged: %w", i, err)
		}
		ranks = append(ranks, p)
		t.thread = max(t.thread, p.Rank)
		for _, s := range p.Spans {
			t.zero = min(t.zero, p.Started+s.Began)
		}
	}
	fmt.Fprint(t.out, `{"displayTimeUnit":"ms","traceEvents":[`)
	for _, p := range ranks {
		t.process(p)
	}
	fmt.Fprint(t.out, "\n]}\n")
	return t.out.Flush() // it returns the first error of any write
}

type trace struct {
	out       *bufio.Writer
	zero      time.Duration // the origin, or the first span if that is earlier: Perfetto drops negative times
	thread    int           // the last id given to a row; none is a rank's, or it would be shown as the main thread
	separator string
}

func (t *trace) process(p part) {
	name := fmt.Sprint("rank ", p.Rank)
	if p.Label != "" {
		name += " (" + p.Label + ")"
	}
	t.describe("process", p.Rank, 0, name, p.Rank)
	quoted := make([][]byte, len(p.Texts))
	for i, text := range p.Texts {
		quoted[i] = quote(text)
	}
	slices.SortStableFunc(p.Spans, func(a, b span) int {
		return cmp.Or(cmp.Compare(p.Texts[a.Track], p.Texts[b.Track]), cmp.Compare(a.Began, b.Began), cmp.Compare(b.Ended, a.Ended))
	})
	var track rows
	var first int // the id of the track's top row
	for i, s := range p.Spans {
		if i == 0 || s.Track != p.Spans[i-1].Track {
			track, first = rows{}, t.thread+1
		}
		thread := first + track.place(s)
		if thread > t.thread {
			t.thread = thread
			t.describe("thread", p.Rank, thread, p.Texts[s.Track], thread)
		}
		t.event(`"ph":"X","pid":%d,"tid":%d,"cat":%s,"name":%s,"ts":%.3f,"dur":%.3f`,
			p.Rank, thread, quoted[s.Track], quoted[s.Name], micros(p.Started+s.Began-t.zero), micros(s.Ended-s.Began))
		if s.Bytes != 0 {
			fmt.Fprintf(t.out, `,"args":{"bytes":%d}`, s.Bytes)
		}
		fmt.Fprint(t.out, "}")
	}
}

// describe gives a process or a thread its name and its place.
func (t *trace) describe(kind string, process, thread int, name string, place int) {
	t.event(`"ph":"M","pid":%d,"tid":%d,"name":"%s_name","args":{"name":%s}}`, process, thread, kind, quote(name))
	t.event(`"ph":"M","pid":%d,"tid":%d,"name":"%s_sort_index","args":{"sort_index":%d}}`, process, thread, kind, place)
}

// event opens an event, which the caller closes.
func (t *trace) event(format string, args ...any) {
	fmt.Fprint(t.out, t.separator, "\n{")
	fmt.Fprintf(t.out, format, args...)
	t.separator = ","
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // any string can be encoded
	return quoted
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
