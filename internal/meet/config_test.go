package meet

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/braid-ml/braid/internal/protocol"
)

const (
	inSrun     = " SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NODELIST=gpu[08-09] SLURM_JOB_NODELIST=gpu[07-09]"
	inTorchrun = " RANK=5 WORLD_SIZE=8 LOCAL_WORLD_SIZE=4 MASTER_ADDR=head MASTER_PORT=29500"
	inOpenMPI  = " OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=6 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=99"
	inPod      = " JOB_COMPLETION_INDEX=2 HOSTNAME=train-2"
)

func TestLaunchers(t *testing.T) {
	const domain = ".ranks.ml.svc.cluster.local"
	for _, c := range []struct {
		config    Config
		env, want string
	}{
		{Config{}, "", "0/1 default []"},
		{Config{}, "BRAID_RANK=1 BRAID_SIZE=2 BRAID_RUN=r BRAID_SEEDS=127.0.0.1:1" + inTorchrun + inSrun, "1/2 r []"},
		{Config{}, "BRAID_SIZE=2 BRAID_FOLDER=f", "-1/2 default []"},
		{Config{}, inSrun, "1/2 slurm-7.0 [gpu08]"},
		{Config{}, inSrun + " BRAID_SIZE=9", "1/2 slurm-7.0 [gpu08]"},
		{Config{}, inSrun + " RANK=1 WORLD_SIZE=2", "1/2 slurm-7.0 [gpu08]"},
		{Config{}, inSrun + " PMI_RANK=1 PMI_SIZE=2", "1/2 slurm-7.0 [gpu08]"},
		{Config{}, inSrun + inTorchrun, "5/8 torch-none-head:29500 [head]"},
		{Config{}, inSrun + inTorchrun + " LOCAL_WORLD_SIZE=8", "5/8 torch-none-head:29500 [127.0.0.1]"},
		{Config{}, inSrun + inOpenMPI, "3/6 mpi-99 [gpu07]"},
		{Config{}, inOpenMPI + " OMPI_MCA_orte_hnp_uri=98.0;tcp://198.51.100.1,127.0.0.2:4000", "3/6 mpi-99 [127.0.0.2]"},
		{Config{}, inOpenMPI + " MASTER_ADDR=head", "3/6 mpi-99 [head]"},
		{Config{}, inPod + " BRAID_SIZE=4", "2/4 k8s-train" + domain + " [train-0" + domain + "]"},
		{Config{}, inPod + " BRAID_SIZE=4 MASTER_PORT=tcp://192.0.2.1:80", "2/4 k8s-train" + domain + " [train-0" + domain + "]"},
		{Config{}, inOpenMPI + " MASTER_ADDR=::1", "3/6 mpi-99 [::1]"},
		{Config{}, inOpenMPI + " MASTER_ADDR=head:29500 BRAID_FOLDER=f", "3/6 mpi-99 []"},
		{Config{}, inPod + inTorchrun, "5/8 torch-none-head:29500 [head]"},
		{Config{Name: "n", Ranks: []int{3, 2}}, inPod + " BRAID_SIZE=4", "1/2 n [train-3" + domain + "]"},
		{Config{Ranks: []int{1}}, inSrun, "0/1 slurm-7.0 [gpu08 gpu09]"},
		{Config{Rank: AnyRank}, inSrun, "-1/2 slurm-7.0 [gpu08]"},
		{Config{Rank: 2, Size: 3}, inSrun, "2/3 slurm-7.0 [gpu08]"},
	} {
		s, err := c.config.resolve(variables(c.env))
		if got := fmt.Sprintf("%d/%d %s %v", s.Rank, s.Size, s.Name, s.venue.hosts); err != nil || got != c.want {
			t.Errorf("%s: got %s (%v), want %s", c.env, got, err, c.want)
		}
	}
}

func TestBadSettings(t *testing.T) {
	for _, c := range []struct {
		config    Config
		env, want string
	}{
		{Config{}, "BRAID_RANK=one BRAID_SIZE=2", `BRAID_RANK is "one"; want a number from 0 to 1`},
		{Config{}, "BRAID_RANK=2 BRAID_SIZE=2", `BRAID_RANK is "2"`},
		{Config{}, "BRAID_SIZE=0", `BRAID_SIZE is "0"`},
		{Config{}, "BRAID_SIZE=5000", "want 1 to 2048"},
		{Config{}, "BRAID_RANK=1", "set BRAID_SIZE"},
		{Config{}, "BRAID_RANK=1 BRAID_SIZE=2", "set BRAID_SEEDS or BRAID_FOLDER"},
		{Config{}, "BRAID_RESTART=-1", "BRAID_RESTART"},
		{Config{}, "BRAID_ELASTIC=yes", `BRAID_ELASTIC is "yes"; want 1 or 0`},
		{Config{}, "BRAID_INSECURE=please", "BRAID_INSECURE"},
		{Config{}, "BRAID_SEEDS=node1", `BRAID_SEEDS: seed "node1"`},
		{Config{}, "BRAID_BIND=7946", "BRAID_BIND"},
		{Config{}, "BRAID_TRANSPORT=udp", "BRAID_TRANSPORT"},
		{Config{}, inTorchrun + " MASTER_PORT=http", "MASTER_PORT"},
		{Config{}, inSrun + " SLURM_STEP_NODELIST=gpu[1-", "SLURM_STEP_NODELIST"},
		{Config{}, inOpenMPI, "MASTER_ADDR"},
		{Config{}, inOpenMPI + " MASTER_ADDR=127.0.0.1:29500", "with no port"},
		{Config{}, inPod + " BRAID_SIZE=2", "Kubernetes gives this process rank 2, but BRAID_SIZE is 2"},
		{Config{}, inPod, "Kubernetes gives this process rank 2, but not the number of ranks"},
		{Config{}, "JOB_COMPLETION_INDEX=1 HOSTNAME=bare-1 BRAID_SIZE=2", "headless Service"},
		{Config{Rank: 1}, "", "set both"},
		{Config{Rank: -2, Size: 2}, "", "rank -2 in a group of 2"},
		{Config{Size: 2, Ranks: []int{0, 0}}, "", "different ranks"},
		{Config{Size: 2, Ranks: []int{2}}, "", "from 0 to 1"},
		{Config{Rank: AnyRank, Size: 2, Ranks: []int{0}}, "", "has none"},
		{Config{Elastic: true, MinSize: 3, MaxSize: 2}, "", "MinSize"},
		{Config{Elastic: true, MinSize: 2}, "", "no way to find each other"},
		{Config{Timeout: -1}, "", "Timeout"},
		{Config{Name: strings.Repeat("n", 256)}, "", "group name"},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, err := open(t.Context(), c.config, variables(c.env))
			wantError(t, err, protocol.ErrInvalid, c.want)
		})
	}
}

func TestWarnsOfAnUnmeantGroupOfOne(t *testing.T) {
	for env, want := range map[string]bool{
		"BRAID_FOLDER=f": true, "BRAID_SEEDS=127.0.0.1:1": true, "WORLD_SIZE=2": true, "RANK=1": true, "PMIX_RANK=1": true,
		"": false, "BRAID_FOLDER=f BRAID_SIZE=1": false, "BRAID_FOLDER=f BRAID_ELASTIC=1": false, inTorchrun: false,
	} {
		var log strings.Builder
		_, err := Config{Log: slog.New(slog.NewTextHandler(&log, nil))}.resolve(variables(env))
		if err != nil || strings.Contains(log.String(), "group of one") != want {
			t.Errorf("%s: got %q (%v)", env, &log, err)
		}
	}
}

func TestSlurmHosts(t *testing.T) {
	for list, want := range map[string]string{
		"login":                 "login",
		"gpu[09-10,7],login":    "gpu09 gpu10 gpu7 login",
		"rack[1-2]n[1,3].local": "rack1n1.local rack1n3.local rack2n1.local rack2n3.local",
		"a[2-1]":                "",
		"a[b]":                  "",
		"a,,b":                  "",
	} {
		env := variables("LIST=" + list)
		if got := strings.Join(env.slurmHosts("LIST"), " "); got != want || (env.err != nil) != (want == "") {
			t.Errorf("%s: got %q (%v), want %q", list, got, env.err, want)
		}
	}
	if got := variables("LIST=a[1-999999999]b[1-999999999],c").slurmHosts("LIST"); len(got) != maxHosts {
		t.Errorf("got %d hosts", len(got))
	}
}

func TestVenueAvoidsTheStoresPort(t *testing.T) {
	usual := job{local: true}.venue("run", nil, false).ports
	if got := (job{local: true, busyPort: usual[0]}).venue("run", nil, false).ports; len(got) != seedPorts || slices.Contains(got, usual[0]) {
		t.Errorf("got %v beside a store on %d", got, usual[0])
	}
}

func TestLogsTheWaitForAName(t *testing.T) {
	t.Parallel()
	lines, log := io.Pipe()
	defer lines.Close()
	ctx, cancel := context.WithCancel(t.Context())
	var opening sync.WaitGroup
	opening.Go(func() {
		// No resolver is asked for a name with an empty label.
		_, err := open(ctx, Config{Log: slog.New(slog.NewTextHandler(log, nil))}, variables("BRAID_SIZE=2 BRAID_SEEDS=no..name:1"))
		log.CloseWithError(err)
	})
	line, err := bufio.NewReader(lines).ReadString('\n')
	cancel()
	opening.Wait()
	if !strings.Contains(line, "to resolve") || !strings.Contains(line, "no..name") {
		t.Errorf("got %q (%v)", line, err)
	}
}
