package ranks

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/braid-ml/braid/bench/internal/race"
)

// exchanges is how often a turn sums the gradients in each way.
const exchanges = 5

// gradients times the ways of bench/python/gradients.py, and sets the best of braid's beside the best of each peer's.
func gradients(ctx context.Context, b *race.Bench) error {
	for peer, environment := range map[string]string{"PyTorch": "torch", "Horovod": "horovod"} {
		ask := fmt.Sprintf("import %s as m; print(m.__version__)", environment)
		version, err := exec.CommandContext(ctx, b.Python(environment), "-c", ask).Output()
		if err != nil {
			return fmt.Errorf("ask for %s's version: %w", peer, err)
		}
		b.Version(peer, string(version))
	}
	for _, p := range []place{overTCP(2), oneHost(2)} {
		ways := map[string][]float64{}
		for range (b.Rounds + 1) / 2 {
			if err := gradientsOnce(ctx, b, p, ways); err != nil {
				return err
			}
		}
		// best is the fastest of the ways whose names have the text.
		best := func(texts ...string) race.Figure {
			var found []race.Figure
			for name, samples := range ways {
				if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(name, text) }) {
					found = append(found, race.Of(name, samples...))
				}
			}
			return race.Least(found...)
		}
		target := race.AtLeast(map[string]float64{"TCP": 2, "one host": 4}[p.name])
		b.Speed("ResNet-50 at best, "+p.name, best("braid"), best("Gloo", "Horovod"), target)
		b.Speed("ResNet-50 tensor by tensor, "+p.name, best("braid, each"), best("Gloo, each", "Horovod, each"), target)
		b.Speed("Against Gloo, "+p.name, best("braid"), best("Gloo"), race.Target{})
		b.Speed("Against Horovod, "+p.name, best("braid"), best("Horovod"), race.Target{})
	}
	return nil
}

func gradientsOnce(ctx context.Context, b *race.Bench, p place, ways map[string][]float64) error {
	note := func(samples []float64, names ...string) {
		for i, sample := range samples {
			ways[names[i%len(names)]] = append(ways[names[i%len(names)]], sample)
		}
	}
	samples, err := p.run(ctx, 5*exchanges, script(b, "torch", "bench/python/gradients.py", "braid", fmt.Sprint(exchanges))...)
	if err != nil {
		return err
	}
	note(samples, "braid, each", "braid, grouped", "Gloo, each", "Gloo, grouped", "Gloo, buckets")

	// Horovod's MPI is MPICH. Fusing costs two copies, so it is tried with and without.
	link := []string{"UCX_TLS=self,sm", "PATH=" + b.Folders["horovod"] + "/bin:" + os.Getenv("PATH")}
	if p.name == "TCP" {
		link = append(link, "MPIR_CVAR_NOLOCAL=1", "MPIR_CVAR_CH4_NETMOD=ofi", "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo")
	}
	for name, settings := range map[string][]string{"fused": nil, "unfused": {"HOROVOD_FUSION_THRESHOLD=0"}} {
		mpirun, err := start(ctx, nil, slices.Concat(link, settings), slices.Concat([]string{b.Folders["horovod"] + "/bin/mpirun", "-n", "2"},
			script(b, "horovod", "bench/python/gradients.py", "horovod", fmt.Sprint(exchanges)))...)
		if err != nil {
			return err
		}
		if samples, err = figures(2*exchanges, mpirun); err != nil {
			return fmt.Errorf("Horovod: %w", err) //nolint:staticcheck // a name
		}
		note(samples, "Horovod, each, "+name, "Horovod, grouped, "+name)
	}
	return nil
}
