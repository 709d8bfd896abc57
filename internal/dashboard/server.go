package dashboard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/status"
)

const (
	maxConnections = 256
	// A survey serves all who ask for so long.
	surveyLasts = 500 * time.Millisecond
	// takeoverEvery is how often a guest tries for the address.
	takeoverEvery = time.Second
	// A shard fetches the trainers' curves unasked, to have them once the trainers are gone.
	keepEvery, keepPerTrainer = 2 * time.Second, 250 * time.Millisecond
	// While they stand still, it does so only one time in keepIdle.
	keepIdle = 5
)

// Config describes one node's monitoring.
type Config struct {
	// Addr, or else BRAID_HTTP, is the HOST:PORT to serve. Without either, nothing is served.
	Addr string
	// Exclusive refuses to share Addr with another process. BRAID_HTTP is always shared.
	Exclusive bool
	Security  secure.Config
	// Insecure allows an address beyond loopback without keys, where only the probes answer.
	Insecure bool

	Reporter *status.Reporter
	Ready    func(context.Context) bool
	// Shard adds the cluster's figures to the metrics, and keeps the curves of trainers that have left.
	Shard bool
	Log   *slog.Logger
}

type server struct {
	Config
	*address
	ctx      context.Context
	observer status.Observer

	mu     sync.Mutex
	latest *status.Status
}

// Start runs the reporter, and serves the address if there is one, until stop. ctx bounds only the start.
func Start(ctx context.Context, config Config) (stop func(), err error) {
	config.Log = cmp.Or(config.Log, slog.Default())
	a, err := config.resolve(ctx)
	if err != nil {
		return nil, err
	}
	var l *claimed
	if a != nil {
		shares := !config.Exclusive || config.Addr == ""
		if l, err = a.listen(shares); err != nil && (!shares || !errors.Is(err, errShared)) {
			return nil, a.refusal(err)
		}
	}
	life, end := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { config.Reporter.Run(life) })
	if a != nil {
		s := &server{Config: config, address: a, ctx: life, observer: status.Observer{Reporter: config.Reporter}}
		running.Go(func() { s.run(l) })
	}
	return func() {
		end()
		running.Wait()
	}, nil
}

// run serves on l or, if that is nil, once the address is free.
func (s *server) run(l *claimed) {
	if l == nil {
		s.Reporter.Guest(s.String())
		s.Log.Info("another process serves the dashboard's address, and shows this one too if they share a cluster", "addr", s.AddrPort)
	}
	for l == nil {
		if !s.sleep(takeoverEvery) {
			return
		}
		l, _ = s.bind()
	}
	s.Reporter.Guest("")
	if !s.AddrPort.Addr().IsLoopback() && s.keys.Viewer() == "" {
		s.Log.Warn("without a secret, only /healthz and /readyz answer beyond loopback; set BRAID_SECRET for the dashboard and the metrics", "addr", s.at(l))
	} else {
		s.Log.Info("the dashboard is at http://" + s.at(l) + "/")
	}
	var keeping sync.WaitGroup
	defer keeping.Wait()
	if s.Shard {
		keeping.Go(s.keep)
	}
	web := &http.Server{
		Handler: s.routes(), ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug), MaxHeaderBytes: 32 << 10,
		ReadTimeout: 5 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 10 * time.Second,
	}
	defer context.AfterFunc(s.ctx, func() { web.Close() })()
	if err := web.Serve(netutil.LimitListener(l, maxConnections)); s.ctx.Err() == nil {
		s.Log.Error("the dashboard has stopped", "cause", err)
	}
}

func (s *server) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.ctx.Done():
		return false
	}
}

func (s *server) keep() {
	trainers, working, skipped := 0, false, 0
	for s.sleep(keepEvery + time.Duration(trainers)*keepPerTrainer) {
		before := trainers
		trainers, skipped = s.observer.Trainers(), skipped+1
		if trainers > 0 && (working || trainers != before || skipped >= keepIdle) {
			working, skipped = slices.ContainsFunc(s.survey().Trainers, func(t status.Trainer) bool { return t.Throughput > 0 }), 0
		}
	}
}

// survey obeys no request's context, since its result serves others too. Its waits are short.
func (s *server) survey() *status.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == nil || time.Since(s.latest.Time) > surveyLasts {
		s.latest = s.observer.Survey(s.ctx, true)
	}
	return s.latest
}

func (s *server) routes() http.Handler {
	private := http.NewServeMux()
	private.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = render(w, s.survey(), true, "") // it fails only if the browser has gone
	})
	private.HandleFunc("GET /status.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(s.survey())
	})
	private.Handle("GET /metrics", s.metrics())

	all := http.NewServeMux()
	all.Handle("/", s.guard(private))
	all.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	all.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), status.Patience)
		defer cancel()
		if s.Ready(ctx) {
			_, _ = io.WriteString(w, "ok\n")
		} else {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
		}
	})
	return all
}
