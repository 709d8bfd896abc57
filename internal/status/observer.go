package status

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/wire"
)

const (
	// Patience is how long a node has to answer.
	Patience = 3 * time.Second
	// MaxTracks bounds the trainers of a job whose curves are fetched and drawn.
	MaxTracks = 12

	maxAsking   = 128
	maxReport   = 32 << 20
	maxDeparted = 4 * MaxTracks
)

// Observer looks at a cluster from one node. It is safe for concurrent use.
type Observer struct {
	*Reporter

	mu       sync.Mutex
	present  []*Report // with curves, as of the last survey for those
	departed []*Report // oldest first
}

// answer is what came of asking one node. It has no report if the node is silent, gone, or has none to give.
type answer struct {
	membership.Member
	report *Report
	silent bool
}

// survey is all that a Status is made of.
type survey struct {
	cluster *wire.Status // nil if there is no coordinator, or it gave no answer
	failure error
	answers []answer
}

// Survey asks the coordinator and every node. With curves, it also has those of trainers that were here before.
func (o *Observer) Survey(ctx context.Context, curves bool) *Status {
	s := o.survey(ctx, curves, func(membership.Member) bool { return true })
	status := s.assemble()
	if curves {
		status.addTracks(o.remember(s.answers))
	}
	return status
}

// Conclude is Survey for a job that has ended, whose trainers' last reports are at hand.
func (o *Observer) Conclude(ctx context.Context, job string, reports []*Report) *Status {
	s := o.survey(ctx, false, func(m membership.Member) bool { return m.Shard })
	for i, a := range s.answers {
		if a.report != nil {
			s.answers[i].report = &Report{Name: a.Name, Shard: a.report.Shard}
		}
	}
	if s.cluster != nil {
		only := &wire.Status{Members: s.cluster.Members, Replicas: s.cluster.Replicas, Exposed: s.cluster.Exposed, Losses: s.cluster.Losses,
			Seated: s.cluster.Seated, Moving: s.cluster.Moving, Jobs: []string{job}}
		for _, j := range s.cluster.Details {
			if j.Name == job {
				only.Details = append(only.Details, &wire.Status_Job{Name: job, Placements: j.Placements, Seats: j.Seats})
			}
		}
		s.cluster = only
	}
	for _, r := range reports {
		r.Trainer.Health, r.Trainer.WaitingFor, r.Shard, r.Stuck = Finished, "", nil, 0
		s.answers = append(s.answers, answer{Member: membership.Member{Name: r.Name, Addr: r.Trainer.Addr, Member: &wire.Member{Job: job}}, report: r})
	}
	status := s.assemble()
	status.addTracks(reports)
	return status
}

// Guests returns the reports of the other processes on this host that were given the HTTP address which this one serves.
func (o *Observer) Guests(ctx context.Context, addr string) (reports []*Report) {
	p := o.place.Load()
	if p == nil {
		return nil
	}
	self := p.View.Select(func(m membership.Member) bool { return m.Name == p.Name })
	near := p.View.Select(func(m membership.Member) bool {
		return len(self) > 0 && m.Name != p.Name && ipOf(m.Addr) == ipOf(self[0].Addr)
	})
	for _, a := range o.askAll(ctx, p, near, false) {
		if a.report != nil && a.report.Guest == addr {
			reports = append(reports, a.report)
		}
	}
	return reports
}

// Trainers counts those that gossip shows, ranks included.
func (o *Observer) Trainers() int {
	p := o.place.Load()
	if p == nil {
		return 0
	}
	return len(p.View.Select(trains))
}

func trains(m membership.Member) bool { return m.Job != "" && !m.ReadOnly }

func ipOf(addr string) string {
	ip, _, _ := net.SplitHostPort(addr)
	return ip
}

// OnlyRanks reports whether gossip shows a collective group and no shard, so that there is no coordinator to wait for.
func OnlyRanks(view *membership.View) bool {
	return len(view.Select(func(m membership.Member) bool { return m.Shard })) == 0 &&
		len(view.Select(func(m membership.Member) bool { return m.Run != 0 })) > 0
}

func (o *Observer) survey(ctx context.Context, curves bool, wanted func(membership.Member) bool) (s survey) {
	p := o.place.Load()
	if p == nil {
		return s
	}
	var asking sync.WaitGroup
	if p.Cluster != nil && !OnlyRanks(p.View) {
		asking.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, Patience)
			defer cancel()
			s.cluster, s.failure = p.Cluster(ctx)
		})
	}
	members := p.View.Select(wanted)
	if p.Cluster == nil && !p.View.Has(p.Name) { // a rank that is alone has no gossip
		members = append(members, membership.Member{Name: p.Name, Member: &wire.Member{Job: p.Job, Run: 1}})
	}
	answers := o.askAll(ctx, p, members, curves)
	asking.Wait()

	// A trainer that the job has and gossip lacks is either very new, or lost.
	var missing []membership.Member
	for _, job := range s.cluster.GetDetails() {
		for _, name := range job.Trainers {
			m := membership.Member{Name: name, Member: &wire.Member{Job: job.Name}}
			if wanted(m) && !slices.ContainsFunc(members, func(known membership.Member) bool { return known.Name == name }) {
				missing = append(missing, m)
			}
		}
	}
	s.answers = slices.Concat(answers, o.askAll(ctx, p, missing, curves))
	return s
}

func (o *Observer) askAll(ctx context.Context, p *Place, members []membership.Member, curves bool) []answer {
	answers, tracks := make([]answer, len(members)), map[string]int{}
	var asking errgroup.Group
	asking.SetLimit(maxAsking)
	for i, m := range members {
		if trains(m) {
			tracks[m.Job]++
		}
		curves := curves && tracks[m.Job] <= MaxTracks
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, Patience)
			defer cancel()
			answers[i] = o.ask(ctx, p, m, curves)
			return nil
		})
	}
	_ = asking.Wait() // none fails
	return answers
}

func (o *Observer) ask(ctx context.Context, p *Place, m membership.Member, curves bool) answer {
	switch {
	case m.Seed:
		return answer{Member: m}
	case m.Name == p.Name:
		return answer{Member: m, report: o.Report(ctx, curves)}
	}
	for m.Addr == "" {
		members, changed := p.View.Members()
		if i := slices.IndexFunc(members, func(known membership.Member) bool { return known.Name == m.Name }); i >= 0 {
			m = members[i]
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return answer{Member: m, silent: true}
		}
	}
	topic, report := reportTopic, new(Report)
	if curves {
		topic = curvesTopic
	}
	pipe, err := p.Dialer.Pipe(ctx, m.Endpoint(), topic)
	if err == nil {
		defer pipe.Close()
		defer context.AfterFunc(ctx, func() { pipe.Close() })()
		err = json.NewDecoder(io.LimitReader(pipe, maxReport)).Decode(report)
	}
	if err != nil {
		// One that hangs up has just ended, which gossip takes a while to tell.
		return answer{Member: m, silent: ctx.Err() != nil || cutOff(err)}
	}
	return answer{Member: m, report: report}
}

func cutOff(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout() || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH)
}

// remember returns the reports with curves: of the trainers that answered, and of those that did earlier in the same run.
func (o *Observer) remember(answers []answer) []*Report {
	var present []*Report
	for _, a := range answers {
		if r := a.report; r != nil && r.Trainer != nil && len(r.Curves) > 0 && !a.ReadOnly {
			present = append(present, r)
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	sameNode := func(r *Report) func(*Report) bool { return func(s *Report) bool { return s.Name == r.Name } }
	inJob := func(r *Report) func(*Report) bool {
		return func(s *Report) bool { return s.Trainer.Job == r.Trainer.Job }
	}
	known := slices.Concat(o.departed, o.present)
	o.departed = slices.DeleteFunc(slices.Clone(known), func(r *Report) bool {
		// A run is over once the job has trainers again, and none that was seen before.
		renewed := slices.ContainsFunc(present, inJob(r)) &&
			!slices.ContainsFunc(present, func(s *Report) bool { return inJob(r)(s) && slices.ContainsFunc(known, sameNode(s)) })
		return renewed || slices.ContainsFunc(present, sameNode(r))
	})
	o.present, o.departed = present, o.departed[max(0, len(o.departed)-maxDeparted):]
	return slices.Concat(present, o.departed)
}
