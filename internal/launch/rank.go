package launch

import (
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// rank is one copy of a user's command, as the launcher sees it through its keeper.
type rank struct {
	number int
	orders *gob.Encoder
	ended  bool // whether the command has; what it started may not have yet
}

// news of a rank come twice: when its command has ended, and when all that it started has too.
type news struct {
	from    *rank
	failure *Failure
	unfit   bool // whether the command could not start
	gone    bool
}

// startRank runs the command under a keeper. Rank 0 gets standard input.
func startRank(number int, c command, env []string, out *output, to chan<- news) (_ *rank, err error) {
	var reads, writes [4]*os.File
	const orders, reports, stdout, stderr = 0, 1, 2, 3
	defer func() {
		if err != nil {
			closeAll(append(reads[:], writes[:]...)...)
			err = fmt.Errorf("start rank %d: %w", number, err)
		}
	}()
	for i := range reads {
		if reads[i], writes[i], err = os.Pipe(); err != nil {
			return nil, err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, keeperArg)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), writes[stdout], writes[stderr]
	cmd.ExtraFiles = []*os.File{reads[orders], writes[reports]}
	// In a session of its own, a rank gets each signal once, from the launcher. It may still read the terminal,
	// for which a process group in the background of this session would be stopped.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if number == 0 {
		cmd.Stdin = os.Stdin
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	closeAll(reads[orders], writes[reports], writes[stdout], writes[stderr])
	r := &rank{number: number, orders: gob.NewEncoder(writes[orders])}
	_ = r.orders.Encode(c) // fails only if the keeper has died, which its news tell
	prefix := fmt.Sprintf("[%d] ", number)
	drains := []func(){out.relay(out.stdout, prefix, reads[stdout]), out.relay(out.stderr, prefix, reads[stderr])}
	go func() {
		to <- r.await(c, gob.NewDecoder(reads[reports]))
		_ = cmd.Wait() // a keeper that fails says why
		closeAll(writes[orders], reads[reports])
		for _, drain := range drains {
			drain()
		}
		to <- news{from: r, gone: true}
	}()
	return r, nil
}

// await returns how the command ended.
func (r *rank) await(c command, reports *gob.Decoder) news {
	for pid := 0; ; {
		var said report
		switch err := reports.Decode(&said); {
		case err != nil:
			if pid != 0 {
				_ = syscall.Kill(-pid, syscall.SIGKILL) // nobody else will
			}
			return news{from: r, failure: failure(1, "%s has lost the braid process that was its parent", r.name(pid))}
		case said.Errno != 0:
			return news{from: r, failure: c.refusal(said.Errno), unfit: true}
		case said.Ended:
			return news{from: r, failure: verdict(r.name(pid), said.Wait)}
		}
		pid = said.Pid
	}
}

func (r *rank) name(pid int) string { return fmt.Sprintf("rank %d (pid %d)", r.number, pid) }

// signal reaches the rank's process group; SIGKILL reaches all that it has started. It fails only if that has ended.
func (r *rank) signal(sig syscall.Signal) { _ = r.orders.Encode(sig) }

func closeAll(files ...*os.File) {
	for _, f := range files {
		f.Close() // it may be nil
	}
}
