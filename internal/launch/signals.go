package launch

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// echo is how soon a second signal is the same request: some supervisors signal a process and then its group.
const echo = 100 * time.Millisecond

// forwarded returns the signals that the launcher passes on. Under nohup, SIGHUP stays ignored, by the ranks too.
func forwarded() []os.Signal {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

// takeSignals takes over this process's signals, for the rest of its life.
func takeSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	signal.Reset(syscall.SIGINT, syscall.SIGTERM)
	signal.Notify(signals, append(forwarded(), syscall.SIGTSTP, syscall.SIGCONT)...)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // so that a closed reader is an error, not the end
	return signals
}

// forward passes a signal on. A second request to stop kills the ranks.
func (r *run) forward(sig syscall.Signal) {
	switch sig {
	case syscall.SIGUSR1, syscall.SIGUSR2:
		r.signalRanks(sig)
	case syscall.SIGTSTP:
		r.signalRanks(syscall.SIGSTOP)
		r.cluster.signal(syscall.SIGSTOP)
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	case syscall.SIGCONT:
		r.cluster.signal(sig)
		r.signalRanks(sig)
	default:
		if r.signalled == 0 {
			r.signalled, r.signalledAt, r.final = sig, time.Now(), true
			r.signalRanks(sig)
		} else if time.Since(r.signalledAt) > echo {
			r.fail(failure(statusSignalled+int(sig), "aborted by a second signal, %s", signalName(sig)))
			r.signalRanks(syscall.SIGKILL)
			r.warned = true
		}
	}
}

func (r *run) signalRanks(sig syscall.Signal) {
	for _, rank := range r.ranks {
		rank.signal(sig)
	}
}
