// Package training measures whole training commands beside Paddle, gensim and Vowpal Wabbit.
package training

import "github.com/braid-ml/braid/bench/internal/race"

const dictionaryPackage = "dict-gcide"

// Parts are this package's pieces of the benchmark.
var Parts = []race.Part{
	{Name: "gensim", Needs: race.Needs{Debian: []string{"python3-gensim", "libopenblas0-pthread", dictionaryPackage}, Build: true}, Run: besideGensim},
	{Name: "vw", Needs: race.Needs{Environments: []string{"vw"}, Build: true}, Run: besideVW},
	{Name: "paddle-words", Needs: race.Needs{Debian: []string{dictionaryPackage}, Environments: []string{"paddle"}, Build: true}, Run: paddleWords},
	{Name: "paddle-clicks", Needs: race.Needs{Environments: []string{"paddle"}, Build: true}, Run: paddleClicks},
	{Name: "data", Needs: race.Needs{Debian: []string{dictionaryPackage}, Build: true}, Run: moreData},
}
