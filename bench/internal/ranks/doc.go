// Package ranks measures collectives: beside Open MPI, Gloo and Horovod, on slow links, and when a rank dies.
package ranks

import "github.com/braid-ml/braid/bench/internal/race"

// Parts are this package's pieces of the benchmark.
var Parts = []race.Part{
	{Name: "allreduce", Needs: race.Needs{Debian: []string{"gcc", "libc6-dev", "openmpi-bin", "libopenmpi-dev"}}, Run: besideMPI},
	{Name: "resnet", Needs: race.Needs{Environments: []string{"torch", "horovod"}, Build: true}, Run: gradients},
	{Name: "python", Needs: race.Needs{Environments: []string{"torch"}, Build: true}, Run: overheads},
	{Name: "link", Needs: race.Needs{Debian: []string{"iproute2"}}, Run: slowLinks},
	{Name: "kill", Needs: race.Needs{Debian: []string{"iproute2"}}, Run: kills},
}

// Roles are the ranks that they start.
var Roles = map[string]race.Role{"rank": runRank}
