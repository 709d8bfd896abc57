package communicator_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/optim"
)

// drill is a job whose values are known after any number of steps.
type drill struct {
	trainers    int
	mode        communicator.Mode
	rule        optim.Rule // sgd, if nil
	compression communicator.Compression
	want        func(d drill, steps int) float32
	// tolerance is for what rounds. It is well under what one push moves.
	tolerance float64
}

var drills = map[string]drill{
	"async":      {trainers: 3, mode: communicator.Async{}, want: sumOfPushes},
	"bounded":    {trainers: 2, mode: communicator.Bounded{Staleness: 1}, want: sumOfPushes},
	"sync":       {trainers: 2, mode: communicator.Sync{}, want: meanOfPushes},
	"adam":       {trainers: 2, mode: communicator.Sync{}, rule: optim.Adam{Rate: 1}, want: withoutFaults},
	"half-async": {trainers: 2, mode: communicator.HalfAsync{Quorum: 2, Grace: time.Second}, want: meanOfPushes},
	"geo":        {trainers: 2, mode: communicator.Geo{Steps: 2, Combine: geo.Sum}, want: sumOfPushes},
	"diloco": {trainers: 2, mode: communicator.DiLoCo{Steps: 2, Fragments: 1}, tolerance: 0.25, want: func(d drill, steps int) float32 {
		return 8 * outerByHand(defaultOuter, d.trainers, steps, 2, 2)
	}},
	"compressed": {
		trainers: 2, mode: communicator.Bounded{Staleness: 2}, want: sumOfPushes, tolerance: 0.25,
		compression: communicator.Compression{Push: compress.TopK{Share: 0.25, Then: compress.Int8{}}, Pull: compress.Int8{}},
	},
}

func everyDrill() []string { return slices.Sorted(maps.Keys(drills)) }

// wholeDrift is a positive integer, which differs from step to step.
func wholeDrift(rank, step int) float32 { return 8 * drift(rank, step) }

func (d drill) pushed(step int) (sum float32) {
	for rank := range d.trainers {
		sum += wholeDrift(rank, step)
	}
	return sum
}

func sumOfPushes(d drill, steps int) (value float32) {
	for step := range steps {
		value -= d.pushed(step + 1)
	}
	return value
}

func meanOfPushes(d drill, steps int) float32 { return sumOfPushes(d, steps) / float32(d.trainers) }

// withoutFaults has one trainer, on a shard of its own, push each round's mean.
func withoutFaults(d drill, steps int) float32 {
	r := must(newRig(bg, communicator.Config{Mode: d.mode}, fused, d.rule))
	for step := range steps {
		must(0, r.train(1, d.pushed(step+1)/float32(d.trainers)))
	}
	value := must(r.pull())[0][0]
	return must(value, r.Stop(bg))
}

// squad is the trainers of a drill.
type squad struct {
	drill
	name string
	rigs []*rig

	mu      sync.Mutex
	steps   []int   // that each has finished
	last    int     // the step after which all stop
	flushed float32 // the sum of the pushes known to be applied
}

func (s *squad) progress() (least, most int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Min(s.steps), slices.Max(s.steps)
}

// finished notes a trainer's step, and reports whether that was the last.
func (s *squad) finished(rank, step int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.steps[rank] = step
	return step == s.last
}

// end picks a last step that nobody has passed. It is even, so that it closes a round of DiLoCo.
func (s *squad) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = slices.Max(s.steps)/2*2 + 2
}

func (s *squad) train(rank int) error {
	r := s.rigs[rank]
	for step := 1; ; step++ {
		// The trainers rest apart, so that rounds are open for most of the time.
		time.Sleep(rand.N(10 * time.Millisecond))
		grad := wholeDrift(rank, step)
		err := r.pace(1, grad)
		if err == nil && s.mode == (communicator.Async{}) {
			err = s.readBack(r, grad)
		}
		if err != nil {
			return fmt.Errorf("step %d: %w", step, err)
		}
		if s.finished(rank, step) {
			return nil
		}
	}
}

// readBack checks that a read shows every push that any trainer had flushed before it.
func (s *squad) readBack(r *rig, grad float32) error {
	if err := r.Flush(r.ctx); err != nil {
		return err
	}
	s.mu.Lock()
	s.flushed += grad
	flushed := s.flushed
	s.mu.Unlock()
	if err := r.Refresh(r.ctx); err != nil {
		return err
	}
	all, err := r.pull()
	for i, v := range all {
		if high := slices.Max(v); err == nil && high > -flushed {
			err = fmt.Errorf("variable %d shows %v after pushes of %v were flushed", i, high, flushed)
		}
	}
	return err
}

// audit checks the ledgers, and what each trainer sees at the end.
func (s *squad) audit() error {
	if err := together(s.rigs, func(_ int, r *rig) error { return errors.Join(r.Flush(r.ctx), r.settled(s.last)) }); err != nil {
		return err
	}
	want := s.want(s.drill, s.last)
	return together(s.rigs, func(_ int, r *rig) error {
		err := r.Refresh(r.ctx)
		all, pullErr := r.pull()
		if s.compression.Pull != nil { // a pull rounds the rows, and a scan does not
			rows := all[len(r.dense)]
			clear(rows)
			err = errors.Join(err, r.emb.Range(r.ctx, func(id uint64, row []float32) bool { return copy(rows[id*rigDim:], row) > 0 }))
		}
		for i, v := range all {
			if low, high := slices.Min(v), slices.Max(v); !(float64(max(want-low, high-want)) <= s.tolerance) {
				err = errors.Join(err, fmt.Errorf("variable %d runs from %v to %v, want all %v", i, low, high, want))
			}
		}
		return errors.Join(err, pullErr, r.Stop(r.ctx))
	})
}

// runCrew trains until its input ends, and then checks the values. It answers
// each line once every trainer has taken some more steps. Any error ends it.
func runCrew(config communicator.Config, names []string) error {
	ctx, fail := context.WithCancelCause(bg)
	defer fail(nil)
	sizes := halved
	if len(names) > 2 { // too much work otherwise
		sizes = layout{3, 5, 1<<14 + 1}
	}
	var squads []*squad
	for _, name := range names {
		s := &squad{drill: drills[name], name: name, last: math.MaxInt}
		config.Job, config.Mode, config.Compression, config.MinTrainers = name, s.mode, s.compression, s.trainers
		for range s.trainers {
			r, err := newRig(ctx, config, sizes, cmp.Or[optim.Rule](s.rule, sgd))
			if err != nil {
				return err
			}
			s.rigs, s.steps = append(s.rigs, r), append(s.steps, 0)
		}
		squads = append(squads, s)
	}
	var trainers sync.WaitGroup
	for _, s := range squads {
		for rank := range s.rigs {
			trainers.Go(func() {
				if err := s.train(rank); err != nil {
					fail(fmt.Errorf("trainer %d of %s: %w", rank, s.name, err))
				}
			})
		}
	}
	fmt.Println("training")
	if err := obey(func(patient context.Context, _ string) (any, error) { return "advanced", advance(ctx, patient, squads) }); err != nil {
		return err
	}
	defer time.AfterFunc(patience, func() { fail(errors.New("the last steps never ended")) }).Stop()
	for _, s := range squads {
		s.end()
	}
	if trainers.Wait(); ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var audits errgroup.Group
	for _, s := range squads {
		audits.Go(func() error {
			if err := s.audit(); err != nil {
				return fmt.Errorf("%s, after %d steps: %w", s.name, s.last, err)
			}
			return nil
		})
	}
	return audits.Wait()
}

// advance waits until every squad has taken enough steps to need all its shards, in any mode.
func advance(training, patient context.Context, squads []*squad) error {
	const enough = 5
	marks := make([]int, len(squads))
	for i, s := range squads {
		marks[i], _ = s.progress()
	}
	for i, s := range squads {
		for least, most := s.progress(); least < marks[i]+enough; least, most = s.progress() {
			select {
			case <-training.Done():
				return context.Cause(training)
			case <-patient.Done():
				return fmt.Errorf("the trainers of %s are stuck at steps %d to %d", s.name, least, most)
			case <-time.After(5 * time.Millisecond):
			}
		}
	}
	return nil
}

// crew is a process of trainers. Stopping it checks their values, their ledgers, and that none saw an error.
type crew struct{ *process }

func (f *fleet) train(drills ...string) crew {
	f.t.Helper()
	c := crew{f.spawn("crew", "DRILLS="+strings.Join(drills, " "))}
	c.goesOn()
	return c
}

func (c crew) goesOn() {
	c.t.Helper()
	c.ask("advance")
}
