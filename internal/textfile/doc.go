// Package textfile finds users' files, and turns each, plain or compressed, into a stream of UTF-8.
package textfile
