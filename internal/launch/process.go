package launch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// process is a child, as the launcher sees it.
type process struct {
	name  string
	part  int // -1 for a shard
	cmd   *exec.Cmd
	input io.Writer
	crash head // its standard error, where only the Go runtime writes

	addr     string // of its Ready; empty until then
	training bool
}

// message is an event from a process, or its end.
type message struct {
	event
	from   *process
	exited bool
}

// start runs this binary, and sends its events and then its end to messages.
func start(name string, part int, args []string, task Task, secret string, apart bool, messages chan<- message) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	p := &process{name: name, part: part, cmd: exec.Command(self, args...)}
	encoded, _ := json.Marshal(task) // cannot fail
	p.cmd.Env = append(os.Environ(), "BRAID_SEEDS=", taskVariable+"="+string(encoded))
	if secret != "" { // other users can read a process's arguments
		p.cmd.Env = append(p.cmd.Env, "BRAID_SECRET="+secret)
	}
	p.cmd.Stderr, p.cmd.SysProcAttr = &p.crash, &syscall.SysProcAttr{Setpgid: apart}
	var output io.Reader
	if p.input, err = p.cmd.StdinPipe(); err == nil {
		output, err = p.cmd.StdoutPipe()
	}
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	go func() {
		for events := json.NewDecoder(output); ; {
			m := message{from: p}
			if events.Decode(&m.event) != nil {
				break
			}
			messages <- m
		}
		_, _ = io.Copy(io.Discard, output)
		_ = p.cmd.Wait() // death reads the status
		messages <- message{from: p, exited: true}
	}()
	return p, nil
}

// order fails only if the process has ended, which its message tells.
func (p *process) order(order byte) { _, _ = p.input.Write([]byte{order}) }

// death describes an end that the process did not explain.
func (p *process) death() error {
	text := fmt.Sprintf("%s (pid %d) died: %v", p.name, p.cmd.Process.Pid, p.cmd.ProcessState)
	if crash := bytes.TrimSpace(p.crash); len(crash) > 0 {
		return fmt.Errorf("%s\n%s", text, crash)
	}
	return errors.New(text)
}

// head keeps the start of what is written to it: a panic's cause comes first.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const limit = 8 << 10
	*h = append(*h, p[:min(len(p), limit-len(*h))]...)
	return len(p), nil
}
