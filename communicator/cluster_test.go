package communicator_test

import (
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
)

func count(peers []communicator.Peer, role string) int {
	return len(slices.DeleteFunc(peers, func(p communicator.Peer) bool { return p.Role != role }))
}

func TestTrainerWaitsForItsShards(t *testing.T) {
	t.Parallel()
	var log journal
	seed := freeAddr(t)
	c := trainer(t, communicator.Config{Seeds: []string{freeAddr(t), seed}, Logger: log.logger()})
	w := dense(c, "w", 4)
	start := later(func() error { return c.Start(t.Context()) })
	log.await(t, seed+": connection refused")
	spawn(t, "shard", "BIND="+seed, "SEEDS="+seed) // being its own only seed, it founds the cluster
	check(t, <-start, w.PushPull(t.Context(), filled(4, 1), make([]float32, 4)))
}

func TestNoClusterInTime(t *testing.T) {
	t.Parallel()
	stranger := must(net.Listen("tcp", "127.0.0.1:0"))
	defer stranger.Close()
	go func() {
		for c, err := stranger.Accept(); err == nil; c, err = stranger.Accept() {
			c.Close()
		}
	}()
	for words, seed := range map[string]string{
		`connection refused for 2s; is "braid shard" running there?`: freeAddr(t),
		"does not answer as braid":                                   stranger.Addr().String(),
		"check the name":                                             "no..such:7946", // which is malformed, so no resolver is asked
		"1 of 3 shards":                                              spawn(t, "shard", "EXPECT=3").addr,
	} {
		c := trainer(t, communicator.Config{Seeds: []string{seed}, Timeout: 2 * time.Second})
		wantError(t, c.Start(bg), communicator.ErrUnreachable, seed, words)
	}
}

func TestShardGivesUpOnAnUnreachableSeed(t *testing.T) {
	t.Parallel()
	seed := freeAddr(t)
	s := shardHere(t, actors.ShardConfig{Seeds: []string{seed}, Timeout: time.Second})
	<-s.Done()
	wantError(t, s.Err(), communicator.ErrUnreachable, seed)
}

func TestShardsStartedTogetherFormOneCluster(t *testing.T) {
	t.Parallel()
	addrs := []string{freeAddr(t), freeAddr(t), freeAddr(t)}
	for _, addr := range addrs {
		launch(t, exec.Command(os.Args[0]), "shard", "BIND="+addr, "SEEDS="+strings.Join(addrs, " "), "EXPECT=3")
	}
	for i, addr := range addrs {
		c, out := started(t, communicator.Config{Seeds: []string{addr}}), make([]float32, 3<<16)
		check(t, dense(c, "w", len(out)).PushPull(t.Context(), filled(len(out), 1), out))
		wantAll(t, out, -float32(i+1))
	}
}

func TestTwoClustersWithJobsAreAnError(t *testing.T) {
	t.Parallel()
	a, b := spawn(t, "shard"), spawn(t, "shard")
	for _, shard := range []*process{a, b} {
		c := started(t, on(shard))
		check(t, c.Publish(bg, "worth keeping", nil), c.Stop(bg))
	}
	bridge := shardHere(t, actors.ShardConfig{Seeds: []string{a.addr, b.addr}})
	eventually(t, "gossip joins the two", func() bool { return count(bridge.Peers(), "shard") == 3 })
	eventually(t, "a trainer refuses to choose", func() bool {
		err := trainer(t, communicator.Config{Seeds: []string{bridge.Addr()}, Timeout: time.Second}).Start(bg)
		return err != nil && strings.Contains(err.Error(), "are in two clusters")
	})
}

func TestAnyNodeIsASeedAndPeersCanBeWatched(t *testing.T) {
	t.Parallel()
	ctx := within(t, time.Minute)
	bind := freeAddr(t)
	first := started(t, communicator.Config{Bind: bind}) // its embedded shard serves the others
	second := spawn(t, "trainer", "SEEDS="+bind)
	third := started(t, communicator.Config{Seeds: []string{second.addr, bind}})
	await := func(trainers int) {
		for peers := range first.WatchPeers(ctx) {
			if count(peers, "trainer") == trainers {
				return
			}
		}
		t.Fatalf("never saw %d trainers: %v", trainers, first.Peers())
	}
	await(3)
	second.push(2)
	wantAll(t, values(t, dense(third, "w", 4)), -2)
	check(t, third.Stop(ctx))
	await(2)
}

func TestRerunAtOnceOnTheSamePort(t *testing.T) {
	t.Parallel()
	bind := "BIND=" + freeAddr(t)
	shard := spawn(t, "shard", bind)
	leftover := spawn(t, "trainer", "SEEDS="+shard.addr)
	leftover.push(5)
	shard.kill()
	if applied, _ := spawn(t, "trainer", "SEEDS="+spawn(t, "shard", bind).addr).push(1); applied != 1 {
		t.Fatalf("%d pushes applied", applied)
	}
	wantAll(t, values(t, dense(started(t, on(shard)), "w", 4)), -1)
}

func TestBindErrors(t *testing.T) {
	taken := spawn(t, "shard").addr
	_, err := actors.StartShard(bg, actors.ShardConfig{Bind: taken})
	wantError(t, err, syscall.EADDRINUSE, taken, "--bind")
	_, err = actors.StartShard(bg, actors.ShardConfig{Bind: ":0"})
	wantError(t, err, communicator.ErrInvalid, "--insecure")
	_, err = actors.StartShard(bg, actors.ShardConfig{Bind: "7946"})
	wantError(t, err, communicator.ErrInvalid, "HOST:PORT")
}

func TestGarbageOnThePortHarmsNobody(t *testing.T) {
	shard := cluster(t, 1)[0]
	for _, network := range []string{"tcp", "udp"} {
		for _, garbage := range []string{"GET / HTTP/1.0\r\n\r\n", "BRAID\xff\xffrubbish", "BRAID\x00\x00", "B"} {
			c := must(net.Dial(network, shard.addr))
			must(c.Write([]byte(garbage)))
			c.Close()
		}
	}
	if applied, _ := spawn(t, "trainer", "SEEDS="+shard.addr).push(1); applied != 1 {
		t.Fatalf("%d pushes applied", applied)
	}
}

func TestOnlyOneShardNeedsToKnowTheSize(t *testing.T) {
	t.Parallel()
	for range 6 { // names are random, and the first by name must not matter
		joiner := shardHere(t, actors.ShardConfig{Seeds: []string{freeAddr(t)}})
		shardHere(t, actors.ShardConfig{Seeds: []string{joiner.Addr()}, Expect: 2})
		check(t, started(t, communicator.Config{Seeds: []string{joiner.Addr()}, Timeout: 20 * time.Second}).Stop(bg))
	}
}
