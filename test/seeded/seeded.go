// Package seeded fixes the seed of the properties in any test that imports it. -rapid.seed=0 draws a new one.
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
