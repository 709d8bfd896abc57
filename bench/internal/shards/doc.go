// Package shards measures a trainer and its shards, beside bare TCP and other parameter servers.
package shards

import "github.com/braid-ml/braid/bench/internal/race"

// Parts are this package's pieces of the benchmark.
var Parts = []race.Part{
	part("dense", (*lab).besideEcho),
	part("sparse", (*lab).sparseRows),
	part("rpc", torchRPC.run, torchRPC.environment),
	part("mxnet", mxnet.run, mxnet.environment),
	part("variables", (*lab).smallVariables),
	part("tenfold", (*lab).tenfold),
	part("allocs", (*lab).allocations),
	part("memory", (*lab).memory),
	part("large", (*lab).large),
	part("idle", (*lab).idle),
	part("costs", (*lab).costs),
}

// Roles are the processes that they start.
var Roles = map[string]race.Role{"shard": runShard, "echo": runEcho, "trainer": runTrainer, "idler": runRank}
