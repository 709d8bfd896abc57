package status

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

const (
	// A trainer that has neither worked nor waited for a window is sampled less often.
	sampleEvery, sampleIdle = 100 * time.Millisecond, 500 * time.Millisecond
	maxScalars              = 64

	// The topics of the pipes on which a report is asked for.
	reportTopic, curvesTopic = "report", "report with curves"
)

// ReporterOf returns that of a *communicator.Communicator, which keeps it out of its API.
var ReporterOf func(communicator any) *Reporter

// Subject is the trainer or rank that a Reporter watches. Its methods do not wait.
type Subject interface {
	Counts() Counts
	// Uses lists the variables in an order that lasts. It leaves out their rates.
	Uses() []Use
	// Describe fills in what needs no history, in the report and its Trainer.
	Describe(*Report)
}

// Place is a process's node in a cluster.
type Place struct {
	Name, Job string
	View      *membership.View
	Dialer    link.Dialer
	// Cluster asks the coordinator, in detail. It is nil on a rank.
	Cluster func(context.Context) (*wire.Status, error)
	// Holdings is nil unless the node serves partitions.
	Holdings func(context.Context) (*Holdings, error)
}

// Reporter speaks for one node. It is safe for concurrent use.
type Reporter struct {
	subject Subject
	place   atomic.Pointer[Place]
	guest   atomic.Pointer[string]

	mu      sync.Mutex
	label   string
	history history
	marks   [2]mark // the older is up to a window old
	scalars map[string]*scalar
}

// mark is the variables' counts at some time, to measure rates from.
type mark struct {
	at   time.Time
	uses []Use
}

// NewReporter returns a reporter of a subject, which is nil on a shard or an onlooker.
func NewReporter(subject Subject, label string) *Reporter {
	return &Reporter{subject: subject, label: label, scalars: map[string]*scalar{}}
}

// Settle gives the reporter its node, before that listens.
func (r *Reporter) Settle(p Place) {
	p.Dialer.TCPOnly, p.Dialer.Traffic = true, nil // a few bytes need no shared memory
	r.place.Store(&p)
}

// Label gives the trainer a name that its user knows, such as "part 0".
func (r *Reporter) Label(label string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.label = label
}

// Guest notes the HTTP address that another process serves for this one, or "".
func (r *Reporter) Guest(addr string) { r.guest.Store(&addr) }

// Scalar notes a value of the program's.
func (r *Reporter) Scalar(name string, value float64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.scalars[name]
	if s == nil {
		if err := protocol.CheckName("scalar", name); err != nil {
			return err
		}
		if len(r.scalars) == maxScalars {
			return protocol.Errorf(protocol.ErrInvalid, "%q would pass the limit of %d scalars; report new values under the same name", name, maxScalars)
		}
		s = &scalar{width: time.Millisecond}
		r.scalars[name] = s
	}
	s.add(time.Now(), value)
	return nil
}

// Run samples the subject, if there is one, until ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	if r.subject == nil {
		return
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	var last sample
	for active, marked := time.Now(), (time.Time{}); ; {
		select {
		case <-timer.C:
		case <-ctx.Done():
			return
		}
		now := sample{r.subject.Counts(), time.Now()}
		if now.Steps != last.Steps || now.Payloads != last.Payloads || now.Waiting {
			active = now.at
		}
		if last = now; now.at.Sub(active) < window {
			timer.Reset(sampleEvery)
		} else {
			timer.Reset(sampleIdle)
		}
		r.mu.Lock()
		r.history.add(now)
		r.mu.Unlock()
		if now.at.Sub(marked) >= window/2 {
			r.mark(mark{now.at, r.subject.Uses()})
			marked = now.at
		}
	}
}

func (r *Reporter) mark(m mark) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.marks = [2]mark{r.marks[1], m}; r.marks[0].at.IsZero() {
		r.marks[0] = m
	}
}

// Report describes the process. It lacks what a shard could not count within ctx.
func (r *Reporter) Report(ctx context.Context, curves bool) *Report {
	report := new(Report)
	if guest := r.guest.Load(); guest != nil {
		report.Guest = *guest
	}
	p := r.place.Load()
	if p == nil {
		return report
	}
	if report.Name = p.Name; p.Holdings != nil {
		report.Shard, _ = p.Holdings(ctx)
	}
	if r.subject == nil {
		return report
	}
	t := &Trainer{Scalars: map[string]Number{}}
	report.Trainer, report.Uses = t, r.subject.Uses()
	r.subject.Describe(report)
	counts := r.subject.Counts()
	t.Name, t.Job = p.Name, p.Job
	for _, self := range p.View.Select(func(m membership.Member) bool { return m.Name == p.Name }) {
		t.Addr = self.Addr
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	now := sample{counts, time.Now()}
	pace := r.history.pace(now)
	report.Pace, report.Stuck = pace, r.history.stuck(now)
	t.Steps, t.Throughput, t.Waiting = now.Steps, ratio(pace.Steps, pace.Seconds), ratio(pace.Waits, pace.Samples)
	if t.Label == "" {
		t.Label = r.label
	}
	since := r.marks[0]
	for i := range report.Uses {
		use, before := &report.Uses[i], uint64(0)
		if i < len(since.uses) {
			before = since.uses[i].Updates
		}
		use.Rate = ratio(grown(before, use.Updates), now.at.Sub(since.at).Seconds())
	}
	for _, name := range slices.Sorted(maps.Keys(r.scalars)) {
		if t.Scalars[name] = Number(r.scalars[name].last); curves {
			report.Curves = append(report.Curves, r.scalars[name].curve(name))
		}
	}
	if curves {
		report.Curves = append(report.Curves, r.history.curves(now)...)
	}
	return report
}

func ratio[A, B int | int64 | uint64 | float64](a A, b B) float64 {
	if b <= 0 {
		return 0
	}
	return float64(a) / float64(b)
}

// Serve answers a pipe that asks for a report and closes it, or returns false for any other. A nil Reporter answers none.
func (r *Reporter) Serve(ctx context.Context, pipe *link.Pipe) bool {
	if pipe.Topic != reportTopic && pipe.Topic != curvesTopic {
		return false
	}
	defer pipe.Close()
	if r != nil {
		ctx, cancel := context.WithTimeout(ctx, Patience)
		defer cancel()
		defer context.AfterFunc(ctx, func() { pipe.Close() })()
		_ = json.NewEncoder(pipe).Encode(r.Report(ctx, pipe.Topic == curvesTopic)) // the caller sees what is missing
	}
	return true
}
