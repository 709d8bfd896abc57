package meet

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
)

// knock has a newcomer ask for a place until the test ends, and returns its outcome.
func knock(t *testing.T, n *Node) <-chan error {
	outcome := make(chan error, 1)
	go func() {
		r, err := n.Form(t.Context())
		if err == nil {
			err = greet(r)
			hangUp(r)
		}
		outcome <- err
	}()
	return outcome
}

func TestElasticGrowsUpToMaxSize(t *testing.T) {
	t.Parallel()
	c, config := newCrowd(t), Config{Elastic: true, MinSize: 2, MaxSize: 3, Folder: t.TempDir()}
	// The oldest of all is the last to ask.
	nodes := c.ranks(config, 0, 0, 0)
	config.Timeout = time.Second
	late := nodes[0]
	form(t, nodes[1], nodes[2])
	if nodes[1].Waiting() {
		t.Error("a node that has not asked counts as waiting")
	}

	admitted := knock(t, late)
	eventually(t, "both see the newcomer", func() bool { return nodes[1].Waiting() && nodes[2].Waiting() })
	rosters, errs := formAll(t, nodes[1], nodes[2])
	if err := errors.Join(append(errs, <-admitted)...); err != nil {
		t.Fatal(err)
	}
	if r := rosters[1]; r.Rank != 1 || len(r.Members) != 3 || r.Members[2].Name != late.dialer.Node {
		t.Errorf("got %+v", r)
	}

	refused := knock(t, c.open(config, ""))
	eventually(t, "the fourth gives up", func() bool {
		if slices.ContainsFunc(nodes, (*Node).Waiting) {
			t.Fatal("a full group reports a newcomer")
		}
		return len(refused) > 0
	})
	wantError(t, <-refused, protocol.ErrUnreachable, "has not let this process in", "MaxSize")
}

func TestElasticNeedsMinSize(t *testing.T) {
	t.Parallel()
	nodes := newCrowd(t).ranks(Config{Elastic: true, Size: 2, MinSize: 2, Network: seeded(t), Timeout: 2 * time.Second}, 1, 0)
	form(t, nodes[1], nodes[0])
	nodes[1].Close()
	_, err := nodes[0].Form(t.Context())
	wantError(t, err, protocol.ErrUnreachable, "MinSize is 2")
}

func TestElasticOnSomeRanksOnly(t *testing.T) {
	t.Parallel()
	c, network := newCrowd(t), seeded(t)
	first := c.open(Config{Elastic: true, Size: 1, Network: network}, "")
	form(t, first)
	_, err := c.open(Config{Rank: 1, Size: 2, Network: network}, "").Form(t.Context())
	wantError(t, err, protocol.ErrMismatch, "BRAID_ELASTIC")
}

func TestReplacementFoundsNoGroupOnceTheRunHasFinished(t *testing.T) {
	t.Parallel()
	c, config := newCrowd(t), Config{Elastic: true, Size: 1, Network: seeded(t)}
	path := filepath.Join(t.TempDir(), "finished")
	founder := c.open(config, "BRAID_FINISHED="+path)
	form(t, founder)
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}

	// A group that is still there takes one in, and goes on.
	admitted := knock(t, c.open(config, "BRAID_FINISHED="+path))
	eventually(t, "the founder sees the newcomer", founder.Waiting)
	_, errs := formAll(t, founder)
	if err := errors.Join(errs[0], <-admitted); err != nil {
		t.Fatal(err)
	}

	config.Name = "gone"
	_, err := c.open(config, "BRAID_FINISHED="+path).Form(t.Context())
	wantError(t, err, protocol.ErrUnreachable, "finished before this replacement")
}
