package git

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/batch"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/volume"
)

const (
	// lfsHeader starts the pointer that git holds in place of a file in LFS.
	lfsHeader = "version https://git-lfs.github.com/spec/"
	// maxPointer is the most bytes of such a pointer, and of where a link leads.
	maxPointer = 1024
	maxDepth   = 256
)

// export writes the files of a commit.
type export struct {
	source  download.Git
	batch   *batch.Batch
	into    *volume.Volume
	storage storer.EncodedObjectStorer
	commit  *object.Commit

	entries record
	// submodules and pointers are what has no content in the repository itself.
	submodules, pointers []string
}

func (e *export) run(ctx context.Context) error {
	last := e.readRecord()
	if err := e.list(); err != nil {
		return err
	}
	for name, now := range e.entries {
		if old := last[name]; old.Hash == now.Hash {
			now.Changed = old.Changed
			e.entries[name] = now
		}
	}
	if err := e.clearAway(last); err != nil {
		return err
	}
	if err := e.writeFiles(ctx); err != nil {
		return err
	}
	// Links come last, so that no file is written through one.
	if err := e.makeLinks(last); err != nil {
		return err
	}
	e.batch.Note("%s is at commit %.12s.", e.source.Repository, e.commit.Hash)
	if len(e.submodules) > 0 {
		e.batch.Note("Its submodules, such as %s, are not fetched; give each a source of its own.", e.submodules[0])
	}
	if len(e.pointers) > 0 {
		e.batch.Note("Its files in Git LFS, such as %s, are only pointers.", e.pointers[0])
	}
	return e.saveRecord()
}

// list finds the entries that the source wants of the commit.
func (e *export) list() error {
	e.entries = record{}
	wanted, target := strings.TrimPrefix(path.Clean("/"+e.source.Path), "/"), path.Clean(e.source.TargetPath)
	if wanted == "" {
		return e.listFolder(e.commit.TreeHash, target)
	}
	tree, err := e.commit.Tree()
	if err != nil {
		return err
	}
	found, err := tree.FindEntry(wanted)
	if err != nil {
		return fmt.Errorf("commit %.12s has no file or folder %s", e.commit.Hash, wanted)
	}
	if found.Mode != filemode.Dir {
		target = download.FileTarget(wanted, e.source.TargetPath)
	}
	return e.add(*found, target)
}

func (e *export) listFolder(hash plumbing.Hash, target string) error {
	tree, err := object.GetTree(e.storage, hash)
	if err != nil {
		return err
	}
	if strings.Count(target, "/") > maxDepth {
		return fmt.Errorf("its folders are more than %d deep", maxDepth)
	}
	for _, inner := range tree.Entries {
		// git itself makes no such name, and would refuse to check it out.
		if !filepath.IsLocal(inner.Name) || inner.Name == "." || strings.EqualFold(inner.Name, ".git") ||
			strings.Contains(inner.Name, "/") {
			return fmt.Errorf("%s/%s: %w", target, inner.Name, volume.ErrEscapes)
		}
		if err := e.add(inner, path.Join(target, inner.Name)); err != nil {
			return err
		}
	}
	return nil
}

// add gives a file, or all that a folder holds, a place in the volume.
func (e *export) add(found object.TreeEntry, target string) error {
	if found.Mode == filemode.Dir {
		return e.listFolder(found.Hash, target)
	}
	if found.Mode == filemode.Submodule {
		e.submodules = append(e.submodules, target)
		return nil
	}
	blob, err := object.GetBlob(e.storage, found.Hash)
	if err != nil {
		return err
	}
	var text string
	if blob.Size <= maxPointer {
		if text, err = object.NewFile(target, found.Mode, blob).Contents(); err != nil {
			return err
		}
	}
	added := entry{
		Hash: found.Hash.String(), Size: blob.Size, Executable: found.Mode == filemode.Executable, Changed: e.commit.Committer.When,
	}
	if found.Mode == filemode.Symlink {
		added.LinkTo = text
	} else if strings.HasPrefix(text, lfsHeader) {
		e.pointers = append(e.pointers, target)
	}
	e.entries[target] = added
	return nil
}

// writeFiles writes one at a time, since the storage is not for several goroutines.
func (e *export) writeFiles(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(e.entries)) {
		file := e.entries[name]
		if file.LinkTo != "" {
			continue
		}
		if err := e.batch.Fetch(ctx, e.into, volume.File{
			Source: name, Target: name, Size: file.Size, Version: fmt.Sprint(file.Hash, file.Executable), Sum: file.sum(),
			Modified: file.Changed, Executable: file.Executable,
			Open: func(context.Context, int64) (volume.Content, error) {
				blob, err := object.GetBlob(e.storage, plumbing.NewHash(file.Hash))
				if err != nil {
					return volume.Content{}, err
				}
				reader, err := blob.Reader()
				return volume.Content{ReadCloser: reader, Sum: file.sum()}, err
			},
		}); err != nil {
			return err
		}
	}
	return nil
}

// makeLinks leaves none behind that leads out of the volume. It keeps one that the workload has changed, unless the commit has too.
func (e *export) makeLinks(last record) (problem error) {
	var made []string
	note := func(name string, err error) {
		if err != nil {
			problem = cmp.Or(problem, fmt.Errorf("the link %s to %s: %w; remove it, or name a folder without it as path",
				name, e.entries[name].LinkTo, err))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.entries)) {
		if to := e.entries[name].LinkTo; to != "" && (last[name].LinkTo != to || !e.into.WrittenSinceSubmission(name)) {
			made = append(made, name)
			note(name, e.into.Link(name, to))
		}
	}
	for _, name := range made {
		note(name, e.into.CheckLink(name))
	}
	return problem
}
