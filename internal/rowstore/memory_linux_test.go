//go:build !race

package rowstore

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/sparse"
)

// alone runs the calling test again in a process of its own, and reports whether this is that process.
func alone(t *testing.T) bool {
	if os.Getenv("BRAID_TEST_ALONE") != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "BRAID_TEST_ALONE=1")
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	must(t, err)
	return false
}

// status returns one of the sizes in /proc/self/status, in bytes.
func status(t *testing.T, field string) (n int64) {
	text, err := os.ReadFile("/proc/self/status")
	must(t, err)
	_, rest, _ := strings.Cut(string(text), field+":")
	_, err = fmt.Sscan(rest, &n)
	must(t, err)
	return n << 10
}

// fill pushes n new ids to each of stores in turn, and returns the time of the slowest push.
func fill(t *testing.T, stores []*Store, n int) (slowest time.Duration) {
	const batch = 5000
	ids, grads := make([]uint64, batch), make([]float32, batch*stores[0].dim)
	for next := 0; next < n; next += batch {
		for i := range ids {
			ids[i] = uint64(next + i)
		}
		start := time.Now()
		must(t, stores[next/batch%len(stores)].Push(ids, nil, grads, 0))
		slowest = max(slowest, time.Since(start))
	}
	return slowest
}

func checkBytesPerRow(t *testing.T, rows int) {
	if !alone(t) {
		return
	}
	stores := make([]*Store, 8)
	for i := range stores {
		stores[i] = open(t, sparse.Config{Dim: 16})
	}
	slowest := fill(t, stores, rows)
	var reported float64
	for _, s := range stores {
		reported += float64(s.Bytes()) / float64(rows)
	}
	peak := float64(status(t, "VmHWM")) / float64(rows)
	t.Logf("%.1f bytes a row at the process's peak, %.1f by Bytes; the slowest push took %v", peak, reported, slowest)
	if peak > 85 || reported < peak-4 || reported > peak+4 {
		t.Error("want at most 85, and Bytes within 4 of it")
	}
}

func TestTenMillionRowsTake85BytesEach(t *testing.T) { checkBytesPerRow(t, 10e6) }

func TestHundredMillionRowsTake85BytesEach(t *testing.T) {
	if os.Getenv("BRAID_FULL") != "1" {
		t.Skip("needs 8 GB of memory; set BRAID_FULL=1")
	}
	checkBytesPerRow(t, 100e6)
}

func TestTheProcessStaysWithinMaxBytes(t *testing.T) {
	if !alone(t) {
		return
	}
	const limit, harness = 64 << 20, 2 << 20
	before := status(t, "VmRSS")
	s := open(t, sparse.Config{Dim: 16, MaxBytes: limit})
	fill(t, []*Store{s}, 2e6)
	if grown := status(t, "VmHWM") - before; grown > limit+harness || s.Bytes() > limit || s.Bytes() < limit*98/100 {
		t.Errorf("the process grew by %d and Bytes is %d, under a limit of %d", grown, s.Bytes(), limit)
	}
	if s.Close(); status(t, "VmRSS")-before > harness {
		t.Errorf("Close left %d bytes", status(t, "VmRSS")-before)
	}
}

func TestAPushThatGetsNoMemoryAppliesNothing(t *testing.T) {
	if !alone(t) {
		return
	}
	s := open(t, sparse.Config{Dim: 4096})
	push(t, s, 0, 0)
	ids, grads := span(0, 1<<14), make([]float32, 4096<<14)
	grads[0] = -1
	limit := uint64(status(t, "VmSize") + 128<<20)
	must(t, unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: limit, Max: limit}))
	if err := s.Push(ids, nil, grads, 0); !errors.Is(err, protocol.ErrRefused) || s.Len() != 1 || pull(s, 0)[0] != 1 {
		t.Fatalf("got %v and %d rows, want ErrRefused and no change", err, s.Len())
	}
	if push(t, s, 0, 0, 1); s.Len() != 2 {
		t.Errorf("after a smaller push there are %d rows, want 2", s.Len())
	}
}
