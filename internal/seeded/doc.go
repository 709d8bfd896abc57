// Package seeded makes the property tests that import it repeat the same cases.
// The flag -rapid.seed chooses others.
package seeded
