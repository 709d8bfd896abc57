package launch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Ranks is a user's command, and how to run it.
type Ranks struct {
	Command                []string
	Size, Shards, Replicas int
	Grace                  time.Duration // from a rank's failure to the others' SIGTERM, and from that to their SIGKILL
	Restarts               int           // of all ranks or, if Elastic, of one
	Elastic                bool          // whether ranks go on when one fails
}

// RunRanks runs the command's ranks on this process's standard streams, and returns once nothing that they
// started is left. It takes over the process's signals; the end of ctx kills the ranks. An error wraps a Failure
// if a status other than 1 may be due.
func RunRanks(ctx context.Context, ranks Ranks) error {
	c, err := find(ranks.Command)
	if err != nil {
		return err
	}
	// The launcher's own lines go through a pipe, so that a stalled reader cannot keep it from its signals.
	logged, log, err := os.Pipe()
	if err != nil {
		return err
	}
	r := &run{Ranks: ranks, command: c, out: newOutput(os.Stdout, os.Stderr), log: log, news: make(chan news), signals: takeSignals()}
	r.out.relay(r.out.stderr, "braid: ", logged)
	err = r.attempts(ctx)
	r.cluster.stop()
	log.Close()
	if flushErr := r.flush(ctx); err == nil {
		return flushErr
	}
	return err
}

type run struct {
	Ranks
	command command
	cluster cluster
	out     *output
	log     io.Writer
	news    chan news
	signals <-chan os.Signal

	restarts    int  // so far
	final       bool // whether restarts have become pointless or unwanted
	signalled   syscall.Signal
	signalledAt time.Time
	attempt
}

// attempt is one start of all ranks.
type attempt struct {
	id        string
	ranks     []*rank
	failure   error // the first that ends the attempt
	excused   error // the first that an elastic run went on from
	succeeded bool  // whether any rank has
	deadline  <-chan time.Time
	overdue   <-chan time.Time // in an elastic run, the grace after its first success
	replaced  bool             // whether any rank has been
	warned    bool             // whether the ranks have had SIGTERM
}

func (r *run) attempts(ctx context.Context) error {
	for {
		r.attempt = attempt{id: "run-" + strings.ToLower(rand.Text()[:12])}
		if err := r.prepare(ctx); err != nil {
			return err
		}
		for number := 0; number < r.Size && r.failure == nil; number++ {
			r.start(number)
		}
		r.supervise(ctx)
		if r.replaced {
			_ = os.Remove(r.finishedFile()) // there is none unless a rank succeeded
		}
		if r.failure == nil && !r.succeeded {
			return fmt.Errorf("no rank is left: %w", r.excused)
		}
		if r.failure == nil || !r.restart() {
			return r.failure
		}
		fmt.Fprintf(r.log, "starting all ranks again (restart %d of %d)\n", r.restarts, r.Restarts)
	}
}

// restart uses up a restart, if one is left and can help.
func (r *run) restart() bool {
	if r.final || r.restarts == r.Restarts || r.out.err() != nil {
		return false
	}
	r.restarts++
	return true
}

// prepare waits for a cluster. One that has outlived an attempt serves the next, with the values that it holds.
func (r *run) prepare(ctx context.Context) (err error) {
	if !r.cluster.exists() {
		err = r.cluster.start(ctx, r.Shards, r.Replicas, r.log)
	}
	for err == nil && r.cluster.seeds() == nil {
		select {
		case m := <-r.cluster.messages():
			_, err = r.cluster.shards.handle(m)
		case sig := <-r.signals:
			if r.forward(sig.(syscall.Signal)); r.signalled != 0 {
				return failure(statusSignalled+int(r.signalled), "%s came before the ranks had started", signalName(r.signalled))
			}
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return err
}

func (r *run) start(number int) {
	env := []string{
		"BRAID_SEEDS=" + strings.Join(r.cluster.seeds(), ","), fmt.Sprint("BRAID_RANK=", number), fmt.Sprint("BRAID_SIZE=", r.Size),
		"BRAID_RUN=" + r.id, fmt.Sprint("BRAID_RESTART=", r.restarts),
	}
	if r.Elastic {
		env = append(env, "BRAID_ELASTIC=1")
	}
	if r.replaced {
		env = append(env, "BRAID_FINISHED="+r.finishedFile())
	}
	if _, set := os.LookupEnv("PYTHONUNBUFFERED"); !set {
		env = append(env, "PYTHONUNBUFFERED=1") // on a pipe, Python holds its output back, and loses it if it is killed
	}
	rank, err := startRank(number, r.command, env, r.out, r.news)
	if err != nil {
		r.final = true
		r.fail(err)
		return
	}
	r.ranks = append(r.ranks, rank)
}

// supervise returns once no rank is left.
func (r *run) supervise(ctx context.Context) {
	for cancelled := ctx.Done(); len(r.ranks) > 0; {
		select {
		case n := <-r.news:
			r.hear(n)
		case m := <-r.cluster.messages():
			if _, err := r.cluster.shards.handle(m); err != nil {
				r.cluster.stop()
				r.announce(err)
			}
		case sig := <-r.signals:
			r.forward(sig.(syscall.Signal))
		case <-r.deadline:
			r.escalate()
		case <-r.overdue:
			if running := r.running(); len(running) > 0 && r.failure == nil {
				fmt.Fprintf(r.log, "waiting for ranks %v; if the group has gone on without them, kill them to end the run\n", running)
			}
		case <-cancelled:
			cancelled, r.final = nil, true
			r.fail(ctx.Err())
			r.signalRanks(syscall.SIGKILL)
		}
	}
}

func (r *run) hear(n news) {
	switch n.from.ended = true; {
	case n.gone:
		r.ranks = slices.DeleteFunc(r.ranks, func(other *rank) bool { return other == n.from })
	case n.failure == nil:
		r.succeed()
	case n.unfit:
		r.final = true
		r.fail(n.failure)
	case r.Elastic && r.failure == nil && r.signalled == 0:
		r.excuse(n)
	default:
		r.announce(n.failure)
	}
}

// succeed notes a rank's success. A replacement that is still starting would find no group, found one, and do the
// whole job again from its initial state, so a file tells it not to.
func (r *run) succeed() {
	if r.succeeded {
		return
	}
	if r.succeeded = true; r.Elastic {
		r.overdue = time.After(max(r.Grace, linger))
	}
	if r.replaced {
		file, err := os.OpenFile(r.finishedFile(), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
		if err != nil {
			fmt.Fprintf(r.log, "a replacement that has yet to join may do the job again: %v; set TMPDIR to a folder that can be written\n", err)
		}
		closeAll(file)
	}
}

func (a *attempt) finishedFile() string {
	return filepath.Join(os.TempDir(), "braid-"+a.id+".finished")
}

// excuse lets an elastic run go on. Once a rank has finished, a replacement would find no group to join.
func (r *run) excuse(n news) {
	if r.excused == nil {
		r.excused = n.failure
	}
	switch {
	case !r.succeeded && r.restart():
		fmt.Fprintf(r.log, "%v; starting another (restart %d of %d)\n", n.failure, r.restarts, r.Restarts)
		r.replaced = true
		r.start(n.from.number)
	case len(r.running()) > 0:
		fmt.Fprintf(r.log, "%v; the others go on\n", n.failure)
	default:
		fmt.Fprintln(r.log, n.failure)
	}
}

// announce logs a failure, and ends the attempt for it.
func (r *run) announce(err error) {
	if r.failure == nil && len(r.running()) > 0 {
		fmt.Fprintf(r.log, "%v; the ranks that are left have %v to end\n", err, r.Grace)
	} else if !r.warned && (r.failure != nil || r.restarts < r.Restarts) { // else it is the launcher's last line
		fmt.Fprintln(r.log, err)
	}
	r.fail(err)
}

func (r *run) fail(err error) {
	if r.failure == nil {
		r.failure, r.deadline = err, time.After(r.Grace)
	}
}

func (r *run) escalate() {
	sig := syscall.SIGKILL
	if !r.warned {
		sig, r.warned, r.deadline = syscall.SIGTERM, true, time.After(r.Grace)
	}
	if running := r.running(); len(running) > 0 {
		fmt.Fprintf(r.log, "sending %s to ranks %v\n", signalName(sig), running)
		r.signalRanks(sig)
	}
}

// running returns the ranks whose command has not ended.
func (r *run) running() (numbers []int) {
	for _, rank := range r.ranks {
		if !rank.ended {
			numbers = append(numbers, rank.number)
		}
	}
	return numbers
}

// flush waits until the reader has taken all output or, after a signal, has had the grace to.
func (r *run) flush(ctx context.Context) error {
	done := make(chan struct{})
	go func() {
		r.out.relays.Wait()
		close(done)
	}()
	for limit := (<-chan time.Time)(nil); ; {
		if r.signalled != 0 && limit == nil {
			limit = time.After(max(r.Grace, 2*linger))
		}
		select {
		case <-done:
			// A reader that has closed, as head does, wants no more.
			if err := r.out.err(); err != nil && !errors.Is(err, syscall.EPIPE) {
				return fmt.Errorf("output was lost: %w", err)
			}
			return nil
		case sig := <-r.signals:
			r.forward(sig.(syscall.Signal))
		case <-limit:
			return failure(statusSignalled+int(r.signalled), "output was lost: nothing has read it since %s", signalName(r.signalled))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
