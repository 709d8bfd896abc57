package models

import (
	"context"
	"log/slog"

	"github.com/braid-ml/braid/communicator"
)

// Model is a model that "braid train" can train. Every trainer makes its own, from the same flags.
type Model interface {
	// Check quickly validates flags and files, before any process starts.
	Check(ctx context.Context) error

	// Train declares the variables and trains this part. Part 0 publishes the vocabulary or
	// schema, or reuses the published one in a resumed job; the other parts await it.
	Train(ctx context.Context, run Run) (examples int64, err error)

	// Finish evaluates the model and writes its extra files. Only part 0 calls it, after Train,
	// once all parts have finished and the checkpoint is in run.Out.
	Finish(ctx context.Context, run Run) (Report, error)
}

// Run is one trainer's place in a job.
type Run struct {
	// Comm is started, with MinTrainers set to Parts.
	Comm *communicator.Communicator

	Part, Parts     int // this trainer reads part Part of the data, from 0 to Parts-1
	Threads, Epochs int
	Seed            uint64

	// Out is the model folder. Only part 0 writes there.
	Out string

	// Interrupted is closed on the first Ctrl-C: Train then stops early and returns no error.
	// The context stays live, so that the flush and the save still work.
	Interrupted <-chan struct{}

	// Progress reports this part's progress, in any unit. It is cheap, and safe from any goroutine.
	Progress func(done, total int64, loss float64)

	// Log takes hints and warnings for the user.
	Log *slog.Logger
}

// Report is what a model has to say about the finished job.
type Report struct {
	TestAUC, TestLogLoss *float64 // nil without a test set
	Text                 string   // shown unless the user asked for JSON
}
