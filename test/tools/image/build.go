package main

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// buildIndex makes one Linux image for each source, which is written ARCHITECTURE=DIRECTORY.
func buildIndex(config v1.Config, sources []string) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, source := range sources {
		architecture, dir, found := strings.Cut(source, "=")
		if !found {
			return nil, fmt.Errorf("%q must have the form ARCHITECTURE=DIRECTORY", source)
		}
		file := &v1.ConfigFile{OS: "linux", Architecture: architecture, Config: config, RootFS: v1.RootFS{Type: "layers"}}
		image, err := buildImage(file, dir)
		if err != nil {
			return nil, fmt.Errorf("packing %s: %w", dir, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: file.Platform()}})
	}
	return index, nil
}

// buildImage makes an image whose one layer holds the directory's files.
func buildImage(config *v1.ConfigFile, dir string) (v1.Image, error) {
	var files bytes.Buffer
	if err := writeTar(&files, dir); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	blank := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err := mutate.ConfigFile(blank, config)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// writeTar packs a directory without what differs between two builds: times, owners and the effect of the umask.
func writeTar(to io.Writer, dir string) error {
	root, archive := os.DirFS(dir), tar.NewWriter(to)
	err := fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		header := &tar.Header{Name: path, Mode: plainMode(info.Mode())}
		var content []byte
		switch {
		case entry.IsDir():
			header.Name += "/"
			header.Typeflag = tar.TypeDir
		case entry.Type() == fs.ModeSymlink:
			header.Typeflag = tar.TypeSymlink
			header.Linkname, err = fs.ReadLink(root, path)
		default:
			content, err = fs.ReadFile(root, path)
			header.Size = int64(len(content))
		}
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err = archive.Write(content)
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

// plainMode lets every user read a file, and run it if its owner can. A sticky directory, such as /tmp, stays open to all.
func plainMode(mode fs.FileMode) int64 {
	switch {
	case mode&fs.ModeSticky != 0:
		return 0o1777
	case mode&0o100 != 0:
		return 0o755
	default:
		return 0o644
	}
}
