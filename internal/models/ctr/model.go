package ctr

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/dataset"
	"github.com/braid-ml/braid/internal/models"
	"github.com/braid-ml/braid/internal/textfile"
)

const maxDim = 1024

// Config is the flags of "braid train ctr".
type Config struct {
	dataset.Source
	dataset.Options
	Test  string
	Model string   // "lr" or "fm"
	Dim   int      // of the factors, under "fm"
	Rate  float64  // 0 suits the data
	L2    *float64 // nil suits the data
}

// Model trains one part of a job.
type Model struct {
	cfg              Config
	shuffleWords     int
	spec             *spec
	weights, factors *communicator.Table
}

// New returns a model that has not yet looked at its files.
func New(cfg Config) *Model { return &Model{cfg: cfg, shuffleWords: shuffleWords} }

// Check validates the flags and the start of each file.
func (m *Model) Check(ctx context.Context) error {
	usable := func(x float64) bool { return x >= 0 && x <= 1e12 }
	switch c := m.cfg; {
	case c.Model != "lr" && c.Model != "fm":
		return invalid("unknown --model %q; the valid values are: lr, fm", c.Model)
	case c.Model == "fm" && (c.Dim < 1 || c.Dim > maxDim):
		return invalid("--dim must be from 1 to %d, got %d", maxDim, c.Dim)
	case !usable(c.Rate):
		return invalid("--rate must be a positive number such as 0.1, got %v", c.Rate)
	case c.L2 != nil && !usable(*c.L2):
		return invalid("--l2 must be 0 or a positive number such as 10, got %v", *c.L2)
	}
	if err := dataset.Glance(ctx, m.cfg.Source, m.cfg.Options); err != nil || m.cfg.Test == "" {
		return err
	}
	file, err := textfile.Open(m.cfg.Test, m.cfg.Encoding)
	if err != nil {
		return fmt.Errorf("--test: %w", err)
	}
	return file.Close()
}

// The shares of the progress bar, in thousandths, at which the survey and the reading end.
const surveyed, loaded, trained = 100, 300, 1000

func stage(run models.Run, from, to int64) func(done, total int64) {
	return func(done, total int64) { run.Progress(from+(to-from)*done/max(total, 1), trained, math.NaN()) }
}

// Train trains on this part's share of the examples.
func (m *Model) Train(ctx context.Context, run models.Run) (int64, error) {
	share := &shuffler{limit: m.shuffleWords, random: rand.New(rand.NewPCG(run.Seed, uint64(run.Part)))}
	defer share.close()
	if done, err := untilInterrupted(ctx, run, func(ctx context.Context) error { return m.prepare(ctx, run, share) }); !done {
		return 0, err
	}
	var err error
	if m.weights, err = run.Comm.Table(weightsTable, m.spec.weightsConfig(m.cfg, run.Epochs, run.Parts*run.Threads)); err != nil {
		return 0, err
	}
	if m.spec.Dim > 0 {
		if m.factors, err = run.Comm.Table(factorsTable, m.spec.factorsConfig(m.cfg, run.Seed)); err != nil {
			return 0, err
		}
	}
	return m.learn(ctx, run, share)
}

// prepare gets the spec and reads this part's share.
func (m *Model) prepare(ctx context.Context, run models.Run, share *shuffler) error {
	job, err := run.Comm.Job(ctx)
	if err != nil {
		return err
	}
	reused := job.Resumed && slices.Contains(job.Published, specBlob)
	if run.Part == 0 && !reused {
		if len(job.Variables) > 0 {
			return invalid("job %q holds a model that is not a click model; pass --fresh to drop it, or choose another --job", job.Name)
		}
		if err := m.publish(ctx, run); err != nil {
			return err
		}
	}
	data, err := run.Comm.Await(ctx, specBlob)
	if err != nil {
		return err
	}
	if m.spec, err = decodeSpec(data); err != nil {
		return err
	}
	if m.spec.Dim != m.dim() {
		return invalid("job %q trains %s, and this trainer was given %s; give every part the same flags, or pass --fresh", job.Name, modelFlags(m.spec.Dim), modelFlags(m.dim()))
	}
	if flag := m.spec.Schema.Conflict(m.cfg.Options); flag != "" {
		return invalid("job %q reads its data otherwise than %s asks; give every part the same flags, or pass --fresh", job.Name, flag)
	}
	if run.Part == 0 && reused {
		if err := m.checkTest(ctx, run, m.spec.Schema); err != nil {
			return err
		}
	}

	encoder := encoder{features: &m.spec.Features}
	pass := dataset.Pass{Part: run.Part, Parts: run.Parts, Progress: stage(run, surveyed, loaded)}
	rows, err := m.spec.Schema.Read(ctx, m.cfg.Source, pass, func(e *dataset.Example) error { return share.add(encoder.encode(e)) })
	if err != nil {
		return err
	}
	if !job.Resumed && rows != m.spec.Rows {
		return invalid("%s: found %d rows, but part 0 found %d; give every part the same data, and each takes its share", strings.Join(m.cfg.Paths, ", "), rows, m.spec.Rows)
	}
	return share.finish()
}

func (m *Model) publish(ctx context.Context, run models.Run) error {
	summary, err := dataset.Survey(ctx, m.cfg.Source, m.cfg.Options, stage(run, 0, surveyed))
	if err != nil {
		return err
	}
	for _, hint := range summary.Hints {
		run.Log.Warn(hint)
	}
	if err := m.checkTest(ctx, run, summary.Schema); err != nil {
		return err
	}
	run.Log.Info(summary.String())
	data, err := json.Marshal(newSpec(summary, m.dim()))
	if err != nil {
		return err
	}
	return run.Comm.Publish(ctx, specBlob, data)
}

func (m *Model) dim() int {
	if m.cfg.Model == "fm" {
		return m.cfg.Dim
	}
	return 0
}

func modelFlags(dim int) string {
	if dim == 0 {
		return "--model lr"
	}
	return fmt.Sprintf("--model fm --dim %d", dim)
}

// untilInterrupted runs work under a context that Ctrl-C ends, which is not an error.
func untilInterrupted(ctx context.Context, run models.Run, work func(context.Context) error) (done bool, err error) {
	if interrupted(run) {
		return false, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-run.Interrupted:
			cancel()
		case <-ctx.Done():
		}
	}()
	if err = work(ctx); errors.Is(err, context.Canceled) && interrupted(run) {
		return false, nil
	}
	return err == nil, err
}

func interrupted(run models.Run) bool {
	select {
	case <-run.Interrupted:
		return true
	default:
		return false
	}
}
