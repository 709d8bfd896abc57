package checkpoint

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/optim"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// wantTidy checks that the series has so many manifests, and just the data files that they list.
func wantTidy(t *testing.T, root string, manifests int) {
	t.Helper()
	dir := seriesFolder(root, "job")
	paths := must(seriesIn(dir))
	var needed []string
	for _, path := range paths {
		for _, f := range must(readManifest(path)).files() {
			needed = append(needed, filepath.Join(dir, f.Name))
		}
	}
	if slices.Sort(needed); len(paths) != manifests || !slices.Equal(slices.Compact(needed), dataFiles(t, dir)) {
		t.Fatalf("the folder holds %q; want %d manifests, and only their files", list(t, dir), manifests)
	}
}

func TestEveryRetainedCheckpointIsWhole(t *testing.T) {
	t.Parallel()
	// Rows of the largest dim fill several blocks.
	for seed, dim := range []int{1, 3, 1 << 16} {
		root, h, keep := t.TempDir(), sizedHistory(uint64(seed), 2*DenseBlock+3, dim), 3-seed
		var paths []string
		var states []state
		versions := map[int]int{}
		for i := range 16 - 5*seed {
			paths, states = append(paths, must(h.save(t.Context(), root, "origin", keep))), append(states, h.clone())
			versions[must(readManifest(paths[i])).Version]++
			h.mustBeIn(t, states[i], root)
			if oldest := i + 1 - keep; oldest >= 0 && oldest < i {
				h.mustBeIn(t, states[oldest], paths[oldest])
			}
			wantTidy(t, root, min(i+1, keep))
		}
		if versions[1] < 2 || versions[2] < 2 {
			t.Errorf("seed %d: got %d whole checkpoints and %d increments; want several of each", seed, versions[1], versions[2])
		}
	}
}

func TestChainIsBounded(t *testing.T) {
	t.Parallel()
	root, w := t.TempDir(), filled(dense("w", optim.SGD{Rate: 1}, 3), 1)
	for i := range maxEarlier + 2 {
		s := must(LockSeries(root, "job", 1))
		if saved := s.Saved(); i > 0 && saved[0].Extensible() {
			next := s.Begin(t.Context(), "origin", 0, saved[0])
			check(t, next.Variable(w.Variable), next.KeepBlock(), next.Commit())
		} else {
			next := s.Begin(t.Context(), "origin", 0, nil)
			check(t, next.Variable(w.Variable), next.Append(w.blocks[0]), next.Commit())
		}
		s.Close()
		if got := len(must(readManifest(must(Newest(root, "job")))).Earlier); got != i%(maxEarlier+1) {
			t.Fatalf("checkpoint %d rests on %d saves", i, got)
		}
		model{job: "job", variables: []variable{w}}.mustBeIn(t, root)
	}
}

// testdata/v2 is never written again: every later braid must read it.
func TestVersion2Fixture(t *testing.T) {
	h, dir := sizedHistory(0, 5, 2), "testdata/v2/job-job"
	want := state{step: 3, blocks: []float32{4}, rows: map[uint64]float32{3: 2, 7: 7, 23: 10, 24: 9, 33: 6, 37: 1, 38: 8}, blob: 3}
	h.mustBeIn(t, want, "testdata/v2")
	if m := must(readManifest(filepath.Join(dir, "checkpoint-000003.json"))); m.Version != 2 || len(m.Earlier) != 2 {
		t.Errorf("the fixture has version %d and %d earlier saves", m.Version, len(m.Earlier))
	}
}

func TestAnotherRunIsNeverPruned(t *testing.T) {
	t.Parallel()
	root, earlier, fresh := t.TempDir(), newHistory(1), newHistory(2)
	path := must(earlier.save(t.Context(), root, "earlier", 2))
	for range 4 {
		must(fresh.save(t.Context(), root, "fresh", 2))
	}
	earlier.mustBeIn(t, earlier.state, path)
	fresh.mustBeIn(t, fresh.state, root)
	wantTidy(t, root, 3)

	aside := must(SetAside(t.Context(), root, "job"))
	fresh.mustBeIn(t, fresh.state, aside)
	if path, again := must(Newest(root, "job")), must(SetAside(t.Context(), root, "job")); path != "" || again != "" {
		t.Errorf("found %q and %q after setting the series aside", path, again)
	}
}

func TestDamagedNewestNamesAnOlderOne(t *testing.T) {
	t.Parallel()
	own := func(path string) string {
		return filepath.Join(filepath.Dir(path), must(readManifest(path)).Files[0].Name)
	}
	for name, harm := range map[string]func(newest string) string{
		"manifest": func(newest string) string { check(t, os.Truncate(newest, 100)); return newest },
		"missing":  func(newest string) string { file := own(newest); check(t, os.Remove(file)); return file },
		"altered": func(newest string) string {
			put(t, own(newest), make([]byte, len(must(os.ReadFile(own(newest))))))
			return own(newest)
		},
	} {
		root, h := t.TempDir(), newHistory(1)
		older := must(h.save(t.Context(), root, "origin", 2))
		before := h.clone()
		file := harm(must(h.save(t.Context(), root, "origin", 2)))
		wantError(t, openError(t, root), protocol.ErrCheckpoint, file, "to try is "+older)
		h.mustBeIn(t, before, older)
		if name == "altered" {
			continue // only reading finds that
		}
		// The next save rests on nothing broken, and the broken one does not count as retained.
		must(h.save(t.Context(), root, "origin", 2))
		h.mustBeIn(t, h.state, root)
		h.mustBeIn(t, before, older)
		must(h.save(t.Context(), root, "origin", 2))
		wantTidy(t, root, 2)
	}

	// One that needs the same file is no way out.
	root, h := t.TempDir(), newHistory(1)
	shared := own(must(h.save(t.Context(), root, "origin", 2)))
	must(h.save(t.Context(), root, "origin", 2))
	put(t, shared, make([]byte, len(must(os.ReadFile(shared)))))
	if err := openError(t, root); err == nil || !strings.Contains(err.Error(), shared) || strings.Contains(err.Error(), "to try") {
		t.Errorf("got %v", err)
	}
}

func TestSeriesKilledAtAnyMoment(t *testing.T) {
	t.Parallel()
	for i := range 12 {
		root := t.TempDir()
		_, kill := start(t, "series", root)
		time.Sleep(time.Duration(i) * 3100 * time.Microsecond) // moves the kill through some saves; any delay must pass
		kill()
		h := newHistory(1)
		for _, path := range slices.Backward(must(seriesIn(seriesFolder(root, "job")))) {
			for h.step < uint64(numberOf(path)) {
				check(t, h.advance(nil))
			}
			h.mustBeIn(t, h.state, path)
		}
		must(h.save(t.Context(), root, "origin", 2))
		h.mustBeIn(t, h.state, root)
		wantTidy(t, root, 2)
	}
}

func TestFullDiskLeavesTheSeriesWhole(t *testing.T) {
	t.Parallel()
	root, h := t.TempDir(), newHistory(1)
	must(h.save(t.Context(), root, "origin", 1))
	_, kill := start(t, "no-room-in-series", root)
	kill()
	h.mustBeIn(t, h.state, root)
	wantTidy(t, root, 1)
}

func TestReaderKeepsUpWithRetention(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	_, kill := start(t, "series", root)
	defer kill()
	for h := newHistory(1); h.step < 30; {
		r := must(Open(t.Context(), root))
		for h.step < r.Step() {
			check(t, h.advance(nil))
		}
		check(t, h.compare(h.state, r), r.Close())
	}
}

func TestJobsHaveFoldersOfTheirOwn(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	jobs := []string{"ctr", "CTR", "..", ".", "../up", "a/b", "a_b", "é", "nul\x00", strings.Repeat("x", 255), strings.Repeat("x", 254)}
	for _, job := range jobs {
		s := must(LockSeries(root, job, 1))
		if _, err := LockSeries(root, job, 1); !errors.Is(err, ErrBusy) {
			t.Errorf("%q: a second lock got %v", job, err)
		}
		check(t, s.Begin(t.Context(), "origin", 0, nil).Commit())
		s.Close()
		model{job: job}.mustBeIn(t, Of(root, job))
	}
	folders := map[string]bool{}
	for _, name := range list(t, root) {
		folders[strings.ToLower(name)] = true
	}
	if len(folders) != len(jobs) || len(must(Jobs(root))) != len(jobs) || !folders["job-ctr"] {
		t.Errorf("the folders are %q", list(t, root))
	}
	wantError(t, openError(t, root), protocol.ErrCheckpoint, "11 jobs", filepath.Join(root, "job-ctr"))
}

func TestSinglesAndSeriesKeepApart(t *testing.T) {
	t.Parallel()
	root, single, h := t.TempDir(), t.TempDir(), newHistory(1)
	path := must(h.save(t.Context(), root, "origin", 1))
	small(1).mustSave(t, single)
	for _, dir := range []string{root, filepath.Dir(path)} {
		wantError(t, small(2).save(t.Context(), dir), protocol.ErrCheckpoint, dir, "periodic")
	}
	wantError(t, CheckRoot(single), protocol.ErrCheckpoint, manifestName)
	wantError(t, CheckRoot(filepath.Dir(path)), protocol.ErrCheckpoint, "above")
	wantError(t, CheckRoot(path), protocol.ErrCheckpoint, "is a file")
	wantError(t, CheckRoot(filepath.Join(path, "below")), protocol.ErrCheckpoint, "cannot make")
	check(t, CheckRoot(root))

	newer := filepath.Join(filepath.Dir(path), "checkpoint-000002.json")
	put(t, newer, []byte(`{"format": "braid-checkpoint", "version": 7}`))
	_, err := h.save(t.Context(), root, "origin", 1)
	wantError(t, err, protocol.ErrCheckpoint, newer, "newer braid")
	h.mustBeIn(t, h.state, path)
}

// These manifests have good checksums, as those of a faulty writer would.
func TestInconsistentIncrementIsRefused(t *testing.T) {
	for name, edit := range map[string]func(*manifest){
		"as version 1":   func(m *manifest) { m.Version = 1 },
		"no earlier":     func(m *manifest) { m.Earlier = nil },
		"no base":        func(m *manifest) { m.Earlier = m.Earlier[1:] },
		"base twice":     func(m *manifest) { m.Earlier = append(m.Earlier[:1:1], m.Earlier...) },
		"endless":        func(m *manifest) { m.Earlier = append(make([]contents, maxEarlier), m.Earlier...) },
		"file elsewhere": func(m *manifest) { m.Earlier[0].Files[0].Name = "../job-job/" + m.Earlier[0].Files[0].Name },
		"absent block":   func(m *manifest) { m.Variables[0].Amends = &amendment{Blocks: []int{1}} },
		"negative block": func(m *manifest) { m.Variables[0].Amends = &amendment{Blocks: []int{-1}} },
		"no partitions":  func(m *manifest) { m.Variables[1].Amends = &amendment{Replaced: []int{0}} },
		"other blob":     func(m *manifest) { m.Blobs = append(m.Blobs, blobEntry{"b", 1 << 52, true}) },
		"larger shape": func(m *manifest) {
			m.Variables[0] = variableEntry{bytes.Replace(m.Variables[0].Declaration, []byte(`"5"`), []byte(`"1000000000000000"`), 1), 0, new(amendment)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			check(t, os.CopyFS(root, os.DirFS("testdata/v2")))
			path := must(Newest(root, "job"))
			m := must(readManifest(path))
			edit(m)
			put(t, path, must(m.encode()))
			wantError(t, openError(t, root), protocol.ErrCheckpoint, path)
		})
	}
}
