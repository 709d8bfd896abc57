// Package ctr predicts clicks, or any label with two values, by logistic regression or a
// factorization machine whose rows live in sparse tables.
//
// Part 0 surveys the data and publishes a spec. Every part then encodes its share of the examples
// once, into a shuffler, and trains on it in batches.
package ctr
