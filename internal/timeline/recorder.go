package timeline

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"strings"
	"sync"
	"time"
)

const (
	// maxBytes holds half a million spans. Viewers give up on the traces of a few such ranks.
	maxBytes  = 16 << 20
	spanBytes = 32
	textBytes = 64 // what a name costs beyond its own bytes
)

// Recorder keeps one recording. Its methods may be called from any goroutine, and do nothing on nil.
type Recorder struct {
	started time.Time

	mu      sync.Mutex
	stopped bool
	room    int // bytes
	texts   []string
	numbers map[string]int32 // of texts
	spans   []span
	lost    int  // spans for which there was no room
	gap     span // the time that they cover
}

type span struct {
	Track, Name  int32         // numbers of texts
	Began, Ended time.Duration // since the recorder started
	Bytes        int64
}

// part is what one rank recorded.
type part struct {
	Rank    int
	Label   string
	Started time.Duration // since the origin
	Texts   []string
	Spans   []span
}

// Span records that name took from began to ended on a track, and moved so many bytes, or none.
// Once the recorder is full it only counts spans, and the trace says how many are missing.
func (r *Recorder) Span(track, name string, began, ended time.Time, bytes int) {
	if r == nil {
		return
	}
	s := span{Began: began.Sub(r.started), Bytes: int64(bytes)}
	s.Ended = max(s.Began, ended.Sub(r.started))
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.stopped:
	case r.room >= spanBytes+2*textBytes+len(track)+len(name):
		r.add(track, name, s)
	default:
		if r.lost++; r.lost == 1 {
			r.gap = span{Began: s.Began, Ended: s.Ended}
		}
		r.gap.Began, r.gap.Ended = min(r.gap.Began, s.Began), max(r.gap.Ended, s.Ended)
	}
}

func (r *Recorder) add(track, name string, s span) {
	s.Track, s.Name = r.number(track), r.number(name)
	r.spans = append(r.spans, s)
	r.room -= spanBytes
}

func (r *Recorder) number(text string) int32 {
	n, ok := r.numbers[text]
	if !ok {
		text = strings.Clone(text) // it may be cut from something large
		n = int32(len(r.texts))
		r.texts, r.numbers[text] = append(r.texts, text), n
		r.room -= textBytes + len(text)
	}
	return n
}

// Stop ends the recording and returns it for Write, with times counted from origin: a moment that all ranks
// share, such as the end of a barrier. The trace calls the process "rank N (label)". A second Stop returns nil.
func (r *Recorder) Stop(rank int, label string, origin time.Time) []byte {
	if r == nil {
		return nil
	}
	remove(r)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return nil
	}
	if r.lost > 0 {
		r.add("timeline", fmt.Sprintf("full: %d spans are missing; record a shorter stretch", r.lost), r.gap)
	}
	var encoded bytes.Buffer
	// This cannot fail: the type is fixed, and so is the writer.
	_ = gob.NewEncoder(&encoded).Encode(part{rank, label, r.started.Sub(origin), r.texts, r.spans})
	r.stopped, r.texts, r.numbers, r.spans = true, nil, nil, nil
	return encoded.Bytes()
}

func decode(encoded []byte) (part, error) {
	var p part
	if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&p); err != nil {
		return p, err
	}
	for _, s := range p.Spans {
		if min(s.Track, s.Name) < 0 || int(max(s.Track, s.Name)) >= len(p.Texts) {
			return p, fmt.Errorf("a span of rank %d has no name", p.Rank)
		}
	}
	return p, nil
}
