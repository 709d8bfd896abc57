// Package shards measures a trainer and its shards, beside bare TCP and other parameter servers.
package shards

import "github.com/braid-ml/braid/bench/internal/race"

// Parts are this package's pieces of the benchmark.
var Parts []race.Part

// Roles are the servers that they start.
var Roles = map[string]race.Role{}
