// Command image makes a container image from directories of files, without a container engine. The same files always give the
// same image. It is a module of its own so that the operator does not depend on go-containerregistry.
//
//	image -name kaiwo:dev -entrypoint /kaiwo -archive kaiwo.tar amd64=DIR arm64=DIR
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("image", flag.ExitOnError)
	imageName := flags.String("name", "", "the name and tag of the image")
	entrypoint := flags.String("entrypoint", "", "the program that it runs, and any arguments")
	user := flags.String("user", "65532:65532", "the user and group that it runs as")
	archive := flags.String("archive", "", "write an OCI archive to this file")
	wantPush := flags.Bool("push", false, "push it, with the credentials that Docker has stored")
	certificates := flags.Bool("certificates", false, "first write the public CA certificates into each directory")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() == 0 || *archive == "" && !*wantPush {
		return errors.New("give -archive or -push, and one ARCHITECTURE=DIRECTORY or more")
	}
	for _, source := range flags.Args() {
		if _, dir, found := strings.Cut(source, "="); found && *certificates {
			if err := writeCertificates(dir); err != nil {
				return err
			}
		}
	}
	index, err := buildIndex(v1.Config{Entrypoint: strings.Fields(*entrypoint), User: *user}, flags.Args())
	if err != nil {
		return err
	}
	if *archive != "" {
		if err := writeArchive(*archive, *imageName, index); err != nil {
			return fmt.Errorf("writing %s: %w", *archive, err)
		}
	}
	if *wantPush {
		if err := push(ctx, *imageName, index); err != nil {
			return err
		}
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	fmt.Printf("%s@%s\n", *imageName, digest)
	return nil
}

// push uploads the images and their index.
func push(ctx context.Context, imageName string, index v1.ImageIndex) error {
	tag, err := destination(imageName)
	if err != nil {
		return err
	}
	return remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

// destination parses the name to push to. It must include its registry, so that nothing goes to a public one by default.
func destination(imageName string) (name.Tag, error) {
	tag, err := name.NewTag(imageName, name.StrictValidation)
	if err != nil {
		return tag, fmt.Errorf("to be pushed, %q must have the form REGISTRY/NAME:TAG: %w", imageName, err)
	}
	return tag, nil
}
