package membership_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/membership/dnstest"
	"github.com/braid-ml/braid/optim"
)

// names answers every lookup of this process.
var names *dnstest.Server

// timeout is less than the 10 s for which memberlist waits on a silent address, so nothing may wait for one.
const timeout = 9 * time.Second

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	c, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	names = dnstest.Serve(c)
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", c.LocalAddr().String())
	}}
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(), goleak.IgnoreAnyFunction("github.com/miekg/dns.(*Server).serveUDP"))
}

// site is a name, and loopback addresses on which the test holds one port. The first accepts connections and says nothing.
type site struct {
	t     *testing.T
	name  string
	ips   []netip.Addr
	port  uint16
	asked chan struct{} // closed once the silent address has been called
}

func newSite(t *testing.T, id byte) *site {
	t.Parallel()
	s := &site{t: t, name: strings.ToLower(t.Name()) + ".test", asked: make(chan struct{})}
	for i := range byte(6) {
		s.ips = append(s.ips, netip.AddrFrom4([4]byte{127, 0, id, i + 1}))
	}
	silent, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(s.ips[0], 0)))
	if err != nil {
		t.Skipf("needs all of 127.0.0.0/8: %v", err)
	}
	go func() {
		if c, err := silent.Accept(); err == nil {
			close(s.asked)
			<-t.Context().Done()
			c.Close()
		}
	}()
	t.Cleanup(func() { silent.Close() })
	s.port = silent.Addr().(*net.TCPAddr).AddrPort().Port()
	return s
}

func (s *site) seed() string      { return fmt.Sprint(s.name, ":", s.port) }
func (s *site) addr(i int) string { return netip.AddrPortFrom(s.ips[i], s.port).String() }

func startShard(t *testing.T, config actors.ShardConfig) *actors.Shard {
	t.Helper()
	config.Logger, config.Timeout = quiet, timeout
	shard, err := actors.StartShard(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = shard.Stop(context.Background()) })
	return shard
}

// train adds 1 to a value of the job, which should make it want.
func train(ctx context.Context, seed string, want float32) error {
	c, err := communicator.New(communicator.Config{Seeds: []string{seed}, Timeout: timeout, Logger: quiet})
	if err != nil {
		return err
	}
	defer func() { _ = c.Stop(ctx) }()
	value := []float32{0}
	w, err := c.Dense("w", value, optim.SGD{Rate: 1})
	if err == nil {
		err = c.Start(ctx)
	}
	if err == nil {
		err = errors.Join(w.Push(ctx, []float32{-1}), c.Flush(ctx), w.Pull(ctx, value))
	}
	if err == nil && value[0] != want {
		err = fmt.Errorf("the value is %v, want %v", value[0], want)
	}
	return err
}

// reduce has a rank at each bind sum over all of them.
func reduce(ctx context.Context, seed string, binds ...string) error {
	var ranks errgroup.Group
	for rank, bind := range binds {
		ranks.Go(func() error {
			g, err := collective.Init(ctx, collective.Config{Rank: rank, Size: len(binds), Seeds: []string{seed}, Bind: bind, Timeout: timeout, Logger: quiet})
			if err != nil {
				return err
			}
			defer g.Close()
			sum := []int64{1}
			if err = collective.Allreduce(ctx, g, "sum", sum, collective.Sum); err == nil && sum[0] != int64(len(binds)) {
				err = fmt.Errorf("the sum is %d, want %d", sum[0], len(binds))
			}
			return err
		})
	}
	return ranks.Wait()
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestClusterFormsBehindOneNameAndMovesToOtherAddresses(t *testing.T) {
	s, ctx := newSite(t, 1), t.Context()
	names.Set(s.name, s.ips[:4]...)
	start := func(i int) *actors.Shard {
		return startShard(t, actors.ShardConfig{Bind: s.addr(i), Seeds: []string{s.seed()}, Expect: 2})
	}
	old := []*actors.Shard{start(1), start(2)} // nothing listens on the fourth address
	check(t, train(ctx, s.seed(), 1), reduce(ctx, s.seed(), "", ""))

	names.Set(s.name, s.ips...)
	for _, shard := range []*actors.Shard{start(4), start(5)} {
		for status, err := shard.Status(ctx); len(status.Shards) < 4; status, err = shard.Status(ctx) {
			check(t, err)
		}
	}
	for _, shard := range old {
		check(t, shard.Drain(ctx), shard.Stop(ctx))
	}
	names.Set(s.name, s.ips[4:]...)
	check(t, train(ctx, s.seed(), 2))
}

func TestNodesFollowANameThatAppearsAndThenChanges(t *testing.T) {
	s, ctx := newSite(t, 2), t.Context()
	names.Set(s.name)
	startShard(t, actors.ShardConfig{Bind: s.addr(1)})
	var nodes errgroup.Group
	nodes.Go(func() error { return train(ctx, s.seed(), 1) })
	nodes.Go(func() error { return reduce(ctx, s.seed(), "", "") })
	for !names.Missed(s.name) {
		time.Sleep(time.Millisecond)
	}
	names.Set(s.name, s.ips[0])
	<-s.asked
	names.Set(s.name, s.ips[1])
	check(t, nodes.Wait())
}

func TestRanksMeetBehindTheirOwnName(t *testing.T) {
	s := newSite(t, 3)
	names.Set(s.name, s.ips[:4]...)
	check(t, reduce(t.Context(), s.seed(), s.addr(1), s.addr(2), s.addr(3)))
}

func TestErrorNamesEachAddressOfASeed(t *testing.T) {
	s := newSite(t, 4)
	startShard(t, actors.ShardConfig{Bind: s.addr(1), Secret: "a secret that others lack"})
	startShard(t, actors.ShardConfig{Bind: s.addr(2), Secret: "a secret that others lack"})
	wantError := func(timeout time.Duration, words ...string) {
		t.Helper()
		_, err := communicator.ClusterStatus(t.Context(), communicator.Config{Seeds: []string{s.seed()}, Timeout: timeout, Logger: quiet})
		for _, word := range words {
			if !errors.Is(err, communicator.ErrUnreachable) || !strings.Contains(err.Error(), word) {
				t.Errorf("got %v, want %q", err, word)
			}
		}
	}
	names.Set(s.name, s.ips[1:4]...)
	wantError(2*time.Second, "127.0.4.2: it ", "secret", "127.0.4.4: connection refused")
	names.Set(s.name, s.ips[1:3]...)
	wantError(time.Hour, "secret") // all refuse, so there is nothing to wait for
}

func TestIPv6(t *testing.T) {
	t.Parallel()
	c, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skipf("needs IPv6 on loopback: %v", err)
	}
	c.Close()
	ctx, first := t.Context(), startShard(t, actors.ShardConfig{Bind: "[::1]:0", Expect: 2})
	second := startShard(t, actors.ShardConfig{Seeds: []string{first.Addr()}})
	if !strings.HasPrefix(second.Addr(), "[::1]:") {
		t.Errorf("a shard with the seed %s is at %s", first.Addr(), second.Addr())
	}
	names.Set("six.test", netip.IPv6Loopback())
	named := strings.Replace(first.Addr(), "[::1]", "six.test", 1)
	check(t, train(ctx, first.Addr(), 1), train(ctx, named, 2), reduce(ctx, named, "", ""))

	// News travels by UDP, here between the families. Gossip would not miss this shard for seconds.
	four := startShard(t, actors.ShardConfig{Bind: "127.0.0.1:0", Seeds: []string{first.Addr()}})
	awaitPeer := func(want bool) {
		t.Helper()
		ctx, cancel := context.WithTimeout(ctx, 4*time.Second)
		defer cancel()
		for peers := range second.WatchPeers(ctx) {
			if strings.Contains(fmt.Sprint(peers), four.Addr()) == want {
				return
			}
		}
		t.Fatalf("the peers are %v; want %s among them: %v", second.Peers(), four.Addr(), want)
	}
	awaitPeer(true)
	check(t, four.Stop(ctx))
	awaitPeer(false)
}
