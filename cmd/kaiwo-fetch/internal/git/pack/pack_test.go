package pack

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	format "github.com/go-git/go-git/v5/plumbing/format/packfile"
	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/test/sources"
)

// history has git pack the versions of a file whose parts are moved, dropped and added to. It returns the pack and those versions.
func history(t *testing.T, seed byte, deltaByOffset bool) (pack []byte, versions []string) {
	t.Helper()
	server, random := sources.StartGit(t, sources.Loopback), rand.New(rand.NewPCG(uint64(seed), 0))
	text := sources.Noise(seed, 400<<10)
	for i := range 12 {
		cuts := []int{random.IntN(len(text)), random.IntN(len(text))}
		from, to := slices.Min(cuts), slices.Max(cuts)
		text = text[from:to] + sources.Noise(seed+byte(i)+100, random.IntN(1000)) + text[:from] + text[min(to+100, len(text)):]
		versions = append(versions, text)
		server.Commit(map[string]string{"file": text})
	}
	server.Run("-c", fmt.Sprint("repack.useDeltaBaseOffset=", deltaByOffset), "repack", "-a", "-d")
	names, _ := filepath.Glob(filepath.Join(server.Dir, ".git/objects/pack/*.pack"))
	NewWithT(t).Expect(names).To(HaveLen(1))
	pack, err := os.ReadFile(names[0])
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return pack, versions
}

func store(t *testing.T, pack []byte) (*Storage, error) {
	t.Helper()
	storage, err := NewStorage(t.TempDir())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { NewWithT(t).Expect(storage.Close()).To(Succeed()) })
	return storage, format.UpdateObjectStorage(storage, bytes.NewReader(pack))
}

func TestEveryVersionIsReadBack(t *testing.T) {
	for seed := range byte(4) {
		g := NewWithT(t)
		pack, versions := history(t, seed, seed%2 == 0)
		g.Expect(len(pack)).To(BeNumerically("<", 2*len(versions[0])), "Nearly all of them are deltas.")
		storage, err := store(t, pack)
		g.Expect(err).NotTo(HaveOccurred())
		// All are open at once, so that none may take another's place on the stack.
		var readers []io.ReadCloser
		for _, text := range versions {
			found, err := storage.EncodedObject(plumbing.BlobObject, plumbing.ComputeHash(plumbing.BlobObject, []byte(text)))
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(found.Size()).To(BeEquivalentTo(len(text)))
			reader, err := found.Reader()
			g.Expect(err).NotTo(HaveOccurred())
			readers = append(readers, reader)
		}
		for i, reader := range readers {
			read, err := io.ReadAll(reader)
			g.Expect(sha256.Sum256(read), err).To(Equal(sha256.Sum256([]byte(versions[i]))), "seed %d, version %d", seed, i)
			g.Expect(reader.Close()).To(Succeed())
		}
		g.Expect(storage.stack.lent).To(BeZero())
	}
}

func TestADamagedPackAddsNothing(t *testing.T) {
	g, random := NewWithT(t), rand.New(rand.NewPCG(1, 0))
	pack, _ := history(t, 1, true)
	for range 20 {
		at, changed := random.IntN(len(pack)), slices.Clone(pack)
		changed[at]++
		for _, damaged := range [][]byte{pack[:at], changed} {
			storage, err := store(t, damaged)
			g.Expect(err).To(HaveOccurred(), "at %d", at)
			g.Expect(storage.objects).To(BeEmpty())
		}
	}
}

func TestADeltaThatDoesNotAddUpIsRefused(t *testing.T) {
	apply := func(delta string) (string, error) {
		var content strings.Builder
		err := applyDelta(&content, io.NewSectionReader(strings.NewReader("abcd"), 0, 4), bufio.NewReader(strings.NewReader(delta)))
		return content.String(), err
	}
	g := NewWithT(t)
	g.Expect(apply("\x04\x05" + "\x91\x02\x02" + "\x01-" + "\x90\x02")).To(Equal("cd-ab"))
	for name, delta := range map[string]string{
		"another base": "\x05\x01\x01-", "a copy past the base": "\x04\x02\x91\x03\x02", "more than it states": "\x04\x01\x02--",
		"less than it states": "\x04\x02\x01-", "half an instruction": "\x04\x02\x91\x00", "the reserved instruction": "\x04\x01\x00",
	} {
		_, err := apply(delta)
		g.Expect(err).To(MatchError(format.ErrInvalidDelta), name)
	}
}
