// Command compat fails if the working tree would break users of the last release. It compares the exported Go API,
// the CRD schemas and the command line. `make verify` runs it from the root of the repository.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// tree is one version of Kaiwo.
type tree struct {
	source string // The root of the Go module.
	binary string // The kaiwo command built from it.
}

func main() {
	released, current := tree{}, tree{source: "."}
	flag.StringVar(&released.source, "released-source", "", "Directory with the sources of the release")
	flag.StringVar(&released.binary, "released-binary", "", "The kaiwo command of the release")
	flag.StringVar(&current.binary, "binary", "bin/kaiwo", "The kaiwo command of the working tree")
	flag.Parse()
	if err := check(context.Background(), released, current); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println("The Go API, the CRDs and the command line are compatible with the release.")
}

func check(ctx context.Context, released, current tree) error {
	crdDir := filepath.Join("config", "crd", "bases")
	inGo, goErr := compareGoAPI(ctx, released.source, current.source)
	inCRDs, crdErr := compareCRDs(filepath.Join(released.source, crdDir), filepath.Join(current.source, crdDir))
	inCommands, commandErr := compareCommands(helpOf(ctx, released.binary), helpOf(ctx, current.binary))
	if err := errors.Join(goErr, crdErr, commandErr); err != nil {
		return err
	}
	return checkAllowed(slices.Concat(inGo, inCRDs, inCommands), allowedYAML)
}
