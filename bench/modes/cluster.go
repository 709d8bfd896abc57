package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/braid-ml/braid/internal/netlab"
)

// output runs cmd, and puts what it logged into the error.
func output(cmd *exec.Cmd) ([]byte, error) {
	var log bytes.Buffer
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, bytes.TrimSpace(log.Bytes()))
	}
	return out, nil
}

func (b *bench) buildBraid(ctx context.Context) error {
	if b.braid != "" {
		return nil
	}
	b.braid = filepath.Join(b.temp, "braid")
	_, err := output(exec.CommandContext(ctx, "go", "build", "-C", b.root, "-o", b.braid, "./cmd/braid"))
	return err
}

// cluster is the processes of one run: on loopback, or each on a host of a lab.
type cluster struct {
	*bench
	lab       *netlab.Lab // its hosts are the shards', then the trainers'
	env       []string
	seed      string
	processes []*process
}

// process is a child. Its log may be read once it has exited.
type process struct {
	name   string
	cmd    *exec.Cmd
	in     io.WriteCloser
	pipe   *os.File
	out    *bufio.Reader
	log    bytes.Buffer
	exited chan struct{}
}

// start runs a program on a host, until ctx ends or the cluster closes.
func (c *cluster) start(ctx context.Context, name string, host int, env []string, program string, args ...string) (_ *process, err error) {
	p := &process{name: name, cmd: exec.CommandContext(ctx, program, args...), exited: make(chan struct{})}
	p.cmd.Env = append(append(append(os.Environ(), "BRAID_SEEDS="), c.env...), env...)
	if p.cmd.Stderr = &p.log; c.verbose {
		p.cmd.Stderr = io.MultiWriter(&p.log, os.Stderr)
	}
	if p.in, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	var stdout *os.File // not StdoutPipe, which Wait would close before it is read
	if p.pipe, stdout, err = os.Pipe(); err != nil {
		return nil, err
	}
	defer stdout.Close()
	if p.cmd.Stdout, p.out = stdout, bufio.NewReader(p.pipe); c.lab != nil {
		err = c.lab.Hosts[host].Start(p.cmd)
	} else {
		err = p.cmd.Start()
	}
	if err != nil {
		p.pipe.Close()
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	c.processes = append(c.processes, p)
	go func() {
		_ = p.cmd.Wait() // failure reads the status
		close(p.exited)
	}()
	return p, nil
}

// line returns the next line that the process prints.
func (p *process) line() (string, error) {
	line, err := p.out.ReadString('\n')
	if err != nil {
		return "", p.failure()
	}
	return strings.TrimSpace(line), nil
}

// failure waits for the process to end, and returns its last words.
func (p *process) failure() error {
	<-p.exited
	log := bytes.TrimSpace(p.log.Bytes())
	return fmt.Errorf("%s ended with %v: %s", p.name, p.cmd.ProcessState, log[max(len(log)-2000, 0):])
}

func (c *cluster) startShards(ctx context.Context) error {
	for i := range c.shards {
		args := []string{"shard", "--expect", strconv.Itoa(c.shards), "--bind", "127.0.0.1:0"}
		if c.lab != nil {
			args = append(args, "--bind", c.lab.Hosts[i].Addr.String()+":0", "--insecure")
		}
		if i > 0 {
			args = append(args, "--join", c.seed)
		}
		p, err := c.start(ctx, fmt.Sprint("shard ", i), i, nil, c.braid, args...)
		if err != nil {
			return err
		}
		addr, err := p.line()
		if err != nil {
			return err
		}
		if i == 0 {
			c.seed = addr
		}
	}
	return nil
}

// lines returns the next line of each process, or the first failure, since the others may wait for that one for ever.
func lines(processes []*process) ([]string, error) {
	all, ended := make([]string, len(processes)), make(chan error, len(processes))
	for i, p := range processes {
		go func() {
			var err error
			all[i], err = p.line()
			ended <- err
		}()
	}
	for range processes {
		if err := <-ended; err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (c *cluster) close() {
	for _, p := range c.processes {
		_ = p.cmd.Process.Kill() // fails if it has ended
	}
	for _, p := range c.processes {
		<-p.exited
		p.pipe.Close()
	}
}

// slowLab makes the slow network, with a host for each shard and trainer, and measures it.
func (b *bench) slowLab(ctx context.Context, plans []plan) (*netlab.Lab, error) {
	trainers := 1
	for _, p := range plans {
		trainers = max(trainers, p.Trainers)
	}
	link := netlab.Link{Rate: 100e6, RoundTrip: 10 * time.Millisecond}
	lab, err := netlab.New(b.shards+trainers, link)
	if errors.Is(err, netlab.ErrUnavailable) {
		return nil, fmt.Errorf("%w: %w", errSkip, err)
	} else if err != nil {
		return nil, err
	}
	got, err := lab.Measure(ctx, 2*time.Second)
	if err != nil {
		return nil, errors.Join(err, lab.Close())
	}
	text := fmt.Sprintf("links of %.0f Mbit/s and %v: TCP got %.1f Mbit/s and a round trip of %v",
		link.Rate/1e6, link.RoundTrip, got.Rate/1e6, got.RoundTrip.Round(100*time.Microsecond))
	b.Links = append(b.Links, text)
	fmt.Println(text)
	return lab, nil
}
