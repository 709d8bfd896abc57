// Package training measures whole training commands beside Paddle, gensim and Vowpal Wabbit.
package training

import "github.com/braid-ml/braid/bench/internal/race"

// Parts are this package's pieces of the benchmark.
var Parts []race.Part
