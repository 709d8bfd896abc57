package session

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// OriginBlob is where a job that was restored from a periodic checkpoint keeps that one's origin.
const OriginBlob = "braid/origin"

// smallBlob is cheaper to write again than to keep earlier files for.
const smallBlob = 16 << 10

// A checkpoint's dense blocks are partitions.
var _ = [1]struct{}{}[checkpoint.DenseBlock-protocol.PartitionValues]

// Blobs returns the names of a job's blobs, without OriginBlob.
func Blobs(job *wire.Outcome) []string {
	return slices.DeleteFunc(slices.Clone(job.GetBlobs()), func(name string) bool { return name == OriginBlob })
}

// Save streams the whole job into dir.
func (s *Session) Save(ctx context.Context, dir string) error {
	job, err := s.Describe(ctx)
	if err != nil {
		return err
	}
	w, err := checkpoint.Create(ctx, dir, s.Job, job.GetStep())
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := s.write(ctx, job, w, marks{}, false); err != nil {
		return err
	}
	return s.commit(ctx, w, job)
}

// write gives w what has changed since old. With track, the marks that it returns serve as the next old.
func (s *Session) write(ctx context.Context, job *wire.Outcome, w *checkpoint.Writer, old marks, track bool) (marks, error) {
	now := marks{Blobs: map[string]uint64{}, Variables: map[string]variableMarks{}}
	// Blobs go first, so that a published data position is never ahead of the weights.
	for _, name := range Blobs(job) {
		blob, err := s.Await(ctx, name)
		if err != nil {
			return now, err
		}
		now.Blobs[name] = xxh3.Hash(blob)
		if sum, ok := old.Blobs[name]; ok && sum == now.Blobs[name] && len(blob) > smallBlob {
			err = w.KeepBlob(name)
		} else {
			err = w.Blob(name, blob)
		}
		if err != nil {
			return now, err
		}
	}
	// A position may by now count pushes to a variable that has only just been declared.
	job, err := s.Describe(ctx)
	if err != nil {
		return now, err
	}
	bindings, err := s.locate(job)
	if err != nil {
		return now, err
	}
	for _, b := range bindings {
		err := w.Variable(b.Variable)
		if err != nil {
			return now, err
		}
		m := b.newMarks()
		if b.Variable.Table != nil {
			err = b.saveTable(ctx, w, old.of(b), m.Partitions, track)
		} else {
			err = b.saveDense(ctx, w, old.of(b), m.Partitions)
		}
		if err != nil {
			return now, err
		}
		now.Variables[b.Variable.Name] = m
	}
	return now, nil
}

func (s *Session) commit(ctx context.Context, w *checkpoint.Writer, job *wire.Outcome) error {
	if err := w.Commit(); err != nil {
		return err
	}
	// The checkpoint stands, whatever has become of the session.
	if err := s.Saved(ctx, whereabouts(w.Path(), job.GetStep())); err != nil {
		s.Node.Log().Debug("the coordinator has not heard of a checkpoint", "job", s.Job, "cause", err)
	}
	return nil
}

// whereabouts names a checkpoint for someone on another machine.
func whereabouts(path string, step uint64) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if host, err := os.Hostname(); err == nil {
		path += " on " + host
	}
	return strings.ToValidUTF8(fmt.Sprintf("%s (step %d)", path, step), "?")
}
