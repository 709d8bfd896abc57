package launch

import (
	"encoding/json"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// taskVariable holds a child's Task in its environment.
const taskVariable = "BRAID_LAUNCHED"

// Task is a trainer's place in the launched job. A shard's is empty.
type Task struct {
	Part, Parts int
	Seed        string // the address of a shard
}

// Progress is how far a trainer is.
type Progress struct {
	Share float64 // from 0 to 1
	Loss  float64 // finite; 0 until there is one
}

// event is a line that a child sends. It has one field set.
type event struct {
	Ready    string          `json:",omitempty"`
	Log      string          `json:",omitempty"`
	Progress *Progress       `json:",omitempty"`
	Result   json.RawMessage `json:",omitempty"`
	Error    string          `json:",omitempty"`
}

// Child is this process, as started by a launcher. It is safe from many goroutines.
type Child struct {
	Task
	mu sync.Mutex // over standard output
}

// Self returns nil unless a launcher started this process. Otherwise it calls interrupt when the
// launcher asks, and ends the process when the launcher is gone.
func Self(interrupt func()) *Child {
	c := new(Child)
	if json.Unmarshal([]byte(os.Getenv(taskVariable)), &c.Task) != nil {
		return nil
	}
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM)
	go func() {
		if _, err := os.Stdin.Read(make([]byte, 1)); err == nil {
			interrupt()
			_, _ = io.Copy(io.Discard, os.Stdin)
		}
		os.Exit(1)
	}()
	return c
}

// Ready says that a shard listens on addr, or that a trainer there has joined the job.
func (c *Child) Ready(addr string) { c.send(event{Ready: addr}) }

// Write passes one log line to the launcher.
func (c *Child) Write(line []byte) (int, error) {
	c.send(event{Log: string(line)})
	return len(line), nil
}

// Progress reports how far this trainer is.
func (c *Child) Progress(p Progress) { c.send(event{Progress: &p}) }

// Result reports the JSON that Run returns, if this is part 0.
func (c *Child) Result(result json.RawMessage) { c.send(event{Result: result}) }

// Fail reports why this process is about to exit.
func (c *Child) Fail(err error) { c.send(event{Error: err.Error()}) }

func (c *Child) send(e event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = json.NewEncoder(os.Stdout).Encode(e) // fails only if the launcher is gone
}
