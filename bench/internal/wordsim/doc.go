// Package wordsim owns the corpus on which the benchmarks train word vectors, and their score on WordSim-353.
package wordsim
