// Package dnstest is a DNS server for tests, whose names they change as they go.
package dnstest
