package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"
)

// ErrInterrupted says that an interrupt came before there was anything to save.
var ErrInterrupted = errors.New("interrupted before training began; nothing was saved")

// Job is what to launch.
type Job struct {
	Trainers, Shards int
	Args             []string      // of every trainer, which learns its part from Self
	Timeout          time.Duration // of the shards
	Log              io.Writer     // takes whole lines
	Progress         func(part int, p Progress)
}

// Run starts the job's processes, and returns part 0's result once none of them is left.
// There may be a result beside an error. The end of ctx interrupts the trainers, and Run goes on
// waiting for them.
func Run(ctx context.Context, job Job) (json.RawMessage, error) {
	l := &launcher{Job: job, messages: make(chan message), logged: map[string]bool{}}
	defer l.stop()
	if err := l.startShard(0, "--expect", strconv.Itoa(job.Shards)); err != nil {
		return nil, err
	}
	for interrupt := ctx.Done(); ; {
		select {
		case <-interrupt:
			if len(l.processes) == 1 {
				return nil, ErrInterrupted
			}
			for _, p := range l.processes[l.Shards:] {
				p.interrupt()
			}
			interrupt = nil
		case m := <-l.messages:
			done, err := l.handle(m)
			if err != nil && ctx.Err() != nil && !m.from.ready {
				// The signal may have reached it before it could ignore it.
				return nil, ErrInterrupted
			}
			if done || err != nil {
				return l.result, err
			}
		}
	}
}

type launcher struct {
	Job
	processes []*process // the shards, then the trainers
	running   int
	messages  chan message
	logged    map[string]bool
	result    json.RawMessage
	lost      error // the first trainer that died while the others went on
}

func (l *launcher) handle(m message) (done bool, err error) {
	p := m.from
	switch {
	case m.exited:
		l.running--
		return l.exited(p)
	case m.Error != "" && p.part < 0:
		return true, fmt.Errorf("%s: %s", p.name, m.Error)
	case m.Error != "":
		return true, errors.New(m.Error)
	case m.Ready != "":
		p.ready = true
		return false, l.joined(p, m.Ready)
	case m.Progress != nil:
		l.Progress(p.part, *m.Progress)
	case m.Result != nil && p.part == 0:
		l.result = m.Result
	case m.Log != "" && !l.logged[m.Log]:
		// Trainers of the same data give the same hints.
		if len(l.logged) > 1000 {
			clear(l.logged)
		}
		l.logged[m.Log] = true
		fmt.Fprint(l.Log, m.Log)
	}
	return false, nil
}

// joined announces a process. The first shard's address is the seed for all the others.
func (l *launcher) joined(p *process, addr string) error {
	if p.part >= 0 {
		fmt.Fprintf(l.Log, "%s (pid %d) joined by gossip through %s\n", p.name, p.cmd.Process.Pid, addr)
		return nil
	}
	fmt.Fprintf(l.Log, "%s (pid %d) listens on %s\n", p.name, p.cmd.Process.Pid, addr)
	if len(l.processes) > 1 {
		return nil
	}
	for i := 1; i < l.Shards; i++ {
		if err := l.startShard(i, "--join", addr); err != nil {
			return err
		}
	}
	for part := range l.Trainers {
		if err := l.start(fmt.Sprintf("trainer %d", part), part, l.Args, Task{part, l.Trainers, addr}); err != nil {
			return err
		}
	}
	return nil
}

func (l *launcher) exited(p *process) (done bool, err error) {
	switch {
	case p.part == 0 && p.cmd.ProcessState.Success():
		return true, l.lost
	case p.part > 0 && p.cmd.ProcessState.Success():
		return false, nil
	case p.part > 0 && !slices.ContainsFunc(l.processes, func(p *process) bool { return !p.ready }):
		// Nobody waits for it to join, so part 0 can save the rest and say what is missing.
		fmt.Fprintf(l.Log, "%v; the others go on\n", p.death())
		if l.lost == nil {
			l.lost = fmt.Errorf("the model is saved, but lacks part %d, whose trainer died", p.part)
		}
		return false, nil
	}
	return true, p.death()
}

func (l *launcher) startShard(i int, flags ...string) error {
	args := append([]string{"shard", "--bind", "127.0.0.1:0", "--timeout", l.Timeout.String()}, flags...)
	return l.start(fmt.Sprintf("shard %d", i), -1, args, Task{})
}

func (l *launcher) start(name string, part int, args []string, task Task) error {
	p, err := start(name, part, args, task, l.messages)
	if err == nil {
		l.processes = append(l.processes, p)
		l.running++
	}
	return err
}

// stop kills what is left: the model is saved by now, or will not be.
func (l *launcher) stop() {
	for _, p := range l.processes {
		_ = p.cmd.Process.Kill() // fails if it has ended
	}
	for l.running > 0 {
		if m := <-l.messages; m.exited {
			l.running--
		}
	}
}
