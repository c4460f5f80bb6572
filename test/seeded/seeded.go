// Package seeded makes property tests repeatable: importing it fixes the seed of the library rapid. Pass -rapid.seed=0
// to go test for a new random seed.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // Defines the flag.
)

func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}
