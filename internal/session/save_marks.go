package session

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/zeebo/xxh3"

	"github.com/braid-ml/braid/internal/checkpoint"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// marks is the job as a periodic checkpoint found it. They lie in its manifest, so that any
// saver can write the next increment.
type marks struct {
	Blobs     map[string]uint64 // checksums
	Variables map[string]variableMarks
}

type variableMarks struct {
	// No cluster gives a partition's number out twice, not even to a restore of the same job.
	First      uint64
	Rate       float64 // all else in a declaration stays
	Partitions []partitionMark
}

type partitionMark struct {
	Version uint64 `json:"v"`
	Mark    uint64 `json:"m,omitempty"`
}

// marksOf returns none for what it cannot read, which only makes the next checkpoint whole.
func marksOf(saved *checkpoint.Saved) (m marks) {
	if saved == nil || json.Unmarshal(saved.Marks, &m) != nil {
		return marks{}
	}
	return m
}

func (b *Binding) newMarks() variableMarks {
	return variableMarks{b.First, b.Variable.Rule.GetRate(), make([]partitionMark, len(b.routes))}
}

// of returns the marks of b's partitions, or nil unless they are of those very partitions.
func (m marks) of(b *Binding) []partitionMark {
	if v := m.Variables[b.Variable.Name]; v.First == b.First && len(v.Partitions) == len(b.routes) {
		return v.Partitions
	}
	return nil
}

var errChanged = errors.New("changed")

// changed reports whether the job's variables or blobs differ from old. It stops at the first that does.
func (s *Session) changed(ctx context.Context, job *wire.Outcome, old marks) (bool, error) {
	blobs := Blobs(job)
	bindings, err := s.locate(job)
	if err != nil || len(blobs) != len(old.Blobs) || len(bindings) != len(old.Variables) {
		return true, err
	}
	for _, b := range bindings {
		partitions := old.of(b)
		if partitions == nil || old.Variables[b.Variable.Name].Rate != b.Variable.Rule.GetRate() {
			return true, nil
		}
		if err := b.compare(ctx, partitions); errors.Is(err, errChanged) {
			return true, nil
		} else if err != nil {
			return false, err
		}
	}
	for _, name := range blobs {
		if blob, err := s.Await(ctx, name); err != nil || xxh3.Hash(blob) != old.Blobs[name] {
			return true, err
		}
	}
	return false, nil
}

// compare returns errChanged unless every partition is at its old version. Those that are send no values.
func (b *Binding) compare(ctx context.Context, old []partitionMark) error {
	p := b.pipeline(ctx, func(call *link.Call) error {
		if call.Reply.Version != old[call.Tag].Version {
			return errChanged
		}
		return nil
	})
	for i, route := range b.routes {
		err := p.send(route, func(call *link.Call) {
			call.Request.Op, call.Request.Version, call.Request.Step = wire.Op_OP_PULL, old[i].Version, 0
			call.Expect, call.Tag = 4*protocol.PartitionValues, i
		})
		if err != nil {
			return err
		}
	}
	return p.finish()
}
