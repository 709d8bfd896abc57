// Package session is one node's time in one generation of a job: what it asks of
// the coordinator, the variables that it binds, and its reads and loads of partitions.
// A session that ends stays ended; its owner may open another.
package session
