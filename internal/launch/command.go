package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Exit statuses, as shells give them.
const statusCannotRun, statusNotFound, statusSignalled = 126, 127, 128

// Failure is an error with the exit status that stands for it.
type Failure struct {
	Status int
	error
}

func (f *Failure) Unwrap() error { return f.error }

func failure(status int, format string, args ...any) *Failure {
	return &Failure{status, fmt.Errorf(format, args...)}
}

// command is a user's, with its program found.
type command struct {
	Path string
	Args []string
}

func find(args []string) (command, error) {
	name := args[0]
	path, err := exec.LookPath(name)
	switch {
	case err == nil, errors.Is(err, exec.ErrDot): // the user's PATH names this folder
		return command{path, args}, nil
	case errors.Is(err, exec.ErrNotFound):
		remedy := "check its name, and PATH"
		if info, err := os.Stat(name); err == nil && !info.IsDir() {
			remedy = "for the file in this folder, write ./" + name
		} else if strings.ContainsAny(name, " =") {
			remedy = "give the program and its arguments as separate words, or put sh -c before them"
		}
		return command{}, failure(statusNotFound, "run %q: command not found; %s", name, remedy)
	case errors.Is(err, fs.ErrNotExist):
		return command{}, failure(statusNotFound, "run %q: no such file; check the path", name)
	}
	return command{}, failure(statusCannotRun, "run %q: %w; name an executable file, or put its interpreter before it", name, errors.Unwrap(err))
}

// refusal explains why the system would not run a file that is there.
func (c command) refusal(errno syscall.Errno) *Failure {
	status, remedy := statusCannotRun, ""
	switch errno {
	case syscall.ENOENT:
		status, remedy = statusNotFound, "; does the interpreter on its #! line exist?"
	case syscall.ENOEXEC:
		remedy = "; a script needs a #! line, and a program must be built for this machine"
	}
	return failure(status, "run %q: %w%s", c.Args[0], errno, remedy)
}

// verdict returns nil for a process that succeeded.
func verdict(who string, wait syscall.WaitStatus) *Failure {
	switch {
	case wait.Signaled():
		return failure(statusSignalled+int(wait.Signal()), "%s was killed by %s", who, signalName(wait.Signal()))
	case wait.ExitStatus() != 0:
		return failure(wait.ExitStatus(), "%s exited with status %d", who, wait.ExitStatus())
	}
	return nil
}

func signalName(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return name
	}
	return fmt.Sprint("signal ", int(sig))
}
