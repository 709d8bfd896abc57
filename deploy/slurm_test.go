package deploy_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const slurmConfig = `ClusterName=test
SlurmctldHost=node1(192.0.2.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
StateSaveLocation=DIR
SlurmdSpoolDir=DIR/spool-%n
SlurmctldPidFile=DIR/slurmctld.pid
SlurmdPidFile=DIR/%n.pid
NodeName=node[1-2] NodeAddr=192.0.2.[1-2] CPUs=8
PartitionName=all Nodes=ALL Default=YES
`

func TestSlurmScript(t *testing.T) {
	needs(t, "slurmctld", "slurmd", "sbatch")
	n := newNetwork(t, 2)
	config := write(t, filepath.Join(n.dir, "slurm.conf"), strings.ReplaceAll(slurmConfig, "DIR", n.dir))
	write(t, filepath.Join(n.dir, "train.sbatch"), read(t, "slurm/train.sbatch"))
	write(t, filepath.Join(n.dir, "clicks.csv"), clicks)
	start := func(host int, line string) *process {
		return n.start(host, n.command(host, append([]string{"env", "SLURM_CONF=" + config}, strings.Fields(line)...)...))
	}
	start(0, "slurmctld -D -i")
	for host := range n.Hosts {
		start(host, "slurmd -D")
	}
	logOf := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(n.dir, name)) // the job may not have begun
		return regexp.MustCompile(`(?m)^0: `).ReplaceAllString(string(text), "")
	}
	t.Cleanup(func() { t.Log(logOf("whole"), logOf("one"), logOf("wrong"), logOf("cut"), logOf("resumed")) })
	eventually(t, "the nodes to come up", func() bool {
		p := start(0, "sinfo --noheader --format=%D,%t")
		<-p.exited
		return p.text() == "2,idle\n"
	})
	finishes := func(name, flags string) {
		t.Helper()
		start(0, "sbatch --output "+name+" "+flags+" train.sbatch ctr clicks.csv --out model --json").succeeds()
		eventually(t, "the job to end", func() bool { return start(0, "squeue --noheader").succeeds() == "" })
		if r := decode[result](t, logOf(name)); r.Examples != 3*clickLines || r.MissingParts != nil || r.Ledger.Applied != r.Ledger.Accepted {
			t.Errorf("%s: the result is %+v", name, r)
		}
		checkModel(t, n.dir)
		check(t, os.RemoveAll(filepath.Join(n.dir, "model")))
	}
	finishes("whole", "--wait --ntasks-per-node 2")
	finishes("one", "--wait --nodes 1")

	wrong := start(0, "sbatch --wait --output wrong train.sbatch ctr absent.csv --out model")
	eventually(t, "the job with a mistake to end", wrong.ended)
	if wrong.cmd.ProcessState.Success() || !strings.Contains(logOf("wrong"), "absent.csv") {
		t.Error("a job without data should fail, and say so")
	}

	const endless = " train.sbatch ctr clicks.csv --out model --epochs 100000"
	start(0, "CHECKPOINTS=saved CHECKPOINT_EVERY=500ms sbatch --output cut"+endless).succeeds()
	eventually(t, "a third checkpoint", func() bool {
		found, _ := filepath.Glob(filepath.Join(n.dir, "saved/*/checkpoint-*.json"))
		return len(found) >= 3
	})
	start(0, "scancel --name braid").succeeds()
	eventually(t, "the cancelled job to end", func() bool { return start(0, "squeue --noheader").succeeds() == "" })
	start(0, "CHECKPOINTS=saved sbatch --output resumed"+endless).succeeds()
	eventually(t, "the job to go on", func() bool {
		log := logOf("resumed")
		return strings.Contains(log, "restored a checkpoint") && strings.Contains(log, "training: ")
	})
	if strings.Contains(logOf("resumed"), "from scratch") {
		t.Error("the job did not resume")
	}
}
