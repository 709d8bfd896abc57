package cli_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"
)

// process is a running braid, the leader of its own process group as under a shell.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

var processAttributes = syscall.SysProcAttr{Setpgid: true}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func braid(t *testing.T, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.Command("braid", args...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = &p.stdout, &p.stderr, &processAttributes
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		<-p.exited
		if t.Failed() {
			t.Logf("braid %s\nstdout:\n%s\nstderr:\n%s", strings.Join(args, " "), &p.stdout, &p.stderr)
		}
	})
	return p
}

// eventually polls until the condition holds. Its limit is only there to explain a hang.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (p *process) ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// await waits until the process has printed a match, and returns its last group.
func (p *process) await(pattern string) string {
	p.t.Helper()
	re := regexp.MustCompile("(?m)" + pattern)
	var match []string
	eventually(p.t, pattern, func() bool {
		ended := p.ended()
		match = re.FindStringSubmatch(p.stdout.String() + p.stderr.String())
		if match == nil && ended {
			p.t.Fatalf("it ended without printing %q", pattern)
		}
		return match != nil
	})
	return match[len(match)-1]
}

func (p *process) exits(status int) {
	p.t.Helper()
	eventually(p.t, "braid to exit", p.ended)
	if got := p.cmd.ProcessState.ExitCode(); got != status {
		p.t.Fatalf("exit status %d, want %d", got, status)
	}
}

// fails waits for the process to end with exactly one error, which matches the pattern.
func (p *process) fails(pattern string) {
	p.t.Helper()
	p.exits(1)
	p.await("^braid: .*" + pattern)
	if n := strings.Count("\n"+p.stderr.String(), "\nbraid: "); n != 1 {
		p.t.Errorf("it printed %d errors, want 1", n)
	}
}

func signal(t *testing.T, pid int, sig syscall.Signal) {
	t.Helper()
	if err := syscall.Kill(pid, sig); err != nil {
		t.Fatal(err)
	}
}

type result struct {
	Examples      int64
	Seconds       float64
	Ledger        struct{ Accepted, Applied, Refused, Unconfirmed uint64 }
	BytesSent     uint64 `json:"bytes_sent"`
	BytesReceived uint64 `json:"bytes_received"`
	Staleness     struct{ Mean, Max float64 }
	AUC           float64 `json:"test_auc"`
	Interrupted   bool
	MissingParts  []int `json:"missing_parts"`
	Chunks        int
	Done          int `json:"done_chunks"`
	Repeated      int `json:"repeated_chunks"`
}

// result reads the output of --json, whose ledger must be settled.
func (p *process) result() (r result) {
	p.t.Helper()
	if err := json.Unmarshal([]byte(p.stdout.String()), &r); err != nil {
		p.t.Fatalf("standard output is not one JSON object: %v", err)
	}
	if l := r.Ledger; l.Accepted == 0 || l.Applied != l.Accepted || l.Refused+l.Unconfirmed > 0 || r.Seconds <= 0 {
		p.t.Errorf("result %+v, want some pushes, all applied", r)
	}
	return r
}

// topics are sets of words that never share a line of the corpus.
var topics = [][]string{{"cat", "dog", "goat", "horse", "sheep"}, {"blue", "green", "grey", "pink", "red"}}

const (
	corpusWords = 8000
	forever     = "100000000" // epochs
)

// word2vec returns a command that trains on a new corpus, and its model folder.
func word2vec(t *testing.T) (start func(flags ...string) *process, out string) {
	rng := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	for range corpusWords / 8 {
		topic := topics[rng.IntN(len(topics))]
		for range 8 {
			text.WriteString(topic[rng.IntN(len(topic))] + " ")
		}
		text.WriteString("\n")
	}
	dir := t.TempDir()
	data, out := filepath.Join(dir, "text"), filepath.Join(dir, "model")
	if err := os.WriteFile(data, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return func(flags ...string) *process {
		t.Helper()
		return braid(t, append([]string{
			"train", "word2vec", data, "--out", out, "--json", "--dim", "8", "--window", "2", "--sample", "0", "--threads", "1", "--epochs", "2",
		}, flags...)...)
	}, out
}

// readVectors parses word2vec's text format, and scales each vector to length 1.
func readVectors(t *testing.T, out string) map[string][]float64 {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(out, "vectors.txt"))
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	vectors := map[string][]float64{}
	for _, line := range lines[1:] {
		fields := strings.Split(line, " ")
		if want := fmt.Sprint(len(lines)-1, len(fields)-1); lines[0] != want {
			t.Fatalf("the header is %q, want %q", lines[0], want)
		}
		vector := make([]float64, len(fields)-1)
		for i := range vector {
			if vector[i], err = strconv.ParseFloat(fields[i+1], 64); err != nil {
				t.Fatal(err)
			}
		}
		floats.Scale(1/floats.Norm(vector, 2), vector)
		vectors[fields[0]] = vector
	}
	return vectors
}

// checkLearned wants every word nearer to all of its own topic than to any of the other.
func checkLearned(t *testing.T, out string) {
	t.Helper()
	vectors := readVectors(t, out)
	for i, topic := range topics {
		for _, word := range topic {
			for k, friend := range topic {
				stranger := topics[1-i][k]
				if near, far := floats.Dot(vectors[word], vectors[friend]), floats.Dot(vectors[word], vectors[stranger]); !(near > far+0.2) {
					t.Fatalf("%s has cosine %.2f with %s, and %.2f with %s", word, near, friend, far, stranger)
				}
			}
		}
	}
}

func checkSaved(t *testing.T, out string, want bool) {
	t.Helper()
	for _, name := range []string{"manifest.json", "vectors.txt"} {
		if _, err := os.Stat(filepath.Join(out, name)); (err == nil) != want {
			t.Errorf("%s: %v; want saved = %v", name, err, want)
		}
	}
}
