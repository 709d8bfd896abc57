package ctr

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/dataset"
	"github.com/braid-ml/braid/internal/models"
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

	BatchScale float64 // multiplies the batch that is safe for any data; 0 is 1
}

// Model is a click model as a models.Model.
type Model struct {
	cfg              Config
	memory           int   // bytes of rows that the store keeps
	rows             int64 // in this trainer's files
	parser           *dataset.Parser
	store            *store
	spec             *spec
	weights, factors *communicator.Table
}

// New returns a model that has not yet looked at its files.
func New(cfg Config) *Model { return &Model{cfg: cfg, memory: storeBytes} }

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
	case c.BatchScale != 0 && !(c.BatchScale >= minBatchScale && c.BatchScale <= maxBatchScale):
		return invalid("--batch-scale must be from %v to %v, got %v", minBatchScale, maxBatchScale, c.BatchScale)
	case c.L2 != nil && !usable(*c.L2):
		return invalid("--l2 must be 0 or a positive number such as 10, got %v", *c.L2)
	}
	if err := dataset.Glance(ctx, m.cfg.Source, m.cfg.Options); err != nil || m.cfg.Test == "" {
		return err
	}
	if _, err := m.testSource().Files(); err != nil {
		return fmt.Errorf("--test: %w", err)
	}
	return nil
}

// The shares of the progress bar, in thousandths, at which the survey and the reading end.
const surveyed, loaded, trained = 100, 300, 1000

func stage(run models.Run, from, to int64) func(done, total int64) {
	return func(done, total int64) { run.Progress(from+(to-from)*done/max(total, 1), trained, math.NaN()) }
}

// Prepare gets the spec, and counts the rows if it may have come from other files.
func (m *Model) Prepare(ctx context.Context, run models.Run) (size models.Size, err error) {
	job, err := run.Comm.Job(ctx)
	if err != nil {
		return size, err
	}
	reused := slices.Contains(job.Published, specBlob)
	if run.Part == 0 && !reused {
		if len(job.Variables) > 0 {
			return size, invalid("job %q holds a model that is not a click model; pass --fresh to drop it, or choose another --job", job.Name)
		}
		if err := m.publish(ctx, run); err != nil {
			return size, err
		}
	}
	data, err := run.Comm.Await(ctx, specBlob)
	if err != nil {
		return size, err
	}
	if m.spec, err = decodeSpec(data); err != nil {
		return size, err
	}
	if m.spec.Dim != m.dim() {
		return size, invalid("job %q trains %s, and this trainer was given %s; give every part the same flags, or pass --fresh", job.Name, modelFlags(m.spec.Dim), modelFlags(m.dim()))
	}
	if flag := m.spec.Schema.Conflict(m.cfg.Options); flag != "" {
		return size, invalid("job %q reads its data otherwise than %s asks; give every part the same flags, or pass --fresh", job.Name, flag)
	}
	if run.Part == 0 && reused {
		if err := m.checkTest(ctx, run, m.spec.Schema); err != nil {
			return size, err
		}
	}
	size = models.Size{Count: m.spec.Rows, Unit: "rows"}
	if job.Resumed {
		size.Count, err = m.spec.Schema.Read(ctx, m.cfg.Source, dataset.Pass{Progress: stage(run, 0, surveyed)}, func(*dataset.Example) error { return nil })
	}
	m.rows = size.Count
	return size, err
}

// Load deals all rows into the chunks of an epoch, since any may be leased, and declares the tables.
func (m *Model) Load(ctx context.Context, run models.Run) (chunks int, err error) {
	m.store = newStore(m.spec.chunks(m.rows, run), m.memory)
	if m.parser, err = m.spec.Schema.Scan(ctx, m.cfg.Source, stage(run, surveyed, loaded), m.store.add); err != nil {
		return 0, err
	}
	if m.store.rows != m.rows {
		return 0, invalid("%s: found %d rows, but part 0 found %d; give every part the same data", strings.Join(m.cfg.Paths, ", "), m.store.rows, m.rows)
	}
	options := run.Options(m.spec.localDefaults(m.cfg, m.rows, run))
	if m.weights, err = run.Comm.Table(weightsTable, m.spec.weightsConfig(m.cfg, run), options...); err != nil {
		return 0, err
	}
	if m.spec.Dim > 0 {
		if m.factors, err = run.Comm.Table(factorsTable, m.spec.factorsConfig(m.cfg, run.Seed), options...); err != nil {
			return 0, err
		}
	}
	// A clash with the job's tables shows here, before this trainer takes any of the data.
	return len(m.store.chunks) * run.Epochs, run.Comm.Refresh(ctx)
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
