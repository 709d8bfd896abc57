package models

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/braid-ml/braid/communicator"
)

// Model is a model that "braid train" can train. Every trainer makes its own, from the same flags.
type Model interface {
	// Check quickly validates flags and files, before any process starts.
	Check(ctx context.Context) error

	// Prepare measures the data. Part 0 publishes the vocabulary or schema, unless the job has one;
	// the other parts await it.
	Prepare(ctx context.Context, run Run) (Size, error)

	// Load declares the variables, and returns how many chunks all epochs have. That follows from
	// the data, run.Epochs and run.Parts alone, which from here on are those of the job's plan.
	Load(ctx context.Context, run Run) (chunks int, err error)

	// Train trains on the chunks that the feed leases.
	Train(ctx context.Context, run Run, feed *Feed) (examples int64, err error)

	// Finish evaluates the model and writes its extra files. Only one trainer calls it, after Train,
	// once all parts have finished and the checkpoint is in run.Out.
	Finish(ctx context.Context, run Run) (Report, error)
}

// Size is how much data one epoch has.
type Size struct {
	Count int64  `json:"count"`
	Unit  string `json:"unit"`
}

func (s Size) String() string { return fmt.Sprint(s.Count, " ", s.Unit) }

// Run is one trainer's place in a job.
type Run struct {
	// Comm is started.
	Comm *communicator.Communicator

	// Present returns how many trainers the job had a moment ago. If it is nil, they are Parts.
	Present func() int

	Part, Parts     int // Parts is how many trainers the job is planned for
	Threads, Epochs int
	EpochsGiven     bool // if not, an unfinished job's stand without a word
	Seed            uint64

	// Patience is how long to wait for the other parts of a run that has only its save left.
	Patience time.Duration

	// Mode is as the flags say. The model chooses the settings that are zero, and the compression if that is nil.
	Mode        communicator.Mode
	Compression *communicator.Compression

	// Out is the model folder. Only Finish writes there.
	Out string

	// Interrupted is closed on the first Ctrl-C: Train then stops early and returns no error.
	// The context stays live, so that the flush and the save still work.
	Interrupted <-chan struct{}

	// Progress reports the job's progress as this trainer sees it, in any unit. It is cheap, and safe from any goroutine.
	Progress func(done, total int64, loss float64)

	// Log takes hints and warnings for the user.
	Log *slog.Logger
}

// Report is what a model has to say about the finished job.
type Report struct {
	TestAUC, TestLogLoss *float64 // nil without a test set
	Text                 string   // shown unless the user asked for JSON
}
