//go:build cgo

// Command libbraid is braid as a C library, which braid.h documents. Python's package is built on it.
//
// Each function of the header enters in entry.c, and comes to the go_ function of its name here.
package main
