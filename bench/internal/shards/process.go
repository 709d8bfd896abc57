package shards

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/braid-ml/braid/bench/internal/race"
)

// answerPrefix tells a process's answers from what its libraries print.
const answerPrefix = "= "

// process is a server or a peer. It greets when it is ready, and then answers each line of its input, until that ends.
type process struct {
	cmd      *exec.Cmd
	in       io.Writer
	out      *bufio.Scanner
	greeting string // a server's address, or a peer's version
}

// start runs a process in a group of its own, which lasts until the scope ends.
func (l *lab) start(cmd *exec.Cmd, env []string) (*process, error) {
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = append(os.Environ(), env...), os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, in: in, out: bufio.NewScanner(out)}
	cmd.Cancel = func() error { return p.signal(syscall.SIGKILL) }
	err := cmd.Start()
	if err != nil {
		return nil, err
	}
	l.atEnd(func() error {
		_ = cmd.Cancel() // fails if they have all ended
		_ = cmd.Wait()   // which reports the signal
		return nil
	})
	p.greeting, err = p.answer()
	return p, err
}

func (l *lab) self(s setup, role string, args ...string) (*process, error) {
	return l.start(race.Self(l.ctx, role, args...), s.environment())
}

func (p *process) signal(sig syscall.Signal) error { return syscall.Kill(-p.cmd.Process.Pid, sig) }

func (p *process) answer() (string, error) {
	for p.out.Scan() {
		if text, ok := strings.CutPrefix(p.out.Text(), answerPrefix); ok {
			return text, nil
		}
	}
	return "", fmt.Errorf("%s ended early", p.cmd)
}

// ask sends a line, and decodes the answer as JSON.
func (p *process) ask(result any, words ...any) error {
	if _, err := fmt.Fprintln(p.in, words...); err != nil {
		return err
	}
	text, err := p.answer()
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(text), result)
}

// usage is what a process has taken so far.
type usage struct {
	CPU  float64 // seconds
	Peak float64 // resident bytes, or 0 where the system does not say
}

func (p *process) usage() (u usage, err error) {
	err = p.ask(&u)
	return u, err
}

// serve is the other side: it greets, and answers with its usage.
func serve(greeting string) error {
	fmt.Println(answerPrefix + greeting)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var own syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &own); err != nil {
			return err
		}
		fmt.Printf(answerPrefix+`{"CPU": %g, "Peak": %d}`+"\n", float64(own.Utime.Nano()+own.Stime.Nano())/1e9, peak())
	}
	return nil
}

// peak does not come from Getrusage, which counts that of the parent too.
func peak() uint64 {
	self, err := procfs.Self()
	if err != nil {
		return 0
	}
	status, _ := self.NewStatus()
	return status.VmHWM
}
