package cli_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/internal/meet"
)

func fetch(url string) string {
	answer, err := http.Get(url)
	if err != nil {
		return ""
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(answer.Body)
	return string(text)
}

func TestSeeALaunchedJob(t *testing.T) {
	t.Parallel()
	start, out := word2vec(t)
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte("correct horse battery staple"), 0o600); err != nil {
		t.Fatal(err)
	}
	p := start("--secret-file", secret, "--trainers", "2", "--epochs", forever, "--job", "a\x1b[2J\tb", "--http", "127.0.0.1:0")
	url, addr := p.await(`the dashboard is at (\S+)`), p.await(`shard 0 .* listens on (\S+)`)
	eventually(t, "both losses in the metrics", func() bool { return strings.Count(fetch(url+"metrics"), `name="loss"`) == 2 })

	once, watch := braid(t, "status", "--join", addr, "--secret-file", secret), braid(t, "status", "--join", addr, "--secret-file", secret, "--watch", "--json")
	once.exits(0)
	once.await(`^part 1 +"a\\x1b\[2J\\tb" +\S+ +ok +\d+ .* loss \d`)
	once.await(`^vectors .* Async +\d+ rows of 8 `)
	if strings.ContainsAny(once.stdout.String(), "\x1b\t") {
		t.Error("the job's name reached the terminal raw")
	}

	frozen, _ := strconv.Atoi(p.await(`trainer 1 \(pid (\d+)\)`))
	watch.await(`"findings":\[\]`)
	signal(t, frozen, syscall.SIGSTOP)
	watch.await(`"kind":"silent_node","text":"A straggler at best: trainer-\w+ .* does not answer`)
	signal(t, frozen, syscall.SIGCONT)
	signal(t, watch.cmd.Process.Pid, syscall.SIGINT)
	watch.exits(0)
	for line := range strings.Lines(watch.stdout.String()) {
		var s struct{ Shards, Trainers, Variables []any }
		if err := json.Unmarshal([]byte(line), &s); err != nil || len(s.Shards) != 1 || len(s.Trainers) != 2 || len(s.Variables) != 2 {
			t.Errorf("%v: %s", err, line)
		}
	}

	signal(t, p.cmd.Process.Pid, syscall.SIGINT)
	p.exits(0)
	page, err := os.ReadFile(filepath.Join(out, "dashboard.html"))
	for _, want := range []string{"<b>loss</b>", "part 0: last", "part 1: last", "It was interrupted"} {
		if !strings.Contains(string(page), want) {
			t.Errorf("the saved page lacks %q (%v)", want, err)
		}
	}
}

func TestStatusOfRanksWithoutAShard(t *testing.T) {
	t.Parallel()
	seed, err := meet.StartSeed(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer seed.Close()
	g, err := collective.Init(t.Context(), collective.Config{Name: "ring", Size: 1, Seeds: []string{seed.Addr()}})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	p := braid(t, "status", "--join", seed.Addr())
	p.exits(0)
	p.await(`^rank 0 +ring +\S+ +ok (?s:.*)^seed-\w+ +seed (?s:.*)^Nothing is wrong`)
}
