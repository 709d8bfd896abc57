package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
)

// ErrInterrupted says that an interrupt came before there was anything to save.
var ErrInterrupted = errors.New("interrupted before training began; nothing was saved")

// maxRestarts in a minute end the run, since whatever kills its processes will go on doing so.
const maxRestarts = 10

// Job is what to launch.
type Job struct {
	Trainers, Shards int
	Replicated       bool      // whether partitions have backups, so that a dead shard can be replaced
	Args             []string  // of every trainer, which learns its part from Self
	ShardArgs        []string  // of every shard
	Restore          string    // a checkpoint to begin with, if any
	Secret           string    // replaces BRAID_SECRET in the children's environment, if set
	Log              io.Writer // takes whole lines
	Progress         func(part int, p Progress)
}

// Run starts the job's processes, and returns the result of the trainer that saved the model once
// none of them is left. There may be a result beside an error. The end of ctx interrupts the
// trainers, and Run goes on waiting for them. The death of a shard without a backup is ErrShardLost.
func Run(ctx context.Context, job Job) (json.RawMessage, error) {
	l := newLauncher(job)
	defer l.stop()
	if err := l.found(); err != nil {
		return nil, err
	}
	for interrupt := ctx.Done(); ; {
		select {
		case <-interrupt:
			if !l.begun {
				return nil, ErrInterrupted
			}
			for _, p := range l.trainers() {
				p.order(orderInterrupt)
			}
			interrupt, l.interrupted = nil, true
		case m := <-l.messages:
			done, err := l.handle(m)
			if err != nil && ctx.Err() != nil && m.from.addr == "" {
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
	apart       bool // whether children are kept from the signals that this process group gets
	running     []*process
	saver       *process // the trainer that is to save the model
	begun       bool     // whether the trainers were started
	interrupted bool
	restarts    []time.Time
	messages    chan message
	logged      map[string]bool
	result      json.RawMessage
}

func newLauncher(job Job) *launcher {
	return &launcher{Job: job, messages: make(chan message), logged: map[string]bool{}}
}

// found starts the first shard, whose messages lead to the rest.
func (l *launcher) found() error {
	flags := []string{"--expect", strconv.Itoa(l.Shards)}
	if l.Restore != "" {
		flags = append(flags, "--restore", l.Restore)
	}
	return l.startShard("shard 0", flags...)
}

const witness = "the witness"

func (l *launcher) handle(m message) (done bool, err error) {
	p := m.from
	switch {
	case m.exited:
		l.running = slices.DeleteFunc(l.running, func(other *process) bool { return other == p })
		if p.part < 0 {
			return false, l.shardExited(p)
		}
		return l.trainerExited(p)
	case m.Error != "" && p.part < 0 && l.replaceable(p):
		fmt.Fprintf(l.Log, "%s: %s\n", p.name, m.Error)
	case m.Error != "" && p.part < 0:
		return true, fmt.Errorf("%s: %s", p.name, m.Error)
	case m.Error != "":
		return true, errors.New(m.Error)
	case m.Ready != "":
		p.addr = m.Ready
		return false, l.joined(p)
	case m.Training:
		if p.training = true; !slices.ContainsFunc(l.trainers(), func(p *process) bool { return !p.training }) {
			fmt.Fprintln(l.Log, "all trainers have begun")
		}
	case m.Progress != nil:
		l.Progress(p.part, *m.Progress)
	case m.Result != nil:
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

func (l *launcher) trainers() []*process {
	return slices.DeleteFunc(slices.Clone(l.running), func(p *process) bool { return p.part < 0 })
}

// seeds returns the addresses of the shards that listen.
func (l *launcher) seeds() (seeds []string) {
	for _, p := range l.running {
		if p.part < 0 && p.addr != "" {
			seeds = append(seeds, p.addr)
		}
	}
	return seeds
}

// joined announces a process. The other shards start once the first listens, and the trainers once all do.
func (l *launcher) joined(p *process) (err error) {
	if p.part >= 0 {
		fmt.Fprintf(l.Log, "%s (pid %d) joined by gossip through %s\n", p.name, p.cmd.Process.Pid, p.addr)
		return nil
	}
	fmt.Fprintf(l.Log, "%s (pid %d) listens on %s\n", p.name, p.cmd.Process.Pid, p.addr)
	if l.begun {
		return nil
	}
	if len(l.running) == 1 {
		for i := 1; i < l.Shards && err == nil; i++ {
			err = l.startShard(fmt.Sprintf("shard %d", i))
		}
		if err == nil && l.Replicated && l.Shards == 2 {
			err = l.startShard(witness)
		}
	}
	l.begun = len(l.seeds()) == len(l.running)
	for part := 0; l.begun && part < l.Trainers && err == nil; part++ {
		err = l.startTrainer(part)
	}
	return err
}

func (l *launcher) replaceable(shard *process) bool {
	return l.Replicated && l.begun && shard.addr != ""
}

func (l *launcher) shardExited(p *process) error {
	if !l.replaceable(p) || len(l.seeds()) == 0 {
		return protocol.Errorf(protocol.ErrShardLost, "%w", p.death())
	}
	if err := l.restarting(p); err != nil {
		return err
	}
	return l.startShard(p.name)
}

func (l *launcher) trainerExited(p *process) (done bool, err error) {
	left := l.trainers()
	switch {
	case p == l.saver && (l.result != nil || p.cmd.ProcessState.Success()):
		return true, nil
	case len(left) == 0:
		return true, fmt.Errorf("no trainer is left: %w", p.death())
	case !p.training && l.interrupted:
		return true, p.death()
	case !p.training: // the others may be waiting for it to join, or for what part 0 publishes
		if err := l.restarting(p); err != nil {
			return true, err
		}
		if p == l.saver {
			l.saver = nil
		}
		return false, l.startTrainer(p.part)
	}
	fmt.Fprintf(l.Log, "%v; the others go on, and take over its data\n", p.death())
	if p == l.saver {
		l.appoint(left[0])
	}
	return false, nil
}

// restarting announces that a process will be replaced, unless too many have been.
func (l *launcher) restarting(p *process) error {
	l.restarts = slices.DeleteFunc(append(l.restarts, time.Now()), func(at time.Time) bool { return time.Since(at) > time.Minute })
	if len(l.restarts) > maxRestarts {
		return fmt.Errorf("gave up after replacing %d processes in a minute: %w", maxRestarts, p.death())
	}
	fmt.Fprintf(l.Log, "%v; starting another\n", p.death())
	return nil
}

func (l *launcher) appoint(p *process) {
	l.saver = p
	p.order(orderSave)
}

func (l *launcher) startShard(name string, flags ...string) error {
	args := slices.Concat([]string{"shard", "--bind", "127.0.0.1:0"}, l.ShardArgs, flags)
	if seeds := l.seeds(); len(seeds) > 0 {
		args = append(args, "--join", strings.Join(seeds, ","))
	}
	if name == witness {
		args = append(args, "--witness")
	}
	return l.start(name, -1, args, Task{})
}

func (l *launcher) startTrainer(part int) error {
	err := l.start(fmt.Sprintf("trainer %d", part), part, l.Args, Task{part, l.Trainers, l.seeds()})
	if err == nil && l.saver == nil {
		l.appoint(l.running[len(l.running)-1])
	}
	return err
}

func (l *launcher) start(name string, part int, args []string, task Task) error {
	p, err := start(name, part, args, task, l.Secret, l.apart, l.messages)
	if err == nil {
		l.running = append(l.running, p)
	}
	return err
}

// stop kills what is left: the model is saved by now, or will not be.
func (l *launcher) stop() {
	for _, p := range l.running {
		_ = p.cmd.Process.Kill() // fails if it has ended
	}
	for left := len(l.running); left > 0; {
		if m := <-l.messages; m.exited {
			left--
		}
	}
}
