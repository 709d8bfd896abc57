package timeline

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/braid-ml/braid/internal/protocol"
	_ "github.com/braid-ml/braid/internal/seeded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// shown is a span as a viewer has it.
type shown struct {
	process, track, name string
	began, ended         float64
	bytes, row           int
}

func start(t rapid.TB) *Recorder {
	r, err := Start()
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func show(t rapid.TB, parts ...[]byte) (spans []shown) {
	var out bytes.Buffer
	if err := Write(&out, parts); err != nil {
		t.Fatal(err)
	}
	var trace struct {
		TraceEvents []struct {
			Ph, Name string
			Pid, Tid int
			Ts, Dur  float64 //nolint:revive // the format's name
			Args     struct {
				Name  string
				Bytes int
			}
		}
	}
	if err := json.Unmarshal(out.Bytes(), &trace); err != nil {
		t.Fatalf("%v in\n%s", err, &out)
	}
	processes, threads := map[int]string{}, map[int]string{}
	for _, e := range trace.TraceEvents {
		switch {
		case e.Ph == "X":
			spans = append(spans, shown{processes[e.Pid], threads[e.Tid], e.Name, e.Ts, e.Ts + e.Dur, e.Args.Bytes, e.Tid})
		case e.Name == "process_name":
			processes[e.Pid] = e.Args.Name
		case e.Name == "thread_name":
			threads[e.Tid] = e.Args.Name
		}
	}
	return spans
}

var origin = time.Now()

func at(micros int) time.Time { return origin.Add(time.Duration(micros) * time.Microsecond) }

func TestRanksShareOneTrace(t *testing.T) {
	const odd = "a \"b\"\\\n</script>%d é\x00"
	a, b := start(t), start(t)
	a.Span("ops", odd, at(10), at(30), 4096)
	b.Span(odd, "bad \xff", at(1020), at(1000), 0)
	got := show(t, a.Stop(0, "", origin), nil, b.Stop(1, odd, at(1000)))
	want := []shown{{"rank 0", "ops", odd, 10, 30, 4096, 2}, {"rank 1 (" + odd + ")", odd, "bad \ufffd", 20, 20, 0, 3}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestSpansBeforeTheOriginMoveAllRanks(t *testing.T) {
	a, b := start(t), start(t)
	a.Span("ops", "late", at(5), at(6), 0)
	b.Span("ops", "early", at(-20), at(1), 0)
	if got := show(t, a.Stop(0, "", origin), b.Stop(1, "", origin)); got[0].began != 25 || got[1].began != 0 {
		t.Errorf("got %+v, want them to begin at 25 and 0", got)
	}
}

func TestOverlappingSpansTakeAsFewRowsAsKeepThemApart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, n := start(t), rapid.IntRange(0, 40).Draw(t, "n")
		defer r.Stop(0, "", origin)
		var busy [120]int
		for range n {
			began, length := rapid.IntRange(0, 99).Draw(t, "began"), rapid.IntRange(1, 20).Draw(t, "length")
			r.Span("ops", "op", at(began), at(began+length), 0)
			for i := range length {
				busy[began+i]++
			}
		}
		spans, rows := show(t, r.Stop(0, "", origin)), map[int]bool{}
		for i, a := range spans {
			rows[a.row] = true
			for _, b := range spans[:i] {
				if a.track != "ops" || a.row == b.row && a.began < b.ended && b.began < a.ended {
					t.Fatalf("%+v overlaps %+v", a, b)
				}
			}
		}
		if len(spans) != n || len(rows) != slices.Max(busy[:]) {
			t.Fatalf("got %d spans in %d rows, want %d in %d", len(spans), len(rows), n, slices.Max(busy[:]))
		}
	})
}

func TestWhatOverflowsIsCounted(t *testing.T) {
	r, long := start(t), strings.Repeat("x", 1000)
	r.room = 10_000
	var writers sync.WaitGroup
	for i := range 100 {
		writers.Go(func() { Span("ops", fmt.Sprint(long, i), at(i), at(i+1), 0) })
	}
	writers.Wait()
	encoded := r.Stop(0, "", origin)
	spans := show(t, encoded)
	kept, last := len(spans)-1, spans[len(spans)-1]
	if want := fmt.Sprintf("full: %d spans are missing", 100-kept); kept < 5 || len(encoded) > 10_000 || !strings.HasPrefix(last.name, want) {
		t.Errorf("kept %d spans in %d bytes, and the last is %+v; want %q", kept, len(encoded), last, want)
	}
}

func TestProcessWideSpansReachTheRecordersThatRun(t *testing.T) {
	Span("ops", "before", at(0), at(1), 0)
	a, b := start(t), start(t)
	Span("ops", "both", at(1), at(2), 0)
	first := a.Stop(0, "", origin)
	a.Span("ops", "stopped", at(2), at(3), 0)
	if Span("ops", "one", at(3), at(4), 0); !On() {
		t.Error("off while a recorder runs")
	}
	var none *Recorder
	none.Span("ops", "nowhere", at(4), at(5), 0)
	var got []string
	for _, s := range show(t, first, a.Stop(0, "", origin), b.Stop(1, "", origin), none.Stop(2, "", origin)) {
		got = append(got, s.process+" "+s.name)
	}
	if want := []string{"rank 0 both", "rank 1 both", "rank 1 one"}; On() || !slices.Equal(got, want) {
		t.Errorf("got %q and on = %v, want %q and off", got, On(), want)
	}
}

func TestRecordingsThatAreNeverStoppedRunOut(t *testing.T) {
	for range maxRunning {
		defer start(t).Stop(0, "", origin)
	}
	if _, err := Start(); !errors.Is(err, protocol.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestWriteReportsDamageAndAFailedWriter(t *testing.T) {
	r := start(t)
	r.Span("ops", "op", at(0), at(1), 0)
	encoded := r.Stop(0, "", origin)
	for size := 1; size < len(encoded); size++ {
		if err := Write(io.Discard, [][]byte{encoded[:size]}); !errors.Is(err, protocol.ErrInvalid) {
			t.Fatalf("%d of %d bytes: %v", size, len(encoded), err)
		}
	}
	reader, writer := io.Pipe()
	reader.Close()
	if err := Write(writer, [][]byte{encoded}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
