// Package examples holds short programs on braid's public API, one in each folder. Each needs no
// arguments and ends by itself:
//
//	go run ./examples/regression  # a line, in 30 lines
//	go run ./examples/sparse      # a table of 64-bit ids, with Prefetch
//	go run ./examples/cluster     # trainers and shards that meet by gossip
//	go run ./examples/geo         # a gonum model with its own optimizer, made data-parallel by Attach
//	go run ./examples/diloco      # local steps and outer rounds, compressed both ways
//	go run ./examples/serving     # a read-only service beside a trainer
//	go run ./examples/allreduce   # synchronous SGD with collectives; "braid run" starts more ranks
//	go run ./examples/fashion     # a perceptron; needs Debian's dataset-fashion-mnist
package examples
