package deploy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/netlab"
)

const secret = "a-secret-for-these-tests"

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(text)
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755))
	return path
}

func needs(t *testing.T, tools ...string) {
	t.Helper()
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("needs %s, which is not installed", tool)
		}
	}
}

// eventually polls until the condition holds. Its limit is only there to explain a hang.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(90 * time.Second); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// network is hosts that reach only each other.
type network struct {
	*netlab.Lab
	t   *testing.T
	dir string
}

func newNetwork(t *testing.T, hosts int) *network {
	t.Helper()
	lab, err := netlab.New(hosts, netlab.Link{Rate: 200e6, RoundTrip: time.Millisecond})
	if errors.Is(err, netlab.ErrUnavailable) {
		t.Skip(err)
	}
	check(t, err)
	n := &network{lab, t, t.TempDir()}
	t.Cleanup(func() { check(t, lab.Close()) })
	return n
}

func (n *network) unplug(host int) {
	for other := range n.Hosts {
		n.Cut(host, other)
	}
}

func nodeName(host int) string { return fmt.Sprint("node", host+1) }

// command is for a machine, node1 and up, that knows the others' names. As on Debian, its own means loopback.
// It has braid on its PATH, and all that the command starts ends with it. The shell stays, to reap orphans as init does.
func (n *network) command(host int, args ...string) *exec.Cmd {
	n.t.Helper()
	needs(n.t, "unshare", "mount", "hostname")
	hosts := "127.0.0.1 localhost\n127.0.1.1 " + nodeName(host) + "\n"
	for i, other := range n.Hosts {
		if i != host {
			hosts += fmt.Sprintln(other.Addr, nodeName(i))
		}
	}
	file := filepath.Join(n.dir, "hosts-"+nodeName(host))
	if _, err := os.Stat(file); err != nil {
		write(n.t, file, hosts)
	}
	cmd := exec.Command("unshare", append([]string{
		"--pid", "--fork", "--kill-child", "--mount-proc", "--uts",
		"sh", "-c", `mount --bind "$1" /etc/hosts && hostname "$2" && shift 2 && "$@"; exit`, "sh", file, nodeName(host),
	}, args...)...)
	cmd.Dir, cmd.Env = n.dir, []string{"PATH=" + filepath.Dir(image.binary) + ":" + os.Getenv("PATH")}
	return cmd
}

type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	output string // the path of both streams
	exited chan struct{}
}

func (n *network) start(host int, cmd *exec.Cmd) *process {
	t := n.t
	t.Helper()
	output, err := os.CreateTemp(n.dir, "output-")
	check(t, err)
	defer output.Close()
	p := &process{t, cmd, output.Name(), make(chan struct{})}
	cmd.Stdout, cmd.Stderr = output, output
	check(t, n.Hosts[host].Start(cmd))
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if <-p.exited; t.Failed() {
			t.Logf("on host %d, %q printed:\n%s", host, cmd.Args, p.text())
		}
	})
	return p
}

func (p *process) text() string { return read(p.t, p.output) }

func (p *process) ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) succeeds() string {
	p.t.Helper()
	eventually(p.t, fmt.Sprint(p.cmd.Args, " to exit"), p.ended)
	if !p.cmd.ProcessState.Success() {
		p.t.Fatalf("%q ended with %v", p.cmd.Args, p.cmd.ProcessState)
	}
	return p.text()
}

func (p *process) prints(pattern string) {
	p.t.Helper()
	re := regexp.MustCompile("(?m)" + pattern)
	eventually(p.t, pattern, func() bool {
		ended := p.ended()
		found := re.MatchString(p.text())
		if ended && !found {
			p.t.Fatalf("%q ended without printing %q", p.cmd.Args, pattern)
		}
		return found
	})
}

func (p *process) terminate() { check(p.t, p.cmd.Process.Signal(syscall.SIGTERM)) }

// decode reads the first JSON object in a command's output.
func decode[T any](t *testing.T, output string) (v T) {
	t.Helper()
	_, object, _ := strings.Cut("\n"+output, "\n{")
	if err := json.NewDecoder(strings.NewReader("{" + object)).Decode(&v); err != nil {
		t.Fatalf("%v in:\n%s", err, output)
	}
	return v
}

type status struct {
	Shards                    []struct{ Addr, Host string }
	Replicas, Exposed, Losses int
}

type result struct {
	Examples     int
	MissingParts []int `json:"missing_parts"`
	Ledger       struct{ Accepted, Applied int }
}

// clicks is data in which, as in the walk-through's, the first two of every five lines are the likely ones.
var clicks = "clicked,city\n" + strings.Repeat("1,Lyon\n1,Oslo\n0,Bern\n0,Graz\n0,Pisa\n", clickLines/5)

const clickLines = 20000

func checkPredictions(t *testing.T, output string) {
	t.Helper()
	lines := strings.Fields(output)
	if len(lines) < 5 {
		t.Fatalf("the predictions are %q", lines)
	}
	for i, line := range lines[:5] {
		if p, err := strconv.ParseFloat(line, 64); err != nil || i < 2 && p < 0.7 || i >= 2 && p > 0.2 {
			t.Fatalf("the predictions begin with %q, want two high and three low", lines[:5])
		}
	}
}

func checkModel(t *testing.T, dir string) {
	t.Helper()
	output, err := exec.Command(image.binary, "predict", filepath.Join(dir, "model"), filepath.Join(dir, "clicks.csv")).Output()
	check(t, err)
	checkPredictions(t, string(output))
}
