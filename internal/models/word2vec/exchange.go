package word2vec

import (
	"cmp"
	"context"
	"math"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/models"
)

const (
	// A run in a local mode has so many exchanges if the link keeps up, and waits rather than have under the least.
	exchanges, leastExchanges = 100, 10
	// sweeps is how many tables' worth of rows a trainer sends in all its exchanges. Nearly every row moves between
	// any two, but most only a little, as a negative.
	sweeps = 2.5
)

// defaults returns the settings for the local modes.
func (p *plan) defaults(run models.Run) models.Defaults {
	steps := p.kept * float64(run.Epochs) / float64(run.Parts*p.blockWords)
	d := models.Defaults{Steps: max(1, int(steps/exchanges)), MaxSteps: int(steps / leastExchanges)}
	d.Compression = communicator.Compression{Push: compress.Int8{}, Pull: compress.Int8{}, Flush: compress.Int4{}}
	switch mode, _ := run.Mode.(communicator.Geo); {
	case mode.Combine != geo.Default && mode.Combine != geo.Overlap: // the others were not tuned with compression
		d.Compression = communicator.Compression{}
	case run.Mode == mode:
		// The more trainers, the less of the whole each knows by itself.
		share := sweeps * math.Sqrt(max(1, float64(run.Parts)/4)) * float64(cmp.Or(mode.Steps, d.Steps)) / steps
		d.Compression.Push = compress.TopK{Share: min(share, 1), Then: compress.Int8{}}
	}
	return d
}

const (
	// So many trainers or more take turns to flush, between these shares of the run.
	crowded             = 8
	firstTurn, lastTurn = 0.8, 0.98
	never               = 2
)

// flushTurn returns when this trainer sends what top-k has held back. Leases make all trainers end
// together, and if many sent it only then, no training would follow to reconcile their rows.
func (p *plan) flushTurn(run models.Run) float64 {
	push := p.defaults(run).Compression.Push
	if run.Compression != nil {
		push = run.Compression.Push
	}
	_, isGeo := run.Mode.(communicator.Geo)
	if _, sparse := push.(compress.TopK); !isGeo || !sparse || run.Parts < crowded {
		return never
	}
	return firstTurn + (lastTurn-firstTurn)*float64(run.Part%run.Parts)/float64(run.Parts)
}

// warm fills the trainer's cache, most frequent words first. Else nearly every block would wait for some rare word.
func (m *Model) warm(ctx context.Context) error {
	ids := make([]uint64, len(m.vocab.Words))
	for i := range ids {
		ids[i] = uint64(i)
	}
	if err := m.vectors.Prefetch(ctx, ids); err != nil {
		return err
	}
	return m.contexts.Prefetch(ctx, ids)
}

// readExactly reads rows as the shards have them, whatever the mode and the compression.
func readExactly(ctx context.Context, table *communicator.Table, ids []uint64, rows []float32) error {
	found, dim := make([]bool, len(ids)), table.Dim()
	if err := table.Lookup(ctx, ids, rows, found); err != nil {
		return err
	}
	var untrained []uint64
	for i, id := range ids {
		if !found[i] {
			untrained = append(untrained, id)
		}
	}
	initial := make([]float32, len(untrained)*dim)
	if err := table.Pull(ctx, untrained, initial); err != nil {
		return err
	}
	for i := range ids {
		if !found[i] {
			initial = initial[copy(rows[i*dim:][:dim], initial):]
		}
	}
	return nil
}
