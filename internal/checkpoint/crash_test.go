package checkpoint

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
)

// children are the programs that tests run in a process of their own, on a folder.
var children = map[string]func(ctx context.Context, dir string) error{
	"stall":     func(ctx context.Context, dir string) error { return stall(ctx, dir, false) },
	"stall-end": func(ctx context.Context, dir string) error { return stall(ctx, dir, true) },
	"loop": func(ctx context.Context, dir string) error {
		for step := uint64(1); ; step++ {
			if err := small(step).save(ctx, dir); err != nil {
				return err
			}
			fmt.Println(step)
		}
	},
	"series": func(ctx context.Context, dir string) error {
		for h := newHistory(1); ; {
			if _, err := h.save(ctx, dir, "origin", 2); err != nil {
				return err
			}
			fmt.Println(h.step)
		}
	},
	"no-room-in-series": func(ctx context.Context, dir string) error {
		return within(200, func() error { _, err := newHistory(2).save(ctx, dir, "origin", 1); return err })
	},
	"no-room-for-data": func(ctx context.Context, dir string) error { return saveWithin(ctx, dir, 1<<20, large(2)) },
	"no-room-for-manifest": func(ctx context.Context, dir string) error {
		return saveWithin(ctx, dir, 200, model{blobs: []blob{{"b", []byte{1}}}})
	},
}

func TestMain(m *testing.M) {
	if child := children[os.Getenv("CHECKPOINT_CHILD")]; child != nil {
		if err := child(context.Background(), os.Args[1]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// stall stops a save after its first data file, or just before the rename, and waits to be killed.
func stall(ctx context.Context, dir string, atEnd bool) error {
	w := must(Create(ctx, dir, "job", 2))
	defer w.Abort()
	err := large(2).write(w)
	if atEnd {
		err = errors.Join(err, w.writeManifest())
	}
	if err == nil {
		fmt.Println("stalled")
		_, err = io.Copy(io.Discard, os.Stdin)
	}
	return err
}

// saveWithin expects the kernel to fail a write half way, as it does on a full disk.
func saveWithin(ctx context.Context, dir string, bytes uint64, m model) error {
	return within(bytes, func() error { return m.save(ctx, dir) })
}

func within(bytes uint64, save func() error) error {
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: bytes, Max: bytes}); err != nil {
		return err
	}
	err := save()
	if !errors.Is(err, syscall.EFBIG) || !errors.Is(err, protocol.ErrCheckpoint) {
		return fmt.Errorf("got %w, want EFBIG and ErrCheckpoint", err)
	}
	fmt.Println(err)
	return nil
}

// start runs a child until it has printed a line. Calling kill sends SIGKILL and waits.
func start(t *testing.T, child, dir string) (line string, kill func()) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), dir)
	cmd.Env = append(os.Environ(), "CHECKPOINT_CHILD="+child)
	cmd.Stderr = t.Output()
	must(cmd.StdinPipe())
	out := bufio.NewScanner(must(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if !out.Scan() {
		t.Fatalf("%s printed nothing: %v", child, cmd.Wait())
	}
	return out.Text(), func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
}

func TestKilledSaveLeavesThePreviousWhole(t *testing.T) {
	for child, leftovers := range map[string]int{"stall": 1, "stall-end": 3} {
		dir := t.TempDir()
		small(1).mustSave(t, dir)
		_, kill := start(t, child, dir)
		small(1).mustBeIn(t, dir)
		kill()
		small(1).mustBeIn(t, dir)
		if got := dataFiles(t, dir); len(got) != 1+leftovers {
			t.Fatalf("%s: got %q, want %d leftovers", child, got, leftovers)
		}

		// The lock died with the child, and the space is free before the next save needs it.
		w := must(Create(t.Context(), dir, "job", 3))
		if got := dataFiles(t, dir); len(got) != 1 {
			t.Errorf("%s: %q are still there", child, got)
		}
		small(1).mustBeIn(t, dir)
		w.Abort()
	}
}

func TestKillAtAnyMoment(t *testing.T) {
	dir := t.TempDir()
	for i := range 25 {
		_, kill := start(t, "loop", dir)
		time.Sleep(time.Duration(i) * 170 * time.Microsecond) // moves the kill through a save; any delay must pass
		kill()
		r, err := Open(t.Context(), dir)
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(small(r.Step()).compare(r), r.Close()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFailedWriteLeavesThePreviousWhole(t *testing.T) {
	for child, file := range map[string]string{"no-room-for-data": ".safetensors", "no-room-for-manifest": "manifest.tmp"} {
		dir := t.TempDir()
		small(1).mustSave(t, dir)
		before := list(t, dir)
		message, kill := start(t, child, dir)
		kill()
		if !strings.Contains(message, file) {
			t.Errorf("%s: error %q does not name the %s file", child, message, file)
		}
		small(1).mustBeIn(t, dir)
		if got := list(t, dir); !slices.Equal(got, before) {
			t.Errorf("%s: got %q, want %q", child, got, before)
		}
	}
}
