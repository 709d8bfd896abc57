package meet_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braid-ml/braid/internal/netlab"
)

const secret = "BRAID_SECRET=a-secret-for-these-tests"

// site is two machines, each with a name and an /etc/hosts of its own.
type site struct {
	t     *testing.T
	lab   *netlab.Lab
	dir   string
	names [2]string
}

// newSite gives the machines names under a domain. With debian, each takes its own to mean loopback.
func newSite(t *testing.T, names [2]string, domain string, debian bool, tools ...string) *site {
	t.Helper()
	for _, tool := range append(tools, "unshare", "mount", "hostname") {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("needs %s, which is not installed", tool)
		}
	}
	s := &site{t: t, lab: newLab(t, 2), dir: t.TempDir(), names: names}
	for own := range names {
		hosts := "127.0.0.1 localhost\n"
		for i, name := range names {
			addr := s.lab.Hosts[i].Addr.String()
			if debian && i == own {
				addr = "127.0.1.1"
			}
			hosts += fmt.Sprintf("%s %s.%s %[2]s\n", addr, name, domain)
		}
		s.write("hosts-"+names[own], hosts)
	}
	return s
}

func (s *site) write(name, text string) string {
	path := filepath.Join(s.dir, name)
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		s.t.Fatal(err)
	}
	return path
}

// enter is the command that gives another its machine's name and hosts.
func (s *site) enter(machine int) []string {
	script := fmt.Sprintf(`mount --bind %s/hosts-%s /etc/hosts && hostname %[2]s && exec "$@"`, s.dir, s.names[machine])
	return []string{"unshare", "--uts", "--mount", "sh", "-c", script, "sh"}
}

// start runs a command on a machine. All that it starts ends with it.
func (s *site) start(machine int, env string, args ...string) *process {
	s.t.Helper()
	jail := []string{"unshare", "--pid", "--fork", "--kill-child", "--mount-proc"}
	return start(s.t, s.lab.Hosts[machine], env, slices.Concat(jail, s.enter(machine), args)...)
}

// wantSums checks what the program sum printed, on hosts with so many ranks each.
func wantSums(t *testing.T, size, local int, processes ...*process) {
	t.Helper()
	var got, want []string
	for _, p := range processes {
		if err := p.wait(); err != nil {
			t.Fatal(err)
		}
		got = append(got, p.lines()...)
	}
	for rank := range size {
		want = append(want, fmt.Sprintf("rank %d of %d, %d here, sum %d", rank, size, local, size*(size+1)/2))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func wantFailure(t *testing.T, p *process, text string) {
	t.Helper()
	if err := p.wait(); err == nil || !strings.Contains(p.stderr.String(), text) {
		t.Fatalf("it ended with %v, and should fail with %q", err, text)
	}
}

var nodes = [2]string{"node1", "node2"}

func TestSchedulerOpenMPI(t *testing.T) {
	t.Parallel()
	s := newSite(t, nodes, "lab", true, "mpirun.openmpi", "nsenter")
	mpirun := func(args ...string) []string {
		return slices.Concat([]string{"mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"}, args, []string{self(t), "sum"})
	}
	// With no secret, these can only be on loopback. They share their process ids, as the jobs of one host do.
	both := func(args ...string) *process {
		return start(t, s.lab.Hosts[0], "TMPDIR="+t.TempDir(), slices.Concat(s.enter(0), mpirun(args...))...)
	}
	first, second := both("-n", "3"), both("-n", "2")
	wantSums(t, 3, 3, first)
	wantSums(t, 2, 2, second)

	// In the place of ssh, a script enters the second machine.
	far := start(t, s.lab.Hosts[1], "", "cat")
	shell := s.write("remote", fmt.Sprintf("#!/bin/sh\nshift\nexec nsenter --net=/proc/%d/ns/net %s '%s' sh sh -c \"$*\"\n",
		far.cmd.Process.Pid, strings.Join(s.enter(1)[:5], " "), s.enter(1)[5]))
	across := mpirun("--mca", "plm_rsh_agent", shell, "--host", "node1:2,node2:2", "-x", "BRAID_SECRET")
	wantSums(t, 4, 2, start(t, s.lab.Hosts[0], secret+" TMPDIR="+t.TempDir(), slices.Concat(s.enter(0), across)...))
}

func TestSchedulerMPICH(t *testing.T) {
	t.Parallel()
	s := newSite(t, nodes, "lab", true, "mpiexec.hydra")
	// The shell stays, so the ranks have different parents.
	hydra := func(n string) *process {
		return start(t, s.lab.Hosts[0], "", append(s.enter(0), "mpiexec.hydra", "-n", n, "sh", "-c", self(t)+" sum; exit")...)
	}
	first, second := hydra("3"), hydra("2")
	wantSums(t, 3, 3, first)
	wantSums(t, 2, 2, second)
}

func TestSchedulerTorchrun(t *testing.T) {
	t.Parallel()
	s := newSite(t, nodes, "lab", false, "torchrun")
	torchrun := func(machine int, env string, args ...string) *process {
		// OpenMP names a file there by its process id, which is 1 on both machines.
		apart := []string{"sh", "-c", `mount -t tmpfs tmpfs /dev/shm && exec "$@"`, "sh"}
		return s.start(machine, env, slices.Concat(apart, []string{"torchrun", "--nproc-per-node=2", "--no-python"}, args, []string{self(t), "sum"})...)
	}
	wantSums(t, 2, 2, torchrun(0, "", "--standalone"))
	wantSums(t, 4, 2,
		torchrun(0, secret, "--nnodes=2", "--master-addr=node1", "--node-rank=0"),
		torchrun(1, secret, "--nnodes=2", "--master-addr=node1", "--node-rank=1"))
}

const slurmConfig = `ClusterName=test
SlurmctldHost=node1(192.0.2.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=2
StateSaveLocation=DIR
SlurmdSpoolDir=DIR/spool-%n
SlurmctldPidFile=DIR/slurmctld.pid
SlurmdPidFile=DIR/%n.pid
NodeName=node[1-2] NodeAddr=192.0.2.[1-2] CPUs=8
PartitionName=all Nodes=ALL Default=YES
`

func TestSchedulerSlurm(t *testing.T) {
	t.Parallel()
	s := newSite(t, nodes, "lab", true, "/usr/sbin/slurmctld", "/usr/sbin/slurmd", "srun", "salloc", "sinfo")
	env := "SLURM_CONF=" + s.write("slurm.conf", strings.ReplaceAll(slurmConfig, "DIR", s.dir))
	s.start(0, env, "slurmctld", "-D", "-i")
	for machine := range nodes {
		s.start(machine, env, "slurmd", "-D")
	}
	for deadline := time.Now().Add(patience); ; {
		p := s.start(0, env, "sinfo", "--noheader", "--format=%D %t")
		if p.wait() == nil && p.lines()[0] == "2 idle" {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("the nodes never came up")
		}
	}

	first, second := s.start(0, env, "srun", "-w", "node1", "-n3", self(t), "sum"), s.start(0, env, "srun", "-w", "node1", "-n2", "--mpi=pmi2", self(t), "sum")
	wantSums(t, 3, 3, first)
	wantSums(t, 2, 2, second)
	wantSums(t, 4, 2, s.start(0, env+" "+secret, "srun", "-N2", "--ntasks-per-node=2", self(t), "sum"))
	wantFailure(t, s.start(0, env, "srun", "-N2", self(t), "sum"), "BRAID_SECRET")
	// An allocation's own script is not a rank.
	wantSums(t, 1, 1, s.start(0, env, "salloc", "-n4", self(t), "sum"))
}

// The pods are made by hand, with the names and variables that an indexed Job gives them.
func TestSchedulerKubernetes(t *testing.T) {
	t.Parallel()
	s := newSite(t, [2]string{"train-0", "train-1"}, "ranks.ml.svc.cluster.local", false)
	env := secret + " BRAID_SIZE=2 JOB_COMPLETION_INDEX="
	wantSums(t, 2, 1, s.start(1, env+"1", self(t), "sum"), s.start(0, env+"0", self(t), "sum"))
}

func TestFolderAcrossHosts(t *testing.T) {
	t.Parallel()
	s := newSite(t, nodes, "lab", false)
	env := secret + " BRAID_SIZE=2 BRAID_FOLDER=" + t.TempDir()
	wantSums(t, 2, 1, s.start(0, env+" BRAID_BIND=node1:0", self(t), "sum"), s.start(1, env+" BRAID_BIND=node2:0", self(t), "sum"))
}
