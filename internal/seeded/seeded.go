package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // which defines the flag
)

func init() { _ = flag.Set("rapid.seed", "1") }
