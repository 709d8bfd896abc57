package meet

import (
	"cmp"
	"encoding/binary"
	"errors"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/membership"
)

var quiet = slog.New(slog.DiscardHandler)

// variables is an environment of only these NAME=VALUE words.
func variables(words string) *environment {
	values := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		values[name] = value
	}
	return &environment{lookup: func(name string) string { return values[name] }, hostsFile: "testdata/hosts"}
}

func seeded(t *testing.T) membership.Network {
	t.Helper()
	seed, err := StartSeed(t.Context(), quiet)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { seed.Close() })
	return membership.Network{Seeds: []string{seed.Addr()}}
}

// crowd is the nodes of a test. They close together, since each takes a moment to say goodbye.
type crowd struct {
	t     *testing.T
	nodes []*Node
}

func newCrowd(t *testing.T) *crowd {
	c := &crowd{t: t}
	t.Cleanup(func() {
		var wg sync.WaitGroup
		for _, n := range c.nodes {
			wg.Go(func() {
				if err := n.Close(); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	})
	return c
}

func (c *crowd) open(config Config, env string) *Node {
	c.t.Helper()
	config.Log, config.Timeout = quiet, cmp.Or(config.Timeout, 30*time.Second)
	n, err := open(c.t.Context(), config, variables(env))
	if err != nil {
		c.t.Fatal(err)
	}
	c.nodes = append(c.nodes, n)
	return n
}

// ranks opens a node for each rank.
func (c *crowd) ranks(config Config, ranks ...int) (nodes []*Node) {
	c.t.Helper()
	for _, config.Rank = range ranks {
		nodes = append(nodes, c.open(config, ""))
	}
	return nodes
}

func formAll(t *testing.T, nodes ...*Node) ([]*Roster, []error) {
	rosters, errs := make([]*Roster, len(nodes)), make([]error, len(nodes))
	var wg sync.WaitGroup
	for i, n := range nodes {
		wg.Go(func() {
			if rosters[i], errs[i] = n.Form(t.Context()); errs[i] == nil {
				errs[i] = greet(rosters[i])
				hangUp(rosters[i])
			}
		})
	}
	wg.Wait()
	return rosters, errs
}

// form wants the nodes to become one group, in which each has the rank of its position.
func form(t *testing.T, nodes ...*Node) *Roster {
	t.Helper()
	rosters, errs := formAll(t, nodes...)
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	for rank, r := range rosters {
		same := *r
		same.Rank, same.Pipes, same.Shards = 0, rosters[0].Pipes, rosters[0].Shards
		if r.Rank != rank || len(r.Members) != len(nodes) || r.Members[rank].Name != nodes[rank].Dialer().Node || !reflect.DeepEqual(&same, rosters[0]) {
			t.Fatalf("node %d of %d has %+v, and the first has %+v", rank, len(nodes), r, rosters[0])
		}
	}
	return rosters[0]
}

// greet checks that each pipe leads to its rank, and that the first bytes on it are the caller's.
func greet(r *Roster) error {
	for rank, pipe := range r.Pipes {
		if (pipe == nil) != (rank == r.Rank) {
			return errors.New("a pipe is missing, or leads to this rank")
		}
		if pipe != nil {
			if err := binary.Write(pipe, binary.LittleEndian, [2]uint64{r.ID, uint64(r.Rank)}); err != nil {
				return err
			}
		}
	}
	for rank, pipe := range r.Pipes {
		var got [2]uint64
		if pipe == nil {
			continue
		}
		if err := binary.Read(pipe, binary.LittleEndian, &got); err != nil {
			return err
		}
		if got != [2]uint64{r.ID, uint64(rank)} {
			return errors.New("a pipe leads to the wrong rank")
		}
	}
	return nil
}

func hangUp(r *Roster) {
	for _, pipe := range r.Pipes {
		if pipe != nil {
			pipe.Close()
		}
	}
}

func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	poll, deadline := time.NewTicker(5*time.Millisecond), time.After(30*time.Second)
	defer poll.Stop()
	for !holds() {
		select {
		case <-poll.C:
		case <-deadline:
			t.Fatalf("never saw that %s", what)
		}
	}
}
