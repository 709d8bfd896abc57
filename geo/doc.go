// Package geo is the arithmetic of GeoSGD, with no I/O: how a trainer keeps track of its own
// movement ([Copy]), and how a shard combines that with the movement of others ([Rule]).
//
// Most programs only name a Rule, in communicator.Geo.
package geo
