package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// writeArchive writes the images as a tar file in the OCI layout, which `ctr images import` and `docker load` read.
func writeArchive(file, imageName string, index v1.ImageIndex) error {
	// The kubelet looks an image up by its name in full, with the default registry and tag filled in.
	fullName, err := reference.ParseDockerRef(imageName)
	if err != nil {
		return fmt.Errorf("the name %q: %w", imageName, err)
	}
	dir, err := os.MkdirTemp("", "image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	contents, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	names := map[string]string{"io.containerd.image.name": fullName.String(), "org.opencontainers.image.ref.name": fullName.String()}
	if err := contents.AppendIndex(index, layout.WithAnnotations(names)); err != nil {
		return err
	}
	manifest, err := dockerManifest(reference.FamiliarString(fullName), index)
	if err != nil {
		return err
	}
	if err := contents.WriteFile("manifest.json", manifest, 0o644); err != nil {
		return err
	}
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	return errors.Join(writeTar(out, dir), out.Close())
}

// dockerManifest is what Docker reads in place of the index, unless it stores images in containerd. It can name only one
// image: that of this machine's architecture, or else the first.
func dockerManifest(imageName string, index v1.ImageIndex) ([]byte, error) {
	listed, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	chosen := listed.Manifests[0]
	for _, candidate := range listed.Manifests {
		if candidate.Platform.Architecture == runtime.GOARCH {
			chosen = candidate
		}
	}
	image, err := index.Image(chosen.Digest)
	if err != nil {
		return nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	blob := func(of v1.Descriptor) string { return path.Join("blobs", of.Digest.Algorithm, of.Digest.Hex) }
	return json.Marshal(tarball.Manifest{{
		Config: blob(manifest.Config), RepoTags: []string{imageName}, Layers: []string{blob(manifest.Layers[0])},
	}})
}
