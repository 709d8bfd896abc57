// Package netlab owns test networks: hosts in network namespaces, each with a
// slow link of its own to one switch, which can cut them off from each other.
// It needs Linux, root and iproute2.
//
// The namespaces have no names, and no device in common with the machine's own
// network. Only this process's threads hold them, so however it ends, they go
// with it, and so do the processes that were started in them.
//
// The links and the switch are a relay in this process, since not every kernel
// has netem. The usual stand-in, vde_switch with wirefilter, took 0.3 of a core
// for one link at 100 Mbit/s, which the programs under test would then lack.
// The relay takes under 0.1 for the whole path.
package netlab
