// Package securetest makes secrets and certificates for tests. It panics where that fails.
package securetest
