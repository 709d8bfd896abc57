package launch

import (
	"encoding/gob"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

const (
	// keeperArg makes this binary a keeper. The command is not among its arguments, so that pgrep finds only the rank.
	keeperArg = "keep-a-rank"
	// A keeper reads the command and then signals from one pipe, and writes reports to another.
	ordersFile, reportsFile = 3, 4

	// linger is how long what a rank leaves behind has to finish, as a tee does with the last of its output.
	linger = time.Second
	// unkillable ends the wait for processes that outlast SIGKILL, such as another user's.
	unkillable = 5 * time.Second
)

// report is what a keeper says: that the rank has started, and then how it ended. Or only why it could not start.
type report struct {
	Pid   int
	Ended bool
	Wait  syscall.WaitStatus
	Errno syscall.Errno
}

// Keep returns at once unless RunRanks started this process as a keeper, and otherwise never.
//
// A keeper is the parent of one rank. It outlives a launcher that is killed, and ends all that the rank has started.
func Keep() {
	if len(os.Args) != 2 || os.Args[1] != keeperArg {
		return
	}
	if err := keep(os.NewFile(ordersFile, "orders"), os.NewFile(reportsFile, "reports")); err != nil {
		fmt.Fprintln(os.Stderr, "braid:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func keep(orders, reports *os.File) error {
	runtime.LockOSThread() // the rank dies with the thread that started it
	syscall.CloseOnExec(ordersFile)
	syscall.CloseOnExec(reportsFile)
	// A scheduler may signal every process of a job. These are caught, not ignored, since the rank would inherit that.
	signal.Notify(make(chan os.Signal, 1), forwarded()...)
	k := keeper{reports: gob.NewEncoder(reports), changes: make(chan os.Signal, 1)}
	signal.Notify(k.changes, syscall.SIGCHLD)

	var c command
	decoder := gob.NewDecoder(orders)
	if err := decoder.Decode(&c); err != nil {
		return fmt.Errorf(`%s is only for "braid run" to call: %w`, keeperArg, err)
	}
	var err error
	k.rank, err = syscall.ForkExec(c.Path, c.Args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: adopt()})
	if errno, failed := err.(syscall.Errno); failed { //nolint:errorlint // ForkExec wraps nothing
		return k.reports.Encode(report{Errno: errno})
	} else if err != nil {
		return err
	}
	k.tell(report{})

	signals := make(chan syscall.Signal)
	go func() {
		for sig := syscall.Signal(0); decoder.Decode(&sig) == nil; {
			signals <- sig
		}
		signals <- syscall.SIGKILL // the launcher is gone
	}()
	k.watch(signals)
	return k.sweep()
}

type keeper struct {
	rank    int // its pid, and so its process group
	ended   bool
	reports *gob.Encoder
	changes chan os.Signal
}

// tell fails only if the launcher is gone.
func (k *keeper) tell(r report) {
	r.Pid = k.rank
	_ = k.reports.Encode(r)
}

// watch passes signals on until there is nothing to wait for, or all must be killed.
func (k *keeper) watch(signals <-chan syscall.Signal) {
	var lingered <-chan time.Time
	for k.reap() {
		if k.ended && lingered == nil {
			lingered = time.After(linger)
		}
		select {
		case <-k.changes:
		case <-lingered:
			return
		case sig := <-signals:
			if !k.ended {
				_ = syscall.Kill(-k.rank, sig) // it may be ending
			}
			if sig == syscall.SIGKILL {
				return
			}
		}
	}
}

// reap collects the children that have ended, and reports whether any are left.
func (k *keeper) reap() (more bool) {
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil); {
		case err != nil:
			return false
		case pid == 0:
			return true
		case pid == k.rank:
			k.ended = true
			k.tell(report{Ended: true, Wait: status})
		}
	}
}

// sweep kills a generation at a time: the children of those that die become this process's.
func (k *keeper) sweep() error {
	for limit := time.Now().Add(unkillable); ; time.Sleep(2 * time.Millisecond) {
		left := strays(k.rank)
		for _, pid := range left {
			_ = syscall.Kill(pid, syscall.SIGKILL) // the next round shows whether it worked
		}
		if !k.reap() {
			return nil
		}
		if time.Now().After(limit) {
			return fmt.Errorf("processes %v are still there %v after SIGKILL", left, unkillable)
		}
	}
}
