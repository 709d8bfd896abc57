// Package seeded makes the property tests that import it repeat the same cases.
// The flag -rapid.seed chooses others.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // which defines the flag
)

func init() { _ = flag.Set("rapid.seed", "1") }
