package collective_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/internal/meet"
	"github.com/braid-ml/braid/internal/secure/securetest"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && programs[os.Args[1]] != nil {
		runProgram(programs[os.Args[1]], os.Args[2:])
	}
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "BRAID_") && name != "BRAID_FULL" {
			os.Unsetenv(name)
		}
	}
	// Gossip lets a probe run out its timer after a stop.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

var quiet = slog.New(slog.DiscardHandler)

// links are the ways in which ranks can be connected.
var links = map[string]func(rank int, c *collective.Config){
	"shared": func(int, *collective.Config) {},
	"tcp":    func(rank int, c *collective.Config) { c.Host = fmt.Sprint("host", rank) },
	"tls":    func(rank int, c *collective.Config) { c.Host, c.Secret = fmt.Sprint("host", rank), securetest.Secret },
	// Hosts of unequal size, whose ranks are not neighbours.
	"mixed": func(rank int, c *collective.Config) { c.Host = fmt.Sprint("host", "abacabaa"[rank]) },
}

func onEachLink(t *testing.T, test func(t *testing.T, link func(int, *collective.Config))) {
	for name, link := range links {
		t.Run(name, func(t *testing.T) {
			if name == "tls" {
				t.Setenv("BRAID_SECRET", securetest.Secret) // for the seed
			}
			test(t, link)
		})
	}
}

func startSeed(t *testing.T) string {
	t.Helper()
	seed, err := meet.StartSeed(t.Context(), quiet)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { seed.Close() })
	return seed.Addr()
}

// startShards returns once they know each other.
func startShards(t *testing.T, n int, config actors.ShardConfig) (shards []*actors.Shard) {
	t.Helper()
	config.Bind, config.Logger, config.Expect = "127.0.0.1:0", quiet, n
	for range n {
		shard, err := actors.StartShard(t.Context(), config)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = shard.Stop(context.Background()) })
		shards = append(shards, shard)
		config.Seeds = []string{shards[0].Addr()}
	}
	for peers := range shards[0].WatchPeers(t.Context()) {
		if len(peers) == n {
			break
		}
	}
	return shards
}

func seededBy(addr string) func(int, *collective.Config) {
	return func(_ int, c *collective.Config) { c.Seeds = []string{addr} }
}

// ranks are the ends of one group, in this process.
type ranks []*collective.Group

func form(t *testing.T, size int, tweaks ...func(rank int, c *collective.Config)) ranks {
	t.Helper()
	groups, name, seed := make(ranks, size), rand.Text(), startSeed(t)
	t.Cleanup(func() { _ = parallel(size, func(rank int) error { return groups[rank].Close() }) })
	err := parallel(size, func(rank int) (err error) {
		c := collective.Config{Name: name, Rank: rank, Size: size, Seeds: []string{seed}, Logger: quiet}
		for _, tweak := range tweaks {
			tweak(rank, &c)
		}
		groups[rank], err = collective.Init(t.Context(), c)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return groups
}

func parallel(n int, f func(i int) error) error {
	failures := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			if err := f(i); err != nil {
				failures[i] = fmt.Errorf("on %d: %w", i, err)
			}
		})
	}
	wg.Wait()
	return errors.Join(failures...)
}

// each runs f on every rank at once.
func (r ranks) each(t *testing.T, f func(ctx context.Context, g *collective.Group) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	if err := parallel(len(r), func(rank int) error { return f(ctx, r[rank]) }); err != nil {
		t.Fatal(err)
	}
}

// works checks that the group can still sum.
func works(ctx context.Context, g *collective.Group) error {
	data := []int{g.Rank() + 1}
	err := collective.Allreduce(ctx, g, "works", data, collective.Sum)
	return errors.Join(err, same(data, []int{g.Size() * (g.Size() + 1) / 2}))
}

func same[T comparable](got, want []T) error {
	if len(got) != len(want) {
		return fmt.Errorf("got %d values, want %d", len(got), len(want))
	}
	for i := range got {
		if got[i] != want[i] {
			return fmt.Errorf("value %d of %d is %v, want %v", i, len(got), got[i], want[i])
		}
	}
	return nil
}

// fails returns nil if err wraps kind and has all the phrases.
func fails(err, kind error, phrases ...string) error {
	if !errors.Is(err, kind) {
		return fmt.Errorf("got the error %q, want one that wraps %q", fmt.Sprint(err), fmt.Sprint(kind))
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			return fmt.Errorf("the error %q lacks %q", fmt.Sprint(err), phrase)
		}
	}
	return nil
}

func must(t *testing.T, failures ...error) {
	t.Helper()
	if err := errors.Join(failures...); err != nil {
		t.Fatal(err)
	}
}

func second[T any](_ T, err error) error { return err }

// journal is a log that a test can wait on.
type journal struct {
	mu      sync.Mutex
	text    bytes.Buffer
	changed chan struct{}
}

func newJournal() *journal { return &journal{changed: make(chan struct{})} }

func (j *journal) logger() *slog.Logger { return slog.New(slog.NewTextHandler(j, nil)) }

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	close(j.changed)
	j.changed = make(chan struct{})
	return j.text.Write(p)
}

// await returns the first whole line that has the phrase.
func (j *journal) await(t *testing.T, phrase string) string {
	t.Helper()
	for limit := time.After(time.Minute); ; {
		j.mu.Lock()
		text, changed := j.text.String(), j.changed
		j.mu.Unlock()
		for line := range strings.Lines(text) {
			if strings.Contains(line, phrase) && strings.HasSuffix(line, "\n") {
				return strings.TrimSpace(line)
			}
		}
		select {
		case <-changed:
		case <-limit:
			t.Fatalf("no %q in:\n%s", phrase, text)
		}
	}
}
