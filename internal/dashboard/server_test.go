package dashboard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"go.uber.org/goleak"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/dashboard"
	"github.com/braid-ml/braid/internal/netlab"
	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/status"
	"github.com/braid-ml/braid/optim"
)

const (
	secret = "correct horse: battery staple"
	// awkward is a name with all that means something to HTML, Prometheus or a terminal.
	awkward = "</title><img src=/x id=made>&amp; \"q\" \\ {a=1}\n\x1b[2J 名前"
)

func TestMain(m *testing.M) {
	for _, name := range []string{"BRAID_SEEDS", "BRAID_SECRET", "BRAID_HTTP"} {
		os.Unsetenv(name)
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until the condition holds. Its limit is only there to explain a hang.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func freeAddress(t *testing.T) string {
	return must(dashboard.Reserve(t.Context(), dashboard.Config{Addr: "127.0.0.1:0"}))
}

// request returns 0 if nothing listens.
func request(method, url string, edit func(*http.Request)) (code int, body string) {
	r := must(http.NewRequest(method, url, nil))
	if r.Close = true; edit != nil {
		edit(r)
	}
	answer, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0, err.Error()
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(answer.Body)
	return answer.StatusCode, string(text)
}

func get(addr, path string) (int, string) { return request(http.MethodGet, "http://"+addr+path, nil) }

func wantProbes(t *testing.T, addr string, ready bool) {
	t.Helper()
	eventually(t, "the probes", func() bool {
		code, body := get(addr, "/readyz")
		return ready && code == 200 && body == "ok\n" || !ready && code == 503 && body == "not ready\n"
	})
	if code, body := get(addr, "/healthz"); code != 200 || body != "ok\n" {
		t.Errorf("/healthz: %d %q", code, body)
	}
}

func shard(t *testing.T, config actors.ShardConfig) *actors.Shard {
	s := must(actors.StartShard(t.Context(), config))
	t.Cleanup(func() { _ = s.Stop(context.Background()) })
	return s
}

func trainer(t *testing.T, config communicator.Config) *communicator.Communicator {
	c := must(communicator.New(config))
	t.Cleanup(func() { _ = c.Stop(context.Background()) })
	return c
}

// train has a new trainer make steps, with a falling loss.
func train(t *testing.T, config communicator.Config, steps int) *communicator.Communicator {
	c := trainer(t, config)
	w := must(c.Dense(awkward, []float32{0}, optim.SGD{Rate: 1}))
	check(t, c.Start(t.Context()))
	for step := range steps {
		check(t, errors.Join(w.Push(t.Context(), []float32{1}), c.Step(t.Context()), c.Flush(t.Context()), c.Report("loss", 1/float64(step+1))))
	}
	return c
}

// scrape returns a metric's values by one of their labels, as Prometheus's own parser reads them.
func scrape(t *testing.T, addr, metric, label string) map[string]float64 {
	t.Helper()
	values := map[string]float64{}
	if code, text := get(addr, "/metrics"); code != 0 {
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(strings.NewReader(text))
		check(t, err)
		for _, m := range families[metric].GetMetric() {
			for _, l := range m.Label {
				if l.GetName() == label {
					values[l.GetValue()] = m.GetGauge().GetValue() + m.GetCounter().GetValue()
				}
			}
		}
	}
	return values
}

func TestProbes(t *testing.T) {
	t.Parallel()
	shardHTTP, trainerHTTP := freeAddress(t), freeAddress(t)
	first := shard(t, actors.ShardConfig{HTTP: shardHTTP, Expect: 2})
	c := trainer(t, communicator.Config{Seeds: []string{first.Addr()}, HTTP: trainerHTTP})
	started := make(chan error, 1)
	go func() { started <- c.Start(t.Context()) }()
	wantProbes(t, shardHTTP, false)
	wantProbes(t, trainerHTTP, false)

	shard(t, actors.ShardConfig{Seeds: []string{first.Addr()}})
	check(t, <-started)
	wantProbes(t, shardHTTP, true)
	wantProbes(t, trainerHTTP, true)

	check(t, errors.Join(c.Suspend(t.Context()), first.Drain(t.Context())))
	wantProbes(t, shardHTTP, false)
	wantProbes(t, trainerHTTP, false)

	check(t, errors.Join(c.Stop(t.Context()), first.Stop(t.Context())))
	for _, addr := range []string{shardHTTP, trainerHTTP} {
		if _, err := dashboard.Reserve(t.Context(), dashboard.Config{Addr: addr}); err != nil {
			t.Errorf("the address is not free again: %v", err)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	addr := freeAddress(t)
	c := train(t, communicator.Config{Job: awkward, HTTP: addr}, 5)
	check(t, errors.Join(c.Report(awkward, math.NaN()), c.Report("huge", math.MaxFloat64), c.Report("huge", -math.MaxFloat64), c.Report("tiny", 5e-324)))

	if got := scrape(t, addr, "braid_scalar", "name"); got["loss"] != 0.2 || !math.IsNaN(got[awkward]) {
		t.Errorf("scalars %v", got)
	}
	for metric, label := range map[string]string{"braid_pushes_applied_total": "job_name", "braid_variable_updates_total": "variable"} {
		if got := scrape(t, addr, metric, label); got[awkward] != 5 {
			t.Errorf("%s: %v", metric, got)
		}
	}
	var s status.Status
	if _, text := get(addr, "/status.json"); json.Unmarshal([]byte(text), &s) != nil || s.Variables[0].Name != awkward || s.Trainers[0].Scalars[awkward].Finite() {
		t.Errorf("status %s", text)
	}
	_, page := get(addr, "/")
	if !strings.Contains(page, "&lt;img src=/x") || !strings.HasSuffix(strings.TrimSpace(page), "</html>") {
		t.Errorf("the page lacks the name, or its end: %s", page)
	}
	for _, bad := range []string{"<img", "\x1b", "://", `"NaN`, "MNaN", " NaNh", " NaNL", "Inf "} {
		if strings.Contains(strings.ReplaceAll(page, "NaN or Inf ", ""), bad) {
			t.Errorf("the page has %q", bad)
		}
	}
}

func TestLoopbackIsReadOnlyAndKnowsItsName(t *testing.T) {
	t.Parallel()
	addr := freeAddress(t)
	shard(t, actors.ShardConfig{HTTP: addr})
	for _, path := range []string{"/", "/metrics", "/status.json"} {
		for host, want := range map[string]int{addr: 200, "LocalHost:9": 200, "[::1]:9": 200, "example.com": 403, "localhost.example.com:80": 403, "127.0.0.1.example.com": 403} {
			if code, _ := request(http.MethodGet, "http://"+addr+path, func(r *http.Request) { r.Host = host }); code != want {
				t.Errorf("%s as %s: %d, want %d", path, host, code, want)
			}
		}
		if code, _ := request(http.MethodPost, "http://"+addr+path, nil); code != http.StatusMethodNotAllowed {
			t.Errorf("POST %s: %d", path, code)
		}
	}
	if got := scrape(t, addr, "braid_findings", "kind"); len(got) != len(status.Kinds) {
		t.Errorf("findings %v", got)
	}
}

func TestBeyondLoopbackNeedsTheSecret(t *testing.T) {
	t.Parallel()
	viewer := must(secure.Load(secure.Config{Secret: secret})).Viewer()
	basic := func(password string) string {
		r := &http.Request{Header: http.Header{}}
		r.SetBasicAuth("anyone", password)
		return r.Header.Get("Authorization")
	}
	try := func(guarded http.Handler, authorization string, want int) {
		t.Helper()
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil)
		r.Header.Set("Authorization", authorization)
		if guarded.ServeHTTP(w, r); w.Code != want || (w.Header().Get("WWW-Authenticate") != "") != (want == 401) {
			t.Errorf("%q: %d %v, want %d", authorization, w.Code, w.Header(), want)
		}
	}
	open := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	guarded := must(dashboard.Guard(t.Context(), dashboard.Config{Addr: ":8080", Security: secure.Config{Secret: secret}}, open))
	for authorization, want := range map[string]int{
		basic(secret): 200, basic(viewer): 200, "Bearer " + secret: 200, "bearer " + viewer: 200,
		"": 401, basic(""): 401, "Bearer": 401, basic(secret + "x"): 401, secret: 401,
	} {
		try(guarded, authorization, want)
	}
	keyless := must(dashboard.Guard(t.Context(), dashboard.Config{Addr: ":8080", Insecure: true}, open))
	try(keyless, "", 403)
	try(keyless, basic(""), 403)
}

func TestFromAnotherHost(t *testing.T) {
	t.Parallel()
	lab, err := netlab.New(2, netlab.Link{Rate: 1e9})
	if err != nil {
		t.Skip("network namespaces need Linux and root:", err)
	}
	defer lab.Close()
	var stop func()
	check(t, lab.Hosts[0].Do(func() (err error) {
		stop, err = dashboard.Start(t.Context(), dashboard.Config{
			Addr: ":8080", Security: secure.Config{Secret: secret}, Reporter: status.NewReporter(nil, ""), Ready: func(context.Context) bool { return true },
		})
		return err
	}))
	defer stop()
	addr := netip.AddrPortFrom(lab.Hosts[0].Addr, 8080)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (c net.Conn, err error) {
		err = lab.Hosts[1].Do(func() (err error) {
			c, err = net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(addr))
			return err
		})
		return c, err
	}}}
	for path, bare := range map[string]int{"/healthz": 200, "/readyz": 200, "/": 401, "/metrics": 401, "/status.json": 401} {
		for user, want := range map[*url.Userinfo]int{nil: bare, url.UserPassword("me", secret): 200} {
			answer, err := client.Get((&url.URL{Scheme: "http", User: user, Host: addr.String(), Path: path}).String())
			check(t, err)
			if answer.Body.Close(); answer.StatusCode != want {
				t.Errorf("%s as %v: %d, want %d", path, user, answer.StatusCode, want)
			}
		}
	}
}

func TestShardKeepsTheCurvesOfThoseWhoLeft(t *testing.T) {
	if os.Getenv("BRAID_FULL") == "" {
		t.Skip("it takes seconds; set BRAID_FULL=1")
	}
	t.Parallel()
	addr := freeAddress(t)
	s := shard(t, actors.ShardConfig{HTTP: addr})
	c := train(t, communicator.Config{Seeds: []string{s.Addr()}}, 4)
	time.Sleep(dashboard.KeepEvery + 2*time.Second) // to look any sooner would itself fetch them
	check(t, c.Stop(t.Context()))
	if _, page := get(addr, "/"); !strings.Contains(page, "<b>loss</b>") || strings.Contains(page, "card trainer") {
		t.Errorf("want the curves without their trainer: %s", page)
	}
}

func TestBadAddresses(t *testing.T) {
	t.Parallel()
	other, taken := must(net.Listen("tcp", "127.0.0.1:0")), freeAddress(t)
	defer other.Close()
	seeds := []string{shard(t, actors.ShardConfig{HTTP: taken}).Addr()}
	for addr, want := range map[string]string{
		"8080": "want HOST:PORT", "127.0.0.1:99999": "want HOST:PORT", "0.0.0.0:0": "need a secret", other.Addr().String(): "address already in use", taken: "another process has it",
	} {
		_, err := actors.StartShard(t.Context(), actors.ShardConfig{HTTP: addr})
		failures := []error{err, trainer(t, communicator.Config{HTTP: addr}).Start(t.Context())}
		if addr != taken { // which these would share
			_, err = collective.Init(t.Context(), collective.Config{HTTP: addr})
			failures = append(failures, err, trainer(t, communicator.Config{HTTP: addr, Seeds: seeds}).Start(t.Context()))
		}
		for _, err := range failures {
			if !errors.Is(err, communicator.ErrInvalid) || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", addr, err, want)
			}
		}
	}
}

func TestAPortThatIsBeingClosedIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closing := must(net.ListenPacket("udp", fmt.Sprint("127.0.0.1:", 30000+os.Getpid()%2000))) // below those that the system hands out
		addr := closing.LocalAddr().String()
		time.AfterFunc(25*time.Millisecond, func() { closing.Close() })
		if got, err := dashboard.Reserve(t.Context(), dashboard.Config{Addr: addr}); got != addr {
			t.Errorf("got %q and %v, want %s", got, err, addr)
		}
	})
}

func TestTrainersShareAnAddress(t *testing.T) {
	config := communicator.Config{Seeds: []string{shard(t, actors.ShardConfig{}).Addr()}}
	train(t, config, 100) // it was given no address
	addr := freeAddress(t)
	t.Setenv("BRAID_HTTP", addr)
	trainers := []*communicator.Communicator{train(t, config, 1), train(t, config, 2), train(t, config, 4)}
	shows := func(steps float64) func() bool {
		return func() bool {
			sum := 0.0
			for _, n := range scrape(t, addr, "braid_steps_total", "node") {
				sum += n
			}
			return sum == steps
		}
	}
	eventually(t, "the metrics of all three", shows(7))
	check(t, trainers[0].Stop(t.Context()))
	eventually(t, "another to take over", shows(6))
}

func TestRankAlone(t *testing.T) {
	t.Parallel()
	addr := freeAddress(t)
	g := must(collective.Init(t.Context(), collective.Config{HTTP: addr, Name: "ring"}))
	defer g.Close()
	check(t, errors.Join(collective.Allreduce(t.Context(), g, "x", []float32{1, 2}, collective.Sum), g.Report("loss", 3)))
	wantProbes(t, addr, true)
	if got := scrape(t, addr, "braid_sent_bytes_total", "job_name"); got["ring"] != 8 {
		t.Errorf("bytes %v", got)
	}
	if _, page := get(addr, "/"); !strings.Contains(page, "rank 0: last 3") {
		t.Errorf("the page lacks the loss: %s", page)
	}
	check(t, g.Suspend(t.Context()))
	wantProbes(t, addr, false)
}
