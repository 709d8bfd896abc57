// Package membership owns a node's port and its gossip: who exists, in which
// role, at which address. It decides nothing about who is in a job.
package membership
