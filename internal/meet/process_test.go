package meet_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/netlab"
)

const patience = time.Minute

// process is a child, and what it has printed.
type process struct {
	t     *testing.T
	cmd   *exec.Cmd
	stdin io.Writer
	done  chan struct{}
	err   error

	mu             sync.Mutex
	stdout, stderr bytes.Buffer
}

type lockedWriter struct {
	mu *sync.Mutex
	to io.Writer
}

func (w lockedWriter) Write(b []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(b)
}

func self(t *testing.T) string {
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// start runs a command on a host, or here if that is nil, with only the NAME=VALUE words of env.
func start(t *testing.T, host *netlab.Host, env string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.Command(args[0], args[1:]...), done: make(chan struct{})}
	p.cmd.Env = append(strings.Fields(env), "PATH="+os.Getenv("PATH")+":/usr/sbin", "HOME="+t.TempDir(), "GORACE=atexit_sleep_ms=0")
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = lockedWriter{&p.mu, &p.stdout}, lockedWriter{&p.mu, &p.stderr}, time.Second
	var err error
	if p.stdin, err = p.cmd.StdinPipe(); err == nil && host != nil {
		err = host.Start(p.cmd)
	} else if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.done)
		p.err = p.cmd.Wait()
	}()
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			t.Logf("%s %q printed:\n%s%s", env, args[max(0, len(args)-4):], &p.stdout, &p.stderr)
		}
	})
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.done
}

func (p *process) signal(s os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(s); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) lines() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Split(strings.TrimSpace(p.stdout.String()), "\n")
}

func (p *process) wait() error {
	select {
	case <-p.done:
		return p.err
	case <-time.After(patience):
		return errors.New("it never ended")
	}
}

// await waits until the last line of each process has the text.
func await(text string, processes ...*process) {
	poll, deadline := time.NewTicker(5*time.Millisecond), time.After(patience)
	defer poll.Stop()
	for _, p := range processes {
		p.t.Helper()
		for lines := p.lines(); !strings.Contains(lines[len(lines)-1]+"\n", text); lines = p.lines() {
			select {
			case <-poll.C:
			case <-deadline:
				p.t.Fatalf("never saw %q", text)
			}
		}
	}
}

func newLab(t *testing.T, hosts int) *netlab.Lab {
	t.Helper()
	lab, err := netlab.New(hosts, netlab.Link{Rate: 1e9})
	if errors.Is(err, netlab.ErrUnavailable) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := lab.Close(); err != nil {
			t.Error(err)
		}
	})
	return lab
}
