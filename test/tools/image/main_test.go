package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

var architectures = []string{"amd64", "arm64"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// standIns returns the arguments for an image whose program, for each architecture, is a file that holds that architecture's name.
func standIns(t *testing.T, mode os.FileMode, modified time.Time) []string {
	t.Helper()
	args := []string{"-entrypoint=/kaiwo"}
	for _, architecture := range architectures {
		program := filepath.Join(t.TempDir(), "kaiwo")
		must(t, os.WriteFile(program, []byte(architecture), mode))
		must(t, os.Chtimes(program, modified, modified))
		args = append(args, architecture+"="+filepath.Dir(program))
	}
	return args
}

func archiveOf(t *testing.T, args []string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "image.tar")
	must(t, run(t.Context(), append([]string{"-name=kaiwo:dev", "-archive=" + file}, args...)))
	return file
}

func checkIndex(t *testing.T, index v1.ImageIndex) {
	t.Helper()
	must(t, validate.Index(index))
	listed, err := index.IndexManifest()
	must(t, err)
	if len(listed.Manifests) != len(architectures) {
		t.Fatalf("The index has %d images, want %d.", len(listed.Manifests), len(architectures))
	}
	for i, entry := range listed.Manifests {
		if got, want := entry.Platform.String(), "linux/"+architectures[i]; got != want {
			t.Errorf("Image %d is for %s, want %s.", i, got, want)
		}
		image, err := index.Image(entry.Digest)
		must(t, err)
		checkImage(t, image, architectures[i])
	}
}

func checkImage(t *testing.T, image v1.Image, architecture string) {
	t.Helper()
	file, err := image.ConfigFile()
	must(t, err)
	if file.Architecture != architecture || file.Config.User != "65532:65532" || !slices.Equal(file.Config.Entrypoint, []string{"/kaiwo"}) {
		t.Errorf("The image for %s has the configuration %+v.", architecture, file)
	}
	layers := mutate.Extract(image)
	defer layers.Close()
	files := tar.NewReader(layers)
	header, err := files.Next()
	must(t, err)
	content, err := io.ReadAll(files)
	must(t, err)
	if header.Name != "kaiwo" || header.Mode != 0o755 || string(content) != architecture {
		t.Errorf("The image for %s has %s, with mode %o and content %q.", architecture, header.Name, header.Mode, content)
	}
}

func TestArchiveHoldsAnImageForEachArchitecture(t *testing.T) {
	dir := t.TempDir()
	must(t, exec.CommandContext(t.Context(), "tar", "-xf", archiveOf(t, standIns(t, 0o700, time.Now())), "-C", dir).Run())
	top, err := layout.ImageIndexFromPath(dir)
	must(t, err)
	listed, err := top.IndexManifest()
	must(t, err)
	index, err := top.ImageIndex(listed.Manifests[0].Digest)
	must(t, err)
	checkIndex(t, index)
}

func TestArchiveIsAlsoInDockersFormat(t *testing.T) {
	tag, err := name.NewTag("kaiwo:dev")
	must(t, err)
	image, err := tarball.ImageFromPath(archiveOf(t, standIns(t, 0o700, time.Now())), &tag)
	must(t, err)
	checkImage(t, image, runtime.GOARCH)
}

func TestArchiveDoesNotDependOnTimesOrUmask(t *testing.T) {
	first, err := os.ReadFile(archiveOf(t, standIns(t, 0o700, time.Now())))
	must(t, err)
	second, err := os.ReadFile(archiveOf(t, standIns(t, 0o755, time.Now().Add(-time.Hour))))
	must(t, err)
	if !bytes.Equal(first, second) {
		t.Error("The same files gave two different archives.")
	}
}

func TestPush(t *testing.T) {
	t.Setenv("HOME", t.TempDir()) // The developer's own credentials stay out of the test.
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/team/kaiwo:dev")
	must(t, err)

	must(t, run(t.Context(), append([]string{"-push", "-name=" + tag.String()}, standIns(t, 0o700, time.Now())...)))

	index, err := remote.Index(tag)
	must(t, err)
	checkIndex(t, index)
}

func TestPushNeedsARegistryInTheName(t *testing.T) {
	_, err := destination("kaiwo:dev")
	if err == nil || !strings.Contains(err.Error(), "REGISTRY/NAME:TAG") {
		t.Errorf("Got %v, want a refusal of the name.", err)
	}
}

func TestCertificatesAreOnesThatGoCanRead(t *testing.T) {
	dir := t.TempDir()
	archiveOf(t, []string{"-certificates", "amd64=" + dir})
	text, err := os.ReadFile(filepath.Join(dir, "etc/ssl/certs/ca-certificates.crt"))
	must(t, err)
	var names []string
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		must(t, err)
		names = append(names, certificate.Subject.CommonName)
	}
	if !slices.Contains(names, "Amazon Root CA 1") || !slices.Contains(names, "ISRG Root X1") {
		t.Errorf("The image trusts %v.", names)
	}
}
