package communicator_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/secure/securetest"
)

// keyring is what the nodes of a cluster prove themselves with. Each gets a certificate of its own.
type keyring struct {
	secret    string
	authority *securetest.Authority
}

func (k keyring) issue() communicator.Certificates {
	if k.authority == nil {
		return communicator.Certificates{}
	}
	files := k.authority.Issue()
	return communicator.Certificates{Cert: files.Cert, Key: files.Key, CA: files.CA}
}

func (k keyring) shard(t *testing.T, config actors.ShardConfig) *actors.Shard {
	config.Secret, config.Certificates = k.secret, k.issue()
	return shardHere(t, config)
}

func (k keyring) through(seeds ...string) communicator.Config {
	return communicator.Config{Seeds: seeds, Secret: k.secret, Certificates: k.issue()}
}

// everyKeyring runs a test on each kind of keys, and perhaps on none, all at once.
func everyKeyring(t *testing.T, none bool, test func(*testing.T, keyring)) {
	ca := securetest.NewAuthority(t, "ours")
	var wg sync.WaitGroup
	for name, k := range map[string]keyring{
		"none": {}, "secret": {secret: securetest.Secret}, "certificates": {authority: ca}, "both": {securetest.Secret, ca},
	} {
		if none || k != (keyring{}) {
			wg.Go(func() { t.Run(name, func(t *testing.T) { test(t, k) }) })
		}
	}
	wg.Wait()
}

// awaitCalm returns once a cluster has so many shards, and all its copies.
func awaitCalm(t *testing.T, c *communicator.Communicator, shards int) (status communicator.Status) {
	t.Helper()
	eventually(t, "the cluster has settled", func() bool {
		var err error
		status, err = c.Status(within(t, patience))
		check(t, err)
		return len(status.Shards) == shards && status.Settled && status.Exposed == 0
	})
	return status
}

var segmentLine = regexp.MustCompile(`(?m)^(\S+) \S+ \S+ \S+ (\d+) +/memfd:braid \(deleted\)$`)

// segmentsOf returns the addresses of the shared memory that a process maps, by inode, less some that are known.
func segmentsOf(pid int, known map[string]string) map[string]string {
	text, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "maps")) // other systems have none
	segments := map[string]string{}
	for _, m := range segmentLine.FindAllStringSubmatch(string(text), -1) {
		if known[m[2]] == "" {
			segments[m[2]] = m[1]
		}
	}
	return segments
}

func TestAClusterWithKeysTrainsAndSurvivesAShard(t *testing.T) {
	for name, transport := range map[string]string{"tcp": "tcp", "shared": ""} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("BRAID_TRANSPORT", transport)
			earlier := segmentsOf(os.Getpid(), nil)
			everyKeyring(t, false, func(t *testing.T, k keyring) {
				first := k.shard(t, actors.ShardConfig{Expect: 3, Replicas: 2})
				for range 2 {
					k.shard(t, actors.ShardConfig{Seeds: []string{first.Addr()}, Replicas: 2})
				}
				a, b := pair(t, k.through(first.Addr()), split)
				check(t, a.train(3, 1), b.train(3, 1), a.Flush(a.ctx), b.Flush(b.ctx), a.holds(-6))
				if shares := len(segmentsOf(os.Getpid(), earlier)) > 0; shares != (transport == "" && runtime.GOOS == "linux") {
					t.Fatalf("shared memory is in use: %v", shares)
				}
				awaitCalm(t, a.Communicator, 3)
				check(t, first.Stop(a.ctx))
				check(t, a.train(2, 1), a.Flush(a.ctx), b.holds(-8), a.settled(5))
			})
		})
	}
}

func TestTheEnvironmentGivesTheSecret(t *testing.T) {
	t.Setenv("BRAID_SECRET", securetest.Secret)
	shard := cluster(t, 1)[0]
	if applied, _ := spawn(t, "trainer", "SEEDS="+shard.addr).push(2); applied != 2 {
		t.Fatalf("%d pushes applied", applied)
	}
	t.Setenv("BRAID_SECRET", "")
	wantError(t, trainer(t, on(shard)).Start(bg), communicator.ErrInvalid, "BRAID_SECRET is empty")
	check(t, os.Unsetenv("BRAID_SECRET"))
	wantError(t, trainer(t, on(shard)).Start(within(t, patience)), communicator.ErrUnreachable, "it has a secret", "BRAID_SECRET")
	wantAll(t, values(t, dense(started(t, keyring{secret: securetest.Secret}.through(shard.addr)), "w", 4)), -2)
}

func TestAPeerWithoutTheKeysCanReadWriteAndJoinNothing(t *testing.T) {
	t.Parallel()
	foreign := securetest.NewAuthority(t, "theirs")
	everyKeyring(t, true, func(t *testing.T, k keyring) {
		shard := k.shard(t, actors.ShardConfig{})
		member := join(t, k.through(shard.Addr()), fused)
		check(t, member.train(1, 1), member.Flush(member.ctx))
		for _, stranger := range []keyring{{}, {secret: securetest.OtherSecret}, {authority: foreign}} {
			remedy := "BRAID_SECRET"
			if stranger == k {
				continue
			} else if stranger.authority != nil && k.secret == "" {
				remedy = "--tls-ca"
			}
			// None of these waits for its timeout.
			for _, reads := range []bool{false, true} {
				config := stranger.through(shard.Addr())
				config.ReadOnly, config.Fresh, config.Timeout = reads, !reads, time.Hour
				r, err := tryJoin(t, config, fused, sgd)
				wantError(t, err, communicator.ErrUnreachable, shard.Addr(), remedy)
				check(t, r.ctx.Err())
			}
			joiner := stranger.shard(t, actors.ShardConfig{Seeds: []string{shard.Addr()}, Timeout: time.Hour})
			eventually(t, "the shard gives up", func() bool { return joiner.Err() != nil })
			wantError(t, joiner.Err(), communicator.ErrUnreachable, shard.Addr(), remedy)
		}
		if peers := shard.Peers(); len(peers) != 2 {
			t.Fatalf("the cluster has %v", peers)
		}
		check(t, member.holds(-1))
	})
}

func TestOneSeedWithOtherKeysEndsNobodyElse(t *testing.T) {
	t.Parallel()
	ours, late := keyring{secret: securetest.Secret}, freeAddr(t)
	wrong := keyring{secret: securetest.OtherSecret}.shard(t, actors.ShardConfig{})
	var log journal
	config := ours.through(wrong.Addr(), late)
	config.Logger = log.logger()
	c := trainer(t, config)
	start := later(func() error { return c.Start(within(t, patience)) })
	log.await(t, "it has another secret")
	ours.shard(t, actors.ShardConfig{Bind: late})
	check(t, <-start)
}

// tap stands in front of nodes, and records what passes, by kind.
type tap struct {
	mu   sync.Mutex
	seen map[string][]byte
}

type tapped struct {
	*tap
	kind string
}

func (t tapped) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seen[t.kind] = append(t.seen[t.kind], p...)
	return len(p), nil
}

func (t *tap) count(kind, text string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return bytes.Count(t.seen[kind], []byte(text))
}

// before returns the addresses that a node must bind and advertise to be tapped.
func (t *tap) before(test *testing.T) (bind, advertise string) {
	bind, advertise = freeAddr(test), freeAddr(test)
	tcp, udp := must(net.Listen("tcp", advertise)), must(net.ListenPacket("udp", advertise))
	test.Cleanup(func() {
		tcp.Close()
		udp.Close()
	})
	go func() {
		to, packet := must(net.ResolveUDPAddr("udp", bind)), make([]byte, 1<<16)
		for n, _, err := udp.ReadFrom(packet); err == nil; n, _, err = udp.ReadFrom(packet) {
			must(tapped{t, "packets"}.Write(packet[:n]))
			_, _ = udp.WriteTo(packet[:n], to)
		}
	}()
	go func() {
		for c, err := tcp.Accept(); err == nil; c, err = tcp.Accept() {
			go t.relay(c, bind)
		}
	}()
	return bind, advertise
}

func (t *tap) relay(outer net.Conn, addr string) {
	defer outer.Close()
	first := make([]byte, 1)
	if _, err := outer.Read(first); err != nil {
		return
	}
	inner, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	record := tapped{t, "streams"}
	if first[0] == 'B' {
		record.kind = "links"
	}
	go func() {
		defer inner.Close()
		_, _ = io.Copy(inner, io.TeeReader(io.MultiReader(bytes.NewReader(first), outer), record))
	}()
	_, _ = io.Copy(outer, io.TeeReader(inner, record))
}

func TestKeysLeaveNoPlainTextOnTheWire(t *testing.T) {
	t.Setenv("BRAID_TRANSPORT", "tcp")
	const job, grad = "a-job-worth-hiding", 1.2345
	// Gossip compresses its streams, so what shows of those is the name of a field around that.
	plain := [][2]string{
		{"links", job}, {"links", string(must(binary.Append(nil, binary.LittleEndian, filled(4, grad))))},
		{"packets", "SeqNo"}, {"packets", "shard-"}, {"streams", "Algo"},
	}
	everyKeyring(t, true, func(t *testing.T, k keyring) {
		wire := &tap{seen: map[string][]byte{}}
		bind, advertise := wire.before(t)
		k.shard(t, actors.ShardConfig{Bind: bind, Advertise: advertise})
		config := k.through(advertise)
		config.Job = job
		config.Bind, config.Advertise = wire.before(t)
		r := join(t, config, fused)
		check(t, r.train(1, grad), r.Flush(r.ctx), r.holds(-grad))
		if k == (keyring{}) {
			for _, p := range plain {
				eventually(t, "the tap shows "+p[1], func() bool { return wire.count(p[0], p[1]) > 0 })
			}
			return
		}
		// Without a secret, packets go over TLS.
		eventually(t, "gossip has passed", func() bool {
			return wire.count("packets", "\xf4\x05braid") >= 12 || wire.count("streams", "braid-packets") >= 2
		})
		check(t, r.Stop(r.ctx))
		for _, p := range append(plain, [2]string{"", securetest.Secret}) {
			for _, kind := range []string{"links", "packets", "streams"} {
				if wire.count(kind, p[1]) > 0 {
					t.Errorf("%q shows in %s", p[1], kind)
				}
			}
		}
	})
}

func TestGarbageAndIdlersDisturbNoTraining(t *testing.T) {
	t.Parallel()
	everyKeyring(t, true, func(t *testing.T, k keyring) {
		shard := k.shard(t, actors.ShardConfig{})
		r, random := join(t, k.through(shard.Addr()), fused), rand.NewChaCha8([32]byte{})
		// Each of these gets past one more check than noise would: those of links, TLS, and gossip's kinds of message.
		openings := []string{"", "GET / HTTP/1.1\r\n", "B", "BRAID\x20\x00", "B\x16\x03\x01\x00\x20", "\x16\x03\x01\x00\x20", "\xf4"}
		for kind := range byte(14) {
			openings = append(openings, "\xf4\x05braid"+string(kind))
		}
		for _, opening := range openings {
			for _, size := range []int{0, 1, 40, 1200} {
				noise := make([]byte, size)
				must(random.Read(noise))
				for _, network := range []string{"tcp", "udp"} {
					c := must(net.Dial(network, shard.Addr()))
					_, _ = c.Write(append([]byte(opening), noise...)) // the shard may hang up first
					if t.Cleanup(func() { c.Close() }); size > 1 {
						c.Close()
					}
				}
			}
			check(t, r.train(1, 1))
		}
		check(t, r.Flush(r.ctx), r.settled(len(openings)), shard.Err())
		check(t, join(t, k.through(shard.Addr()), fused).holds(-float32(len(openings))))
		if peers := shard.Peers(); len(peers) != 3 {
			t.Fatalf("the cluster has %v", peers)
		}
	})
}

func TestListeningBeyondLoopbackIsRefusedWithoutKeys(t *testing.T) {
	_, shardErr := actors.StartShard(bg, actors.ShardConfig{Bind: "0.0.0.0:0"})
	for _, err := range []error{shardErr, trainer(t, communicator.Config{Bind: "0.0.0.0:0"}).Start(bg)} {
		wantError(t, err, communicator.ErrInvalid, "BRAID_SECRET", "certificates", "--insecure")
	}
}

func sharesMemory(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the shared-memory link needs Linux")
	}
	t.Setenv("BRAID_TRANSPORT", "")
}

func TestSharedMemoryVanishesWithItsProcesses(t *testing.T) {
	sharesMemory(t)
	here := shardHere(t, actors.ShardConfig{})
	child := spawn(t, "trainer", "SEEDS="+here.Addr())
	// A memory file has no path, so it lasts only as long as somebody maps it.
	segments := segmentsOf(child.cmd.Process.Pid, nil)
	mapped := func() int { return len(segmentsOf(os.Getpid(), nil)) - len(segmentsOf(os.Getpid(), segments)) }
	if len(segments) != 1 || mapped() != 1 {
		t.Fatalf("the trainer maps %v, and the shard %d of them", segments, mapped())
	}
	child.kill()
	check(t, here.Stop(bg))
	eventually(t, "the shard lets go of the segment", func() bool {
		runtime.GC()
		return mapped() == 0
	})

	shard := cluster(t, 1)[0]
	peers := started(t, on(shard)).Peers()
	name := peers[slices.IndexFunc(peers, func(p communicator.Peer) bool { return p.Role == "shard" })].Name
	listens := func() bool { return strings.Contains(string(must(os.ReadFile("/proc/net/unix"))), "@braid/"+name) }
	before := listens()
	if shard.kill(); !before || listens() {
		t.Fatalf("the shard's socket was there: %v; and is: %v", before, listens())
	}
}

func TestSharedMemoryIsPrivateToItsUser(t *testing.T) {
	if sharesMemory(t); os.Geteuid() != 0 {
		t.Skip("starting a process as another user needs root")
	}
	shard := cluster(t, 1)[0]
	cmd := exec.Command("/proc/self/exe") // the other user may not enter the binary's folder
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	other := launch(t, cmd, "trainer", "SEEDS="+shard.addr)
	other.line()
	pid := shard.cmd.Process.Pid
	if applied, _ := other.push(1); applied != 1 || len(segmentsOf(pid, nil)) > 0 {
		t.Fatalf("another user had %d pushes applied, and shares %v", applied, segmentsOf(pid, nil))
	}
	spawn(t, "trainer", "SEEDS="+shard.addr)
	segments := segmentsOf(pid, nil)
	if len(segments) != 1 {
		t.Fatalf("the same user shares %v", segments)
	}
	for _, addresses := range segments {
		info, err := os.Stat(filepath.Join("/proc", strconv.Itoa(pid), "map_files", addresses))
		if os.IsPermission(err) {
			t.Skip("seeing a segment's mode needs CAP_SYS_ADMIN")
		}
		if check(t, err); info.Mode().Perm() != 0o600 {
			t.Fatalf("the segment's mode is %v", info.Mode())
		}
	}
}
