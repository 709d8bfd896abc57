package meet

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/wire"
)

func count(n int) (ranks []int) {
	for rank := range n {
		ranks = append(ranks, rank)
	}
	return ranks
}

func said(n *Node) *wire.Standing {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.published
}

func TestRoles(t *testing.T) {
	t.Parallel()
	n := newCrowd(t).open(Config{Size: 1, Network: seeded(t)}, "")
	form(t, n)
	members, _ := n.view.Members()
	if len(members) != 2 || membership.Role(members[0].Member) != "rank" || membership.Role(members[1].Member) != "seed" {
		t.Errorf("gossip shows %v", members)
	}
}

func TestAlone(t *testing.T) {
	for _, env := range []string{"", "BRAID_ELASTIC=1", "SLURM_PROCID=0 SLURM_NTASKS=4", "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 OMPI_COMM_WORLD_LOCAL_SIZE=1"} {
		n := newCrowd(t).open(Config{}, env)
		for epoch := range uint64(2) {
			if r := form(t, n); r.Epoch != epoch+1 || n.discovery != nil {
				t.Errorf("%q: got %+v, and a socket: %v", env, r, n.discovery != nil)
			}
		}
	}
}

func TestForm(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 2, 3, 8, maxDials + 3} {
		nodes := newCrowd(t).ranks(Config{Size: size, Network: seeded(t)}, count(size)...)
		first := form(t, nodes...)
		for epoch := first.Epoch + 1; epoch < 4; epoch++ {
			if r := form(t, nodes...); r.Epoch != epoch || r.ID == first.ID {
				t.Errorf("after %+v came %+v", first, r)
			}
		}
	}
}

func TestFormAcrossHostsWithASecret(t *testing.T) {
	t.Parallel()
	c, keys := newCrowd(t), secure.Config{Secret: "a secret for these tests"}
	// The first rank is the seed.
	nodes := []*Node{c.open(Config{Size: 3, Host: "a", Security: keys}, "BRAID_BIND=127.0.0.1:0")}
	env := "BRAID_SIZE=3 BRAID_SEEDS=" + nodes[0].discovery.gossip.Addr()
	nodes = append(nodes, c.open(Config{Host: "a", Security: keys}, env+" BRAID_RANK=1"), c.open(Config{Host: "b", Security: keys}, env+" BRAID_RANK=2"))
	if r := form(t, nodes...); r.Members[1].Host != "a" || r.Members[2].Host != "b" {
		t.Errorf("got %v", r.Members)
	}

	_, err := c.open(Config{Security: secure.Config{Secret: "another secret altogether"}, Timeout: time.Hour}, env+" BRAID_RANK=2").Form(t.Context())
	wantError(t, err, protocol.ErrUnreachable, "another secret", "BRAID_SECRET")
}

func TestAssignedRanks(t *testing.T) {
	t.Parallel()
	c, network := newCrowd(t), seeded(t)
	nodes := c.ranks(Config{Size: 4, Network: network}, AnyRank, AnyRank, 1, AnyRank)
	form(t, nodes[0], nodes[2], nodes[1], nodes[3])

	_, err := c.open(Config{Rank: AnyRank, Size: 4, Network: network, Timeout: time.Second}, "").Form(t.Context())
	wantError(t, err, protocol.ErrUnreachable, "formed without this process")
}

func TestSubset(t *testing.T) {
	t.Parallel()
	c, config := newCrowd(t), Config{Size: 4, Ranks: []int{3, 1}, Network: seeded(t)}
	form(t, c.ranks(config, 3, 1)...)
	_, err := open(t.Context(), config, variables(""))
	wantError(t, err, ErrExcluded, "rank 0", "[3 1]")
}

func TestResize(t *testing.T) {
	t.Parallel()
	c, network := newCrowd(t), seeded(t)
	nodes := c.ranks(Config{Size: 3, Network: network}, 0, 1, 2)
	form(t, nodes...)

	// The old leader stays out, without closing.
	nodes[2].Resize(0, 2)
	nodes[1].Resize(1, 2)
	form(t, nodes[2], nodes[1])

	nodes[2].Resize(2, 3)
	nodes[1].Resize(1, 3)
	if r := form(t, c.open(Config{Size: 3, Network: network}, ""), nodes[1], nodes[2]); r.Epoch != 3 {
		t.Errorf("a fresh leader made epoch %d", r.Epoch)
	}

	nodes[1].Resize(3, 3)
	_, err := nodes[1].Form(t.Context())
	wantError(t, err, protocol.ErrInvalid, "rank 3 in a group of 3")
}

func TestRunsDoNotMix(t *testing.T) {
	t.Parallel()
	seeds := " BRAID_SEEDS=" + seeded(t).Seeds[0]
	for _, env := range []string{"BRAID_RUN=a", "BRAID_RUN=b", "BRAID_RUN=a BRAID_RESTART=1"} {
		t.Run(env, func(t *testing.T) {
			t.Parallel()
			c := newCrowd(t)
			form(t, c.open(Config{Size: 2}, env+seeds), c.open(Config{Rank: 1, Size: 2}, env+seeds))
		})
	}
}

func TestClashesFailEveryRank(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		ranks, sizes []int
		words        []string
	}{
		"rank":   {[]int{0, 1, 1}, []int{3, 3, 3}, []string{"rank 1 is given twice", "BRAID_RANK"}},
		"leader": {[]int{0, 0, 1}, []int{3, 3, 3}, []string{"rank 0 is given twice"}},
		"size":   {[]int{0, 1, 2}, []int{3, 3, 4}, []string{"size is 3 for rank 0", "4 for rank 2", "BRAID_SIZE"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			crowd, network := newCrowd(t), seeded(t)
			var nodes []*Node
			for i, rank := range c.ranks {
				nodes = append(nodes, crowd.open(Config{Rank: rank, Size: c.sizes[i], Network: network}, ""))
			}
			_, errs := formAll(t, nodes...)
			for rank, err := range errs {
				wantError(t, err, protocol.ErrMismatch, c.words...)
				nodes[rank].Resize(rank, 3)
			}
			form(t, nodes...)
		})
	}
}

func TestMissingRanks(t *testing.T) {
	t.Parallel()
	// Whichever deadline comes first, all name the same ranks.
	for _, timeouts := range [][2]time.Duration{{2 * time.Second, time.Hour}, {3 * time.Second, 2 * time.Second}} {
		t.Run(fmt.Sprint(timeouts), func(t *testing.T) {
			t.Parallel()
			c, network := newCrowd(t), seeded(t)
			_, errs := formAll(t,
				c.open(Config{Size: 6, Network: network, Timeout: timeouts[0]}, ""),
				c.open(Config{Rank: 2, Size: 6, Network: network, Timeout: timeouts[1]}, ""))
			for _, err := range errs {
				wantError(t, err, protocol.ErrUnreachable, "missing ranks 1, 3-5 of 6")
			}
		})
	}
}

func TestMissingLeaderOrSeed(t *testing.T) {
	t.Parallel()
	c, config := newCrowd(t), Config{Rank: 1, Size: 2, Timeout: 500 * time.Millisecond}
	gone, err := StartSeed(t.Context(), quiet)
	if err != nil {
		t.Fatal(err)
	}
	gone.Close()
	_, errs := formAll(t,
		c.open(config, "BRAID_SEEDS="+seeded(t).Seeds[0]), c.open(config, "BRAID_RUN=other BRAID_SEEDS="+gone.Addr()), c.open(config, "BRAID_FOLDER="+t.TempDir()))
	wantError(t, errs[0], protocol.ErrUnreachable, "rank 0 is missing", "did it start")
	wantError(t, errs[1], protocol.ErrUnreachable, gone.Addr(), "connection refused")
	wantError(t, errs[2], protocol.ErrUnreachable, "share that folder")
}

func TestCancelAndClose(t *testing.T) {
	t.Parallel()
	nodes := newCrowd(t).ranks(Config{Size: 2, Network: seeded(t), Timeout: time.Hour}, 0, 1)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := nodes[0].Form(ctx)
	wantError(t, err, context.DeadlineExceeded, "missing rank 1")
	form(t, nodes...)

	ended := make(chan error)
	go func() {
		_, err := nodes[1].Form(t.Context())
		ended <- err
	}()
	eventually(t, "it forms", func() bool { return said(nodes[1]).Forming })
	nodes[1].Close()
	wantError(t, <-ended, protocol.ErrStopped)
	_, err = nodes[1].Form(t.Context())
	wantError(t, err, protocol.ErrStopped)
}

func TestFolder(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "not yet made")
	var stale int
	for range 2 {
		nodes := newCrowd(t).ranks(Config{Size: 3, Folder: path}, 2, 1, 0)
		slices.Reverse(nodes)
		form(t, nodes...)
		card := nodes[0].folder.card(nodes[0].dialer.Node)
		text, err := os.ReadFile(card)
		if err != nil {
			t.Fatal(err)
		}
		for _, n := range nodes {
			n.Close()
		}
		if left, _ := os.ReadDir(path); len(left) != stale {
			t.Fatalf("the folder has %v", left)
		}
		// Crashes leave cards, which a wrong clock can make the newest.
		for i, text := range append(slices.Repeat([][]byte{text}, 8), nil, []byte("\x00nonsense")) {
			name := fmt.Sprint(card, i)
			if err := os.WriteFile(name, text, 0o600); err != nil {
				t.Fatal(err)
			}
			if err := os.Chtimes(name, time.Time{}, time.Now().Add(time.Hour)); err != nil {
				t.Fatal(err)
			}
			stale++
		}
	}
}

func TestFolderTroubles(t *testing.T) {
	t.Parallel()
	n := newCrowd(t).open(Config{Rank: 1, Size: 2, Folder: t.TempDir(), Timeout: 300 * time.Millisecond}, "")
	card := n.folder.card("rank-far")
	if err := os.WriteFile(card, []byte("127.0.0.1:1 elsewhere\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := n.Form(t.Context())
	wantError(t, err, protocol.ErrUnreachable, "elsewhere", "only on loopback", "BRAID_BIND")

	_, err = open(t.Context(), Config{Size: 2, Folder: card}, variables(""))
	wantError(t, err, protocol.ErrInvalid, card, "BRAID_FOLDER")
}

func TestShardsAreThoseOfTheLeader(t *testing.T) {
	t.Parallel()
	shard, err := membership.Start(t.Context(), membership.Config{
		Network: membership.Network{Bind: "127.0.0.1:0"}, Name: "shard-1", Meta: &wire.Member{Shard: true},
		View: new(membership.View), Changed: func() {}, Log: quiet,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer shard.Close()
	nodes := newCrowd(t).ranks(Config{Size: 2, Network: membership.Network{Seeds: []string{shard.Addr()}}}, 0, 1)
	done := make(chan []*Roster)
	go func() {
		rosters, _ := formAll(t, nodes...)
		done <- rosters
	}()
	eventually(t, "the leader waits for the shard's cluster", func() bool { return said(nodes[0]).Obstacle == "a shard has no cluster yet" })
	shard.Announce(&wire.Member{Shard: true, Cluster: "c", Formed: true})
	for _, r := range <-done {
		if r == nil || len(r.Shards) != 1 || r.Shards[0].Name != "shard-1" || r.Shards[0].Addr != shard.Addr() || r.Shards[0].Cluster != "c" {
			t.Errorf("got %+v", r)
		}
	}
}

// Each case is two jobs at once on one host, whose first port a stranger holds.
func TestLaunchersOnOneHost(t *testing.T) {
	t.Parallel()
	for name, env := range map[string]string{
		"torchrun": "RANK=%d WORLD_SIZE=3 LOCAL_WORLD_SIZE=3 MASTER_ADDR=node1 TORCHELASTIC_RUN_ID=none MASTER_PORT=%d",
		"env":      "RANK=%d WORLD_SIZE=3 MASTER_ADDR=127.0.0.1 MASTER_PORT=%d",
		"Open MPI": "OMPI_COMM_WORLD_RANK=%d OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_SIZE=3 PMIX_NAMESPACE=%d",
		"PMI":      "PMI_RANK=%d PMI_SIZE=3 MPI_LOCALNRANKS=3 PMI_JOBID=%d",
		"srun":     "SLURM_PROCID=%d SLURM_STEP_NUM_TASKS=3 SLURM_STEP_NODELIST=node1 SLURM_JOB_ID=7 SLURM_STEP_ID=%d",
	} {
		for job := range 2 {
			t.Run(fmt.Sprint(name, job), func(t *testing.T) {
				t.Parallel()
				id, config := os.Getpid()%30000*2+job, Config{Name: "the same"}
				s, err := config.resolve(variables(fmt.Sprintf(env, 0, id)))
				if err != nil {
					t.Fatal(err)
				}
				if stranger, err := net.Listen("tcp", s.venue.seeds()[0]); err == nil {
					defer stranger.Close()
				}
				c := newCrowd(t)
				var nodes []*Node
				for rank := range 3 {
					nodes = append(nodes, c.open(config, fmt.Sprintf(env, rank, id)))
				}
				for _, m := range form(t, nodes...).Members {
					if host, _, _ := net.SplitHostPort(m.Addr); host != "127.0.0.1" {
						t.Errorf("a rank listens at %s", m.Addr)
					}
				}
			})
		}
	}
}
