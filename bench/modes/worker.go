package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/braid-ml/braid/communicator"
)

// A worker is this program again, with a task in this variable. It joins the job and prints a
// line, begins when it reads a line, and prints its outcome. It ends if its input does.
const taskVariable = "BRAID_MODES_TASK"

type task struct {
	Role        string // fashion, watcher or paced
	Shard       string
	Insecure    bool
	Flags       []string
	Part, Parts int
	Seed        int
	Epochs      int
	Images      string        // the folder that unpackImages filled
	Limit       time.Duration // on the training; 0 is none
	Pace        time.Duration
	Curve       bool
}

type outcome struct {
	Steps    int
	Examples int64
	Cut      bool
	Seconds  float64
	Bytes    uint64
	Curve    []point // a trainer's has no accuracy, and a watcher's no bytes
}

// point is a moment of a run.
type point struct {
	Seconds  float64 `json:"seconds"`
	Bytes    uint64  `json:"bytes"`
	Accuracy float64 `json:"accuracy"`
}

// worker is a task under way.
type worker struct {
	task
	comm     *communicator.Communicator
	pushPull bool
	cues     chan struct{} // one for each line of input
}

func work(ctx context.Context, encoded string) error {
	w := &worker{cues: make(chan struct{}, 2)}
	if err := json.Unmarshal([]byte(encoded), &w.task); err != nil {
		return fmt.Errorf("%s: %w", taskVariable, err)
	}
	role := map[string]func(context.Context) (outcome, error){"fashion": w.trainFashion, "watcher": w.watchFashion, "paced": w.trainPaced}[w.Role]
	if role == nil {
		return fmt.Errorf("%s: unknown role %q", taskVariable, w.Role)
	}
	config, pushPull, err := parseMode(w.Flags)
	if err != nil {
		return err
	}
	config.Job, config.Seeds, config.Insecure = "modes", []string{w.Shard}, w.Insecure
	config.MinTrainers, config.ReadOnly, w.pushPull = w.Parts, w.Role == "watcher", pushPull
	if w.comm, err = communicator.New(config); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			w.cues <- struct{}{}
		}
		cancel()
	}()
	out, err := role(ctx)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(out)
}

// begin joins the job, and waits until all workers have. That takes none of the job's bytes, as a barrier would.
func (w *worker) begin(ctx context.Context) (time.Time, error) {
	if err := w.comm.Start(ctx); err != nil {
		return time.Time{}, err
	}
	fmt.Println("ready")
	select {
	case <-w.cues:
		return time.Now(), nil
	case <-ctx.Done():
		return time.Time{}, ctx.Err()
	}
}

func (w *worker) bytes() uint64 {
	traffic := w.comm.Traffic()
	return traffic.Sent + traffic.Received
}

// startWorkers starts a worker for each task, and lets them begin together. A watcher is on the first shard's host.
func (c *cluster) startWorkers(ctx context.Context, tasks []task) (workers []*process, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	for _, t := range tasks {
		name, host := fmt.Sprint("trainer ", t.Part), c.shards+t.Part
		if t.Role == "watcher" {
			name, host = "the watcher", 0
		}
		t.Shard, t.Insecure = c.seed, c.lab != nil
		encoded, _ := json.Marshal(t) // cannot fail
		p, err := c.start(ctx, name, host, []string{taskVariable + "=" + string(encoded)}, self)
		if err != nil {
			return nil, err
		}
		workers = append(workers, p)
	}
	if _, err := lines(workers); err != nil {
		return nil, err
	}
	cue(workers)
	return workers, nil
}

func cue(workers []*process) {
	for _, p := range workers {
		_, _ = io.WriteString(p.in, "\n") // if it has ended, reading its outcome says why
	}
}

func outcomes(workers []*process) ([]outcome, error) {
	printed, err := lines(workers)
	all := make([]outcome, len(printed))
	for i := 0; i < len(printed) && err == nil; i++ {
		err = json.Unmarshal([]byte(printed[i]), &all[i])
	}
	return all, err
}

// prepareWorkers checks the plans' flags, and makes sure of braid for the shards.
func (b *bench) prepareWorkers(ctx context.Context, plans []plan) error {
	for _, p := range plans {
		if _, _, err := parseMode(p.Flags); err != nil {
			return err
		}
	}
	return b.buildBraid(ctx)
}
