// Package bridge is what the C library needs beyond the Go API, and needs no cgo: handles for objects, calls that
// give the caller's thread back while they wait, settings in JSON, and codes for errors.
package bridge
