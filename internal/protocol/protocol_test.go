package protocol

import (
	"errors"
	"fmt"
	"math"
	"testing"
)

func TestStreamsActOnceAndKeepTheVerdict(t *testing.T) {
	var s Streams
	s.Allow([]uint64{7})
	applied := 0
	for i, step := range []struct {
		session        uint64
		stream         uint32
		sequence       uint64
		verdict, want  error
		wantAppliedNow int
	}{
		{7, 0, 0, nil, ErrInternal, 0},
		{7, 0, 1, nil, nil, 1},
		{7, 0, 1, nil, nil, 1},               // a repeat
		{7, 0, 3, nil, ErrInternal, 1},       // a gap
		{7, 0, 2, ErrRefused, ErrRefused, 2}, // a refusal uses up its number
		{7, 0, 2, nil, ErrRefused, 2},        // and never turns into a success
		{7, 0, 3, nil, nil, 3},
		{7, 1, 1, nil, nil, 4}, // streams are apart
		{8, 0, 1, nil, ErrFenced, 4},
	} {
		s.Allow([]uint64{7, 9}) // a new map keeps the verdicts
		err := s.Once(step.session, step.stream, step.sequence, func() error { applied++; return step.verdict })
		if !errors.Is(err, step.want) || applied != step.wantAppliedNow {
			t.Fatalf("step %d: got %v after %d applications, want %+v", i, err, applied, step)
		}
	}
	s.Allow(nil)
	if err := s.Once(7, 0, 1, func() error { return nil }); !errors.Is(err, ErrFenced) {
		t.Fatalf("an expired session got %v", err)
	}
}

func TestFailuresKeepTextAndSentinel(t *testing.T) {
	for _, kind := range kinds {
		got := Cause(Failure(fmt.Errorf("100%%s \xff: %w", kind)))
		if !errors.Is(got, kind) || got.Error() != "100%s \uFFFD: "+kind.Error() {
			t.Errorf("%v came back as %v", kind, got)
		}
	}
}

func TestShapesOutOfBoundsHaveNoValues(t *testing.T) {
	for _, shape := range [][]int64{{0}, {2, -1}, {1 << 32, 1 << 32}, {math.MaxInt64}} {
		if n := Values(shape); n != 0 {
			t.Errorf("shape %v has %d values", shape, n)
		}
	}
}
