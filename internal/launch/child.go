package launch

import (
	"encoding/json"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// taskVariable holds a child's Task in its environment.
const taskVariable = "BRAID_LAUNCHED"

// The orders that a launcher gives, each at most once.
const orderInterrupt, orderSave = 'i', 's'

// Task is a trainer's place in the launched job. A shard's is empty.
type Task struct {
	Part, Parts int
	Seeds       []string // the addresses of all shards
}

// Progress is how far a trainer is.
type Progress struct {
	Share float64 // from 0 to 1
	Loss  float64 // finite; 0 until there is one
}

// event is a line that a child sends. It has one field set.
type event struct {
	Ready    string          `json:",omitempty"`
	Training bool            `json:",omitempty"`
	Log      string          `json:",omitempty"`
	Progress *Progress       `json:",omitempty"`
	Result   json.RawMessage `json:",omitempty"`
	Error    string          `json:",omitempty"`
}

// Child is this process, as started by a launcher. It is safe from many goroutines.
type Child struct {
	Task
	saves chan struct{}
	mu    sync.Mutex // over standard output
}

// Self returns nil unless a launcher started this process. Otherwise it calls interrupt when the
// launcher asks, and ends the process when the launcher is gone.
func Self(interrupt func()) *Child {
	c := &Child{saves: make(chan struct{})}
	if json.Unmarshal([]byte(os.Getenv(taskVariable)), &c.Task) != nil {
		return nil
	}
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM)
	go func() {
		for order := make([]byte, 1); ; {
			if _, err := os.Stdin.Read(order); err != nil {
				os.Exit(1)
			}
			if order[0] == orderSave {
				close(c.saves)
			} else {
				interrupt()
			}
		}
	}()
	return c
}

// Ready says that a shard listens on addr, or that a trainer there has joined the job.
func (c *Child) Ready(addr string) { c.send(event{Ready: addr}) }

// Training says that no other trainer needs this one any longer in order to begin.
func (c *Child) Training() { c.send(event{Training: true}) }

// Saves is closed once this trainer is the one to save the model. The others wait for it, in case that one dies.
func (c *Child) Saves() <-chan struct{} { return c.saves }

// Write passes one log line to the launcher.
func (c *Child) Write(line []byte) (int, error) {
	c.send(event{Log: string(line)})
	return len(line), nil
}

// Progress reports how far this trainer is.
func (c *Child) Progress(p Progress) { c.send(event{Progress: &p}) }

// Result reports the JSON that Run returns.
func (c *Child) Result(result json.RawMessage) { c.send(event{Result: result}) }

// Fail reports why this process is about to exit.
func (c *Child) Fail(err error) { c.send(event{Error: err.Error()}) }

func (c *Child) send(e event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = json.NewEncoder(os.Stdout).Encode(e) // fails only if the launcher is gone
}
