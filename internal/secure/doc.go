// Package secure turns a cluster's secret or certificates into keys for gossip and links,
// and owns the TLS handshake in which two nodes prove them to each other.
package secure
