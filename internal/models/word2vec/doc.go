// Package word2vec trains skip-gram word vectors with negative sampling through a communicator.
//
// Text flows from corpus (which files) through chunker (whose piece) and tokenizer (which words)
// to a worker. A worker cuts it into blocks; for each it pulls the rows that the block needs,
// trains that local copy, and pushes the change.
package word2vec
