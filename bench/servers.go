package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"github.com/braid-ml/braid/actors"
	"github.com/braid-ml/braid/communicator"
)

// server is this program again, as a shard or an echo. It ends when its standard input does.
type server struct {
	addr  string
	cmd   *exec.Cmd
	stdin io.Closer
}

func runServer(ctx context.Context, kind string) error {
	if kind == "shard" {
		shard, err := actors.StartShard(ctx, actors.ShardConfig{})
		if err != nil {
			return err
		}
		defer shard.Stop(ctx) //nolint:errcheck // only a context that ends makes it fail
		fmt.Println(shard.Addr())
	} else {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		go serveEcho(listener)
		fmt.Println(listener.Addr())
	}
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

func startServer(kind string) (*server, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	s := &server{cmd: exec.Command(self, "-serve", kind)}
	s.cmd.Stderr, s.cmd.Env = os.Stderr, append(os.Environ(), "BRAID_TRANSPORT=")
	if s.stdin, err = s.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := s.cmd.StdoutPipe()
	if err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	s.addr = strings.TrimSpace(line)
	return s, err
}

// stop returns the most memory that the server ever had resident, in bytes.
func (s *server) stop() int64 {
	if s.cmd.ProcessState == nil {
		s.stdin.Close()
		_ = s.cmd.Wait()
	}
	peak := s.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	return peak
}

// links are the values of BRAID_TRANSPORT that force TCP, and that allow shared memory.
var links = []struct{ name, transport string }{{"TCP", "tcp"}, {"one host", ""}}

// join starts a trainer of a job of its own.
func join(ctx context.Context, shard *server, job, transport string) (*communicator.Communicator, error) {
	if err := os.Setenv("BRAID_TRANSPORT", transport); err != nil {
		return nil, err
	}
	c, err := communicator.New(communicator.Config{Job: job + transport, Seeds: []string{shard.addr}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	return c, c.Start(ctx)
}
