package cli_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

var (
	waitingModes = []string{"bounded", "half-async", "sync", "diloco"}
	allModes     = append([]string{"async", "geo"}, waitingModes...)
)

const clickExamples = 3000

// clicks writes examples with five of 100 features, whose label says whether most are even.
func clicks(t *testing.T, seed uint64) (path string) {
	rng := rand.New(rand.NewPCG(seed, 0))
	var text strings.Builder
	for range clickExamples {
		features, even := "", 0
		for field := range 5 {
			id := 1 + 20*field + rng.IntN(20)
			features, even = features+fmt.Sprintf(" %d:1", id), even+1-id%2
		}
		fmt.Fprintf(&text, "%d%s\n", even/3, features)
	}
	path = filepath.Join(t.TempDir(), "clicks.svm")
	if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// learners train a model on two trainers, and check that it learned from all its data.
var learners = map[string]func(t *testing.T, flags string) result{
	"word2vec": func(t *testing.T, flags string) result {
		t.Helper()
		train, out := word2vec(t)
		r := finished(train(strings.Fields("--trainers 2 --epochs 4 --dim 64 "+flags)...), 4*corpusWords)
		checkLearned(t, out)
		return r
	},
	"ctr": func(t *testing.T, flags string) result {
		t.Helper()
		args := []string{"train", "ctr", clicks(t, 1), "--test", clicks(t, 2), "--out", t.TempDir()}
		r := finished(braid(t, append(args, strings.Fields("--json --trainers 2 --model fm --dim 32 "+flags)...)...), 3*clickExamples)
		if r.AUC < 0.95 {
			t.Errorf("%s: the AUC is %.3f, want at least 0.95", flags, r.AUC)
		}
		return r
	},
}

// finished waits for part 0 to succeed, with so many examples from all parts.
func finished(p *process, examples int64) result {
	p.t.Helper()
	p.exits(0)
	r := p.result()
	p.t.Logf("%+v", r)
	if r.Examples != examples || r.Interrupted || r.MissingParts != nil || r.Done != r.Chunks || r.Repeated > 0 || r.BytesSent == 0 || r.BytesReceived == 0 || r.Staleness.Mean > r.Staleness.Max {
		p.t.Errorf("got %+v, want a whole run of %d examples, with traffic", r, examples)
	}
	return r
}

func TestEveryModeLearns(t *testing.T) {
	t.Parallel()
	for name, learn := range learners {
		for _, mode := range append([]string{"geo --combine paddle", "geo --combine blend"}, allModes...) {
			t.Run(name+"/"+mode, func(t *testing.T) { learn(t, "--mode "+mode) })
		}
	}
}

func TestCodecsAndGeoLowerTheTraffic(t *testing.T) {
	t.Parallel()
	for name, learn := range learners {
		t.Run(name, func(t *testing.T) {
			// In rounds no pushes are merged, so the traffic does not depend on timing.
			exact := learn(t, "--mode sync --compress none")
			for _, c := range []struct {
				flags          string
				sent, received float64 // the most, as a share of the exact run's
			}{
				{"--mode sync --compress fp16 --compress-pulls bf16", 0.8, 0.8},
				{"--mode sync --compress bf16 --compress-pulls int8", 0.8, 0.7},
				{"--mode sync --compress int8 --compress-pulls fp16", 0.7, 0.8},
				{"--mode sync --compress one-bit", 0.6, 1.1},
				{"--mode sync --compress top-k:0.25+int8", 0.6, 1.1},
				{"--mode sync --compress random-k:0.25", 0.9, 1.1},
				{"--mode sync --compress dithering:3", 0.7, 1.1},
				{"--mode geo --geo-steps 20 --compress none", 0.4, 0.4},
			} {
				t.Run(c.flags, func(t *testing.T) {
					r := learn(t, c.flags)
					sent, received := float64(r.BytesSent)/float64(exact.BytesSent), float64(r.BytesReceived)/float64(exact.BytesReceived)
					t.Logf("sent %.2f and received %.2f of the exact run's bytes", sent, received)
					if sent > c.sent || received > c.received {
						t.Errorf("want at most %v and %v", c.sent, c.received)
					}
				})
			}
		})
	}
}

func TestJoinedPartsShareTheDataInWaitingModes(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	for _, mode := range waitingModes {
		t.Run(mode, func(t *testing.T) {
			train, out := word2vec(t)
			flags := []string{"--join", addr, "--job", mode, "--mode", mode, "--epochs", "8"}
			first, second := train(append(flags, "--part", "0/2")...), train(append(flags, "--part", "1/2")...)
			second.exits(0)
			total, own := finished(first, 8*corpusWords), second.result()
			// Rounds of all make the trainers equally fast.
			if share := float64(own.Examples) / float64(total.Examples); mode == "sync" && (share < 0.4 || share > 0.6) {
				t.Errorf("part 1 trained on %.2f of the data, want about half", share)
			}
			if total.BytesSent <= own.BytesSent || total.BytesReceived <= own.BytesReceived {
				t.Errorf("part 0 reports %+v, which does not include part 1's %+v", total, own)
			}
			checkLearned(t, out)
		})
	}
}

func TestPartsWithoutDataHoldNobodyUp(t *testing.T) {
	t.Parallel()
	data := filepath.Join(t.TempDir(), "two.svm")
	if err := os.WriteFile(data, []byte("+1 1:1\n-1 2:1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, mode := range allModes[1:] {
		t.Run(mode, func(t *testing.T) {
			p := braid(t, "train", "ctr", data, "--test", data, "--out", t.TempDir(), "--json", "--trainers", "3", "--epochs", "20", "--mode", mode)
			if r := finished(p, 40); r.AUC != 1 {
				t.Errorf("the AUC is %v, want 1", r.AUC)
			}
		})
	}
}

func TestInterruptSavesInEveryMode(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes[1:] {
		t.Run(mode, func(t *testing.T) {
			p, out := launchStepped(t, "--mode", mode)
			signal(t, -p.cmd.Process.Pid, syscall.SIGINT)
			p.exits(0)
			if r := p.result(); !r.Interrupted || r.Examples == 0 || r.MissingParts != nil {
				t.Errorf("got %+v, want an interrupted run with all its parts", r)
			}
			checkSaved(t, out, true)
		})
	}
}

func TestRoundsGoOnWithoutAnInterruptedPart(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	train, out := word2vec(t)
	flags := []string{"--join", addr, "--mode", "sync"}
	first := train(append(flags, "--part", "0/2", "--epochs", forever)...)
	second := train(append(flags, "--part", "1/2", "--epochs", forever)...)
	for _, p := range []*process{first, second} {
		p.await("^training: ")
	}
	signal(t, second.cmd.Process.Pid, syscall.SIGINT)
	second.exits(0)
	leaveOnceTraining(train(append(flags, "--part", "1/2")...)) // its rounds close only if part 0 still trains
	signal(t, first.cmd.Process.Pid, syscall.SIGINT)
	first.exits(0)
	if r := first.result(); r.MissingParts != nil {
		t.Errorf("parts %v are missing", r.MissingParts)
	}
	checkSaved(t, out, true)
}

func TestInterruptWhileWaitingForPartsSavesNothing(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	var parts []*process
	train, out := word2vec(t)
	for _, mode := range allModes[1:] {
		parts = append(parts, train("--join", addr, "--job", mode, "--mode", mode, "--part", "0/2"))
	}
	for _, p := range parts {
		p.await("waiting.* trainers .* to join")
		signal(t, p.cmd.Process.Pid, syscall.SIGINT)
	}
	for _, p := range parts {
		p.exits(130)
		p.await("nothing was saved")
	}
	checkSaved(t, out, false)
}

func TestPartsWithOtherModesAreRefused(t *testing.T) {
	t.Parallel()
	_, addr := startShard(t)
	t.Run("part 0 comes first", func(t *testing.T) {
		train, _ := word2vec(t)
		first := train("--join", addr, "--job", "a", "--part", "0/2", "--mode", "sync")
		first.await("^joined")
		train("--join", addr, "--job", "a", "--part", "1/2").fails("part 1 .* --mode async, but part 0 has --mode sync; give all")
		first.exits(0)
		first.await("part 1/2 failed: .*--mode async")
	})
	t.Run("part 0 comes last", func(t *testing.T) {
		train, out := word2vec(t)
		second := train("--join", addr, "--job", "b", "--part", "1/2", "--mode", "geo")
		second.await("^joined")
		train("--join", addr, "--job", "b", "--part", "0/2", "--mode", "geo", "--combine", "sum").fails("--mode geo --combine sum, but part 1 has --mode geo;")
		second.fails("part 0.*has stopped.*--combine sum")
		checkSaved(t, out, false)
	})
	t.Run("the part is started again", func(t *testing.T) {
		train, _ := word2vec(t)
		flags := []string{"--join", addr, "--job", "c", "--mode", "bounded"}
		first := train(append(flags, "--part", "0/3")...)
		first.await("^joined")
		train(append(flags, "--part", "1/3", "--staleness", "1")...).fails("--staleness 1")
		// Neither a default that is spelled out nor a codec is a disagreement.
		second, third := train(append(flags, "--part", "1/3", "--staleness", "4")...), train(append(flags, "--part", "2/3", "--compress", "fp16")...)
		second.exits(0)
		third.exits(0)
		finished(first, 2*corpusWords)
	})
}
