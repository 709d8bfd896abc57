package word2vec

import (
	"context"
	"math"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/models"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/optim"
	"github.com/braid-ml/braid/sparse"
)

// Config holds the flags of "braid train word2vec".
type Config struct {
	Data        []string // files and folders
	Out         string   // the model folder, which is never read as text
	Checkpoints string   // nor is this one
	Encoding    string
	Dim         int
	Window      int
	Negatives   int
	MinCount    int
	Sample      float64
	Rate        float64
}

// Model is word2vec as a models.Model.
type Model struct {
	cfg   Config
	text  *corpus
	vocab *vocabulary
	plan  *plan

	// A word's row id is its rank in the vocabulary. The first table holds the result; the second
	// is the output layer.
	vectors, contexts *communicator.Table
}

// New returns an untrained model.
func New(cfg Config) *Model { return &Model{cfg: cfg} }

// Check validates the flags, and the start of every file that was named outright.
func (m *Model) Check(ctx context.Context) error {
	for _, f := range []struct {
		name       string
		value, max int
	}{
		{"dim", m.cfg.Dim, 4096},
		{"window", m.cfg.Window, 1000},
		{"negatives", m.cfg.Negatives, 1000},
		{"min-count", m.cfg.MinCount, math.MaxInt32},
	} {
		if f.value < 1 || f.value > f.max {
			return protocol.Errorf(protocol.ErrInvalid, "--%s must be from 1 to %d, got %d", f.name, f.max, f.value)
		}
	}
	if !(m.cfg.Sample >= 0 && m.cfg.Sample < 1) {
		return protocol.Errorf(protocol.ErrInvalid, "--sample must be at least 0 (keep every word) and below 1, got %v", m.cfg.Sample)
	}
	if !(m.cfg.Rate > 0 && m.cfg.Rate <= 1) {
		return protocol.Errorf(protocol.ErrInvalid, "--rate must be above 0 and at most 1, got %v", m.cfg.Rate)
	}
	return checkPaths(ctx, m.cfg.Data, m.cfg.Encoding)
}

// Prepare finds the text and gets the vocabulary.
func (m *Model) Prepare(ctx context.Context, run models.Run) (size models.Size, err error) {
	if m.text, err = findCorpus(ctx, m.cfg, run.Log); err != nil {
		return size, err
	}
	if m.vocab, err = shareVocabulary(ctx, run, m.text, m.cfg.MinCount); err != nil {
		return size, err
	}
	return models.Size{Count: m.text.bytes, Unit: "bytes of text"}, nil
}

// Load declares the tables.
func (m *Model) Load(ctx context.Context, run models.Run) (chunks int, err error) {
	m.plan = newPlan(m.cfg, m.vocab, run)
	options := run.Options(m.plan.defaults(run))
	// Workers push finished changes, so the shards only add them up.
	rows := sparse.Config{Dim: m.cfg.Dim, Rule: optim.SGD{Rate: 1}}
	if m.contexts, err = run.Comm.Table("contexts", rows, options...); err != nil {
		return 0, err
	}
	rows.Init, rows.Seed = sparse.Uniform{Scale: 1 / float64(m.cfg.Dim)}, run.Seed
	if m.vectors, err = run.Comm.Table("vectors", rows, options...); err != nil {
		return 0, err
	}
	// A clash with the job's tables shows here, before this trainer takes any of the data.
	if err = run.Comm.Refresh(ctx); err == nil && run.Local() {
		err = m.warm(ctx)
	}
	return newBands(m.text, run).chunks(), err
}

// Finish writes vectors.txt and lists the nearest neighbours of a few words.
func (m *Model) Finish(ctx context.Context, run models.Run) (models.Report, error) {
	if m.vectors == nil {
		return models.Report{}, protocol.Errorf(protocol.ErrNotStarted, "this trainer stopped before it had the vocabulary, so it wrote no vectors.txt")
	}
	near, err := newNeighbours(ctx, m.vocab, m.vectors)
	if err != nil {
		return models.Report{}, err
	}
	if err := writeVectors(ctx, run.Out, m.vocab, m.vectors, near.offer); err != nil {
		return models.Report{}, err
	}
	return models.Report{Text: near.String()}, nil
}
