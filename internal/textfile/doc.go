// Package textfile turns a file on disk, plain or gzipped, into a stream of UTF-8.
package textfile
