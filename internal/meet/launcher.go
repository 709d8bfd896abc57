package meet

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
)

// maxLaunched bounds a launcher's ranks, of which Config.Ranks may choose a few.
const maxLaunched = 1 << 24

// job is what a launcher says of the processes that it started.
type job struct {
	launcher, id string
	rank, size   int
	// local says that all run on this host, and spread that they do not. Neither may be known.
	local, spread bool
	// hosts are the names of some that have a rank, the same on all. addrs are one such host's addresses.
	hosts, addrs []string
	// allocated are the first hosts of a Slurm job.
	allocated []string
	// hostOf names the host of a rank, if the launcher lets that be known.
	hostOf func(rank int) string
	// remedy says how to name a host, where the launcher has a way of its own.
	remedy string
	// sealed says that what started the launcher's own daemons differs from host to host, and must be ignored.
	sealed bool
	// busyPort is one that the launcher keeps for itself.
	busyPort int
}

// job reads the innermost launcher, and lets those around it fill in what it leaves out.
func (e *environment) job() job {
	j := job{rank: AnyRank}
	for _, launcher := range []func() (job, bool){e.braidRun, e.torchrun, e.openMPI, e.pmi, e.srun, e.kubernetes} {
		outer, found := launcher()
		switch {
		case !found:
		case j.launcher == "":
			j = outer
		default:
			j.inherit(outer)
		}
		if outer.sealed {
			break
		}
	}
	j.size = cmp.Or(j.size, e.number("BRAID_SIZE", 1, maxLaunched))
	if e.has("RANK") && e.has("WORLD_SIZE") {
		j.busyPort = e.number("MASTER_PORT", 0, 65535)
	} else { // it need not be torch's: for a Service called master, Kubernetes sets it to a URL
		j.busyPort, _ = strconv.Atoi(e.get("MASTER_PORT"))
	}
	if j.spread {
		j.allocated = e.slurmHosts("SLURM_JOB_NODELIST")
	}
	if e.has("MASTER_ADDR") {
		j.hosts, j.addrs, j.hostOf = []string{e.get("MASTER_ADDR")}, nil, nil
	} else if len(j.hosts) == 0 {
		j.hosts = j.allocated // for mpirun in a batch script
	}
	return j
}

// Launched reports whether a launcher has given this process a rank.
func Launched() bool { return systemEnvironment().job().launcher != "" }

// company names a variable which suggests that a process with no size was not meant to be alone.
func (e *environment) company() string {
	for _, name := range []string{"BRAID_FOLDER", "BRAID_SEEDS", "WORLD_SIZE", "RANK", "PMIX_RANK"} {
		if e.has(name) {
			return name
		}
	}
	return ""
}

func (j *job) inherit(outer job) {
	j.id, j.remedy = cmp.Or(j.id, outer.id), cmp.Or(j.remedy, outer.remedy)
	if len(j.hosts) == 0 {
		j.hosts, j.addrs = outer.hosts, outer.addrs
	}
	// A wrapper that copies the rank into another variable has started nothing.
	if j.rank == outer.rank && cmp.Or(j.size, outer.size) == outer.size && !j.local && !j.spread {
		j.size, j.local, j.spread = outer.size, outer.local, outer.spread
	}
	if j.rank == outer.rank && outer.size == 0 {
		j.hostOf = outer.hostOf
	}
}

// ranks reads a launcher's three variables: the rank, the size, and how many are on this host.
func (e *environment) ranks(launcher, rank, size, here string) job {
	j := job{launcher: launcher, size: e.number(size, 1, maxLaunched)}
	j.rank = e.number(rank, 0, cmp.Or(j.size, maxLaunched)-1)
	if here != "" && e.has(here) {
		j.local = e.number(here, 1, maxLaunched) >= j.size
		j.spread = !j.local
	}
	return j
}

func (e *environment) braidRun() (job, bool) {
	if !e.has("BRAID_RANK") {
		return job{}, false
	}
	return e.ranks("BRAID_RANK", "BRAID_RANK", "BRAID_SIZE", ""), true
}

func (e *environment) torchrun() (job, bool) {
	if !e.has("RANK") || !e.has("WORLD_SIZE") {
		return job{}, false
	}
	j := e.ranks("torchrun", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
	// The run's id is "none" by default, but no two jobs have the same store.
	if e.has("MASTER_ADDR") {
		j.id = fmt.Sprintf("torch-%.100s-%.140s", cmp.Or(e.get("TORCHELASTIC_RUN_ID"), "none"), net.JoinHostPort(e.get("MASTER_ADDR"), e.get("MASTER_PORT")))
	}
	return j, true
}

func (e *environment) openMPI() (job, bool) {
	if !e.has("OMPI_COMM_WORLD_RANK") {
		return job{}, false
	}
	j := e.ranks("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE")
	j.id, j.sealed = "mpi-"+cmp.Or(e.get("PMIX_NAMESPACE"), e.get("OMPI_MCA_ess_base_jobid")), true
	// Up to version 4, it says where mpirun itself is: "JOB.0;tcp://ADDR,ADDR:PORT".
	if _, uri, found := strings.Cut(e.get("OMPI_MCA_orte_hnp_uri"), ";tcp://"); found {
		addrs, _, _ := strings.Cut(uri, ":")
		j.addrs = strings.Split(addrs, ",")
	}
	return j, true
}

// pmi reads the mpirun of MPICH and its relatives.
func (e *environment) pmi() (job, bool) {
	if !e.has("PMI_RANK") {
		return job{}, false
	}
	j := e.ranks("mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS")
	if id := cmp.Or(e.get("PMI_JOBID"), e.get("PMI_KVSNAME")); id != "" {
		j.id = "pmi-" + id
	} else if j.local {
		// Hydra names no job, but one process of its own serves all the ranks of a host.
		j.id = fmt.Sprint("pmi-", cmp.Or(socketOwner(e.get("PMI_FD")), os.Getppid()))
	}
	return j, true
}

// srun goes by the step's variables: a batch script has a SLURM_PROCID too, and runs alone.
func (e *environment) srun() (job, bool) {
	if !e.has("SLURM_STEP_NUM_TASKS") || !e.has("SLURM_PROCID") {
		return job{}, false
	}
	j := e.ranks("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "")
	j.id = fmt.Sprintf("slurm-%s.%s", e.get("SLURM_JOB_ID"), e.get("SLURM_STEP_ID"))
	j.hosts = e.slurmHosts("SLURM_STEP_NODELIST")
	j.local, j.spread = len(j.hosts) == 1, len(j.hosts) > 1
	return j, true
}

// kubernetes reads an indexed Job, whose pods are called JOB-INDEX.SUBDOMAIN. It tells them no size.
func (e *environment) kubernetes() (job, bool) {
	if !e.has("JOB_COMPLETION_INDEX") {
		return job{}, false
	}
	j := job{
		launcher: "Kubernetes", rank: e.number("JOB_COMPLETION_INDEX", 0, maxLaunched), spread: true,
		remedy: "give the Job a headless Service and name it as the pods' subdomain",
	}
	pod := e.get("HOSTNAME")
	if pod == "" {
		pod, _ = os.Hostname()
	}
	name, indexed := strings.CutSuffix(pod, fmt.Sprint("-", j.rank))
	if !indexed {
		return j, true
	}
	j.id = "k8s-" + name
	hosts, _ := os.ReadFile(e.hostsFile) // without it there is no host, which is reported if one is needed
	for word := range strings.FieldsSeq(string(hosts)) {
		if domain, found := strings.CutPrefix(word, pod+"."); found {
			j.id = fmt.Sprintf("%s.%.180s", j.id, domain)
			j.hostOf = func(rank int) string { return fmt.Sprintf("%s-%d.%s", name, rank, domain) }
			j.hosts = []string{j.hostOf(0)}
			break
		}
	}
	return j, true
}
