// Package rowcache holds a trainer's own copies of a table's rows, for the modes in which the
// rule runs locally. It does no I/O: its callers fetch what it lacks, and send what it gives them.
package rowcache
