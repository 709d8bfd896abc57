package communicator_test

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

var (
	quiet = slog.New(slog.DiscardHandler)
	sgd   = optim.SGD{Rate: 1}
	bg    = context.Background()
)

// TestMain lets the test binary stand in as a shard or a trainer of its own process.
func TestMain(m *testing.M) {
	if role := os.Getenv("BRAID_TEST_ROLE"); role != "" {
		if err := runChild(role); err != nil {
			fmt.Println("error:", err)
			os.Exit(1)
		}
		return
	}
	os.Unsetenv("BRAID_SEEDS")
	code := m.Run()
	// A gossip probe of a node that has just stopped takes seconds to give up.
	err := goleak.Find()
	for deadline := time.Now().Add(15 * time.Second); err != nil && time.Now().Before(deadline); {
		err = goleak.Find()
	}
	if err != nil {
		fmt.Println(err)
		code = 1
	}
	os.Exit(code)
}

// runChild prints a line once it is up, then obeys lines on standard input until that ends.
func runChild(role string) error {
	bind, seeds := os.Getenv("BRAID_TEST_BIND"), strings.Fields(os.Getenv("BRAID_TEST_SEEDS"))
	insecure := os.Getenv("BRAID_TEST_INSECURE") != ""
	logger := quiet
	if name := os.Getenv("BRAID_TEST_LOG"); name != "" {
		logger = slog.New(slog.NewTextHandler(os.Stderr, nil)).With("process", name)
	}
	switch config := (communicator.Config{Job: os.Getenv("BRAID_TEST_JOB"), Seeds: seeds, Insecure: insecure, Logger: logger}); role {
	case "shard":
		expect, _ := strconv.Atoi(os.Getenv("BRAID_TEST_EXPECT"))
		replicas, _ := strconv.Atoi(os.Getenv("BRAID_TEST_REPLICAS"))
		return runShard(actors.ShardConfig{
			Bind: bind, Seeds: seeds, Expect: expect, Restore: os.Getenv("BRAID_TEST_RESTORE"), Insecure: insecure, Logger: logger,
			Replicas: replicas, Witness: os.Getenv("BRAID_TEST_WITNESS") != "", Host: os.Getenv("BRAID_TEST_HOST"),
		})
	case "learner":
		return runLearner(seeds)
	case "crew":
		return runCrew(config, strings.Fields(os.Getenv("BRAID_TEST_DRILLS")))
	case "watcher":
		return runWatcher(config)
	case "hog":
		return runHog()
	case "reader":
		return runReader(config)
	}
	c, err := communicator.New(communicator.Config{
		Job: os.Getenv("BRAID_TEST_JOB"), Mode: modes[os.Getenv("BRAID_TEST_MODE")],
		Seeds: seeds, Bind: bind, Insecure: insecure, Logger: logger,
	})
	if err != nil {
		return err
	}
	w, err := c.Dense("w", make([]float32, 4), sgd)
	if err = errors.Join(err, c.Start(bg)); err != nil {
		return err
	}
	fmt.Println(c.Peers()[slices.IndexFunc(c.Peers(), func(p communicator.Peer) bool { return p.Role == "trainer" })].Addr)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		n, _ := strconv.Atoi(lines.Text())
		for range n {
			if err := w.Push(bg, filled(4, 1)); err != nil {
				return err
			}
		}
		if err := c.Flush(bg); err != nil && !errors.Is(err, communicator.ErrUnconfirmed) {
			return err
		}
		l := c.Ledger()
		fmt.Println(l.Applied, l.Unconfirmed)
	}
	return c.Stop(bg)
}

// runShard drains at a line, and stops when its input ends.
func runShard(config actors.ShardConfig) error {
	s, err := actors.StartShard(bg, config)
	if err != nil {
		return err
	}
	fmt.Println(s.Addr())
	return errors.Join(obey(func(ctx context.Context, _ string) (any, error) { return "drained", s.Drain(ctx) }), s.Stop(bg))
}

// obey prints an answer to each line of standard input, until that ends or there is an error.
func obey(answer func(ctx context.Context, line string) (any, error)) error {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		ctx, cancel := context.WithTimeout(bg, patience)
		said, err := answer(ctx, lines.Text())
		if cancel(); err != nil {
			return err
		}
		fmt.Println(said)
	}
	return nil
}

type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
	addr   string
}

// spawn starts a child. Settings are NAME=value, without the BRAID_TEST_ prefix.
func spawn(t *testing.T, role string, settings ...string) *process {
	t.Helper()
	p := launch(t, exec.Command(os.Args[0]), role, settings...)
	p.addr = p.answer()
	return p
}

func launch(t *testing.T, cmd *exec.Cmd, role string, settings ...string) *process {
	t.Helper()
	cmd.Stderr = os.Stderr
	return launchBy(t, (*exec.Cmd).Start, cmd, role, settings...)
}

func launchBy(t *testing.T, start func(*exec.Cmd) error, cmd *exec.Cmd, role string, settings ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd}
	cmd.Env = append(cmd.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	for _, s := range append(settings, "ROLE="+role) {
		cmd.Env = append(cmd.Env, "BRAID_TEST_"+s)
	}
	p.stdin, p.stdout = must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
	check(t, start(cmd))
	t.Cleanup(p.kill)
	return p
}

func (p *process) line() string {
	p.t.Helper()
	line, err := p.stdout.ReadString('\n')
	check(p.t, err)
	return strings.TrimSpace(line)
}

// answer is line, for one that must be no error.
func (p *process) answer() string {
	p.t.Helper()
	said := p.line()
	if strings.HasPrefix(said, "error") {
		p.t.Fatal(said)
	}
	return said
}

func (p *process) ask(line string) string {
	p.t.Helper()
	fmt.Fprintln(p.stdin, line)
	return p.answer()
}

// stop ends a child's input, and checks that it exits well.
func (p *process) stop() {
	p.t.Helper()
	check(p.t, p.stdin.Close())
	said, _ := io.ReadAll(p.stdout)
	if err := p.cmd.Wait(); err != nil {
		p.t.Fatalf("%v: %s", err, said)
	}
	p.reservePort()
}

// reservePort keeps the system from giving a dead node's port to another test's, which the survivors would then join.
// The port still refuses connections, and a node that asks for it by number gets it.
func (p *process) reservePort() {
	addr, err := netip.ParseAddrPort(p.addr)
	if err != nil || runtime.GOOS != "linux" || !addr.Addr().Is4() {
		return
	}
	syscall.ForkLock.RLock()
	socket := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0))
	syscall.CloseOnExec(socket)
	syscall.ForkLock.RUnlock()
	p.t.Cleanup(func() { syscall.Close(socket) })
	check(p.t, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	_ = syscall.Bind(socket, &syscall.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}) // it may be in use again, or in a namespace
}

// push has a child trainer push ones so many times and flush, and returns its ledger.
func (p *process) push(n int) (applied, unconfirmed int) {
	p.t.Helper()
	fmt.Fprintln(p.stdin, n)
	line := p.line()
	if _, err := fmt.Sscan(line, &applied, &unconfirmed); err != nil {
		p.t.Fatal(line)
	}
	return applied, unconfirmed
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
	p.reservePort()
}

// freeze returns once the process has stopped.
func (p *process) freeze() {
	check(p.t, p.cmd.Process.Signal(syscall.SIGSTOP))
	must(syscall.Wait4(p.cmd.Process.Pid, new(syscall.WaitStatus), syscall.WUNTRACED, nil))
}

func (p *process) thaw() { check(p.t, p.cmd.Process.Signal(syscall.SIGCONT)) }

// cluster starts n shard processes, and returns them with the coordinator's first.
func cluster(t *testing.T, n int, settings ...string) []*process {
	t.Helper()
	shards := []*process{spawn(t, "shard", append(settings, fmt.Sprint("EXPECT=", n))...)}
	for len(shards) < n {
		shards = append(shards, spawn(t, "shard", append(settings, "SEEDS="+shards[0].addr)...))
	}
	return shards
}

// on returns the settings of a trainer that joins through a process.
func on(seed *process) communicator.Config { return communicator.Config{Seeds: []string{seed.addr}} }

func shardHere(t *testing.T, config actors.ShardConfig) *actors.Shard {
	t.Helper()
	config.Logger = cmp.Or(config.Logger, quiet)
	s, err := actors.StartShard(t.Context(), config)
	check(t, err)
	t.Cleanup(func() { check(t, s.Stop(bg)) })
	return s
}

// trainer returns a communicator that is not started, and that stops with the test.
func trainer(t *testing.T, config communicator.Config) *communicator.Communicator {
	t.Helper()
	if config.Logger == nil {
		config.Logger = quiet
	}
	c, err := communicator.New(config)
	check(t, err)
	stopWith(t, c)
	return c
}

// stopping holds the communicators of ended tests, until they have stopped.
var stopping sync.Map

// stopWith stops a communicator when the test ends. Nothing waits for that, since leaving the gossip takes a while.
func stopWith(t *testing.T, c *communicator.Communicator) {
	ended := t.Context()
	t.Cleanup(func() {
		stopping.Store(c, nil)
		go func() {
			_ = c.Stop(ended)
			stopping.Delete(c)
		}()
	})
}

// awaitStops is for a test that measures the whole process.
func awaitStops() {
	for c := range stopping.Range {
		<-c.(*communicator.Communicator).Done()
	}
}

// stopLater begins to stop a communicator, and checks the outcome when the test ends.
func stopLater(t *testing.T, c *communicator.Communicator) {
	ctx := within(t, patience)
	stopped := later(func() error { return c.Stop(ctx) })
	t.Cleanup(func() { check(t, <-stopped) })
}

func started(t *testing.T, config communicator.Config) *communicator.Communicator {
	t.Helper()
	c := trainer(t, config)
	check(t, c.Start(t.Context()))
	return c
}

// everyLink runs a test on an embedded shard, and on two shard processes over each link.
func everyLink(t *testing.T, test func(t *testing.T, config communicator.Config)) {
	t.Run("embedded", func(t *testing.T) { test(t, communicator.Config{}) })
	for name, transport := range map[string]string{"tcp": "tcp", "shared": ""} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("BRAID_TRANSPORT", transport)
			test(t, on(cluster(t, 2)[1]))
		})
	}
}

func dense(c *communicator.Communicator, name string, n int) *communicator.Dense {
	return must(c.Dense(name, make([]float32, n), sgd))
}

func table(c *communicator.Communicator, name string, dim int) *communicator.Table {
	return must(c.Table(name, sparse.Config{Dim: dim, Rule: sgd}))
}

func values(t *testing.T, w *communicator.Dense) []float32 {
	t.Helper()
	v := make([]float32, w.Len())
	check(t, w.Pull(t.Context(), v))
	return v
}

func rowsOf(t *testing.T, emb *communicator.Table, ids ...uint64) []float32 {
	t.Helper()
	rows := make([]float32, len(ids)*emb.Dim())
	check(t, emb.Pull(t.Context(), ids, rows))
	return rows
}

func filled(n int, x float32) []float32 { return slices.Repeat([]float32{x}, n) }

func upTo(n int) []uint64 {
	ids := make([]uint64, n)
	for i := range ids {
		ids[i] = uint64(i)
	}
	return ids
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantAll(t *testing.T, got []float32, want float32) {
	t.Helper()
	if low, high := slices.Min(got), slices.Max(got); low != want || high != want {
		t.Fatalf("values run from %v to %v, want all %v", low, high, want)
	}
}

func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want one that is %q", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("error %q lacks %q", err, word)
		}
	}
}

func wantLedger(t *testing.T, c *communicator.Communicator, want communicator.Ledger) {
	t.Helper()
	got := c.Ledger()
	if got.Retried = 0; got != want {
		t.Fatalf("ledger is %+v, want %+v", got, want)
	}
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(bg, d)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw that", what)
		}
	}
}

// later runs op in the background, and returns a way to wait for it.
func later(op func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- op() }()
	return result
}

// freeAddr returns a loopback address on which nothing listens. Its port is below
// those that the system hands out, so that no other socket takes it meanwhile.
func freeAddr(t *testing.T) string {
	t.Helper()
	for {
		addr := fmt.Sprintf("127.0.0.1:%d", 20000+rand.IntN(10000))
		if l, err := net.Listen("tcp", addr); err == nil {
			check(t, l.Close())
			return addr
		}
	}
}

// journal is a log that tests can wait on.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) logger() *slog.Logger { return slog.New(slog.NewTextHandler(j, nil)) }

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (j *journal) await(t *testing.T, words string) {
	t.Helper()
	eventually(t, "the log says "+words, func() bool { return strings.Contains(j.String(), words) })
}

// fullOnly skips a test in a quick run.
func fullOnly(t *testing.T, why string) {
	t.Helper()
	if os.Getenv("BRAID_FULL") == "" {
		t.Skip(why + "; set BRAID_FULL=1")
	}
}

// atOnce runs tests that mostly wait for timers together, whatever -parallel says.
func atOnce(t *testing.T, tests map[string]func(*testing.T)) {
	var wg sync.WaitGroup
	for name, test := range tests {
		wg.Go(func() { t.Run(name, test) })
	}
	wg.Wait()
}
