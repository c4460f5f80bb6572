package git

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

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

	// links are made last, so that no file is written through one.
	links []link
	// submodules and pointers are what has no content in the repository itself.
	submodules, pointers []string
}

type link struct {
	name, to string
}

func (e *export) run(ctx context.Context) error {
	top, target := object.TreeEntry{Mode: filemode.Dir, Hash: e.commit.TreeHash}, path.Clean(e.source.TargetPath)
	if wanted := strings.TrimPrefix(path.Clean("/"+e.source.Path), "/"); wanted != "" {
		tree, err := e.commit.Tree()
		if err != nil {
			return err
		}
		found, err := tree.FindEntry(wanted)
		if err != nil {
			return fmt.Errorf("commit %.12s has no file or folder %s", e.commit.Hash, wanted)
		}
		if top = *found; top.Mode != filemode.Dir {
			target = download.FileTarget(wanted, e.source.TargetPath)
		}
	}
	if err := e.write(ctx, top, target); err != nil {
		return err
	}
	if err := e.makeLinks(); err != nil {
		return err
	}
	e.batch.Note("%s is at commit %.12s.", e.source.Repository, e.commit.Hash)
	if len(e.submodules) > 0 {
		e.batch.Note("Its submodules, such as %s, are not fetched; give each a source of its own.", e.submodules[0])
	}
	if len(e.pointers) > 0 {
		e.batch.Note("Its files in Git LFS, such as %s, are only pointers.", e.pointers[0])
	}
	return nil
}

// write gives a file, or all that a folder holds, a place in the volume.
func (e *export) write(ctx context.Context, entry object.TreeEntry, target string) error {
	switch entry.Mode {
	case filemode.Submodule:
		e.submodules = append(e.submodules, target)
		return nil
	case filemode.Dir:
		return e.writeFolder(ctx, entry, target)
	default:
		return e.writeFile(ctx, entry, target)
	}
}

func (e *export) writeFolder(ctx context.Context, entry object.TreeEntry, target string) error {
	tree, err := object.GetTree(e.storage, entry.Hash)
	if err != nil {
		return err
	}
	if strings.Count(target, "/") > maxDepth {
		return fmt.Errorf("its folders are more than %d deep", maxDepth)
	}
	for _, inner := range tree.Entries {
		// git itself makes no such name, and would refuse to check it out.
		if !filepath.IsLocal(inner.Name) || strings.EqualFold(inner.Name, ".git") || strings.Contains(inner.Name, "/") {
			return fmt.Errorf("%s/%s: %w", target, inner.Name, volume.ErrEscapes)
		}
		if err := e.write(ctx, inner, path.Join(target, inner.Name)); err != nil {
			return err
		}
	}
	return nil
}

func (e *export) writeFile(ctx context.Context, entry object.TreeEntry, target string) error {
	blob, err := object.GetBlob(e.storage, entry.Hash)
	if err != nil {
		return err
	}
	var text string
	if blob.Size <= maxPointer {
		if text, err = object.NewFile(target, entry.Mode, blob).Contents(); err != nil {
			return err
		}
	}
	if entry.Mode == filemode.Symlink {
		e.links = append(e.links, link{target, text})
		return nil
	}
	if strings.HasPrefix(text, lfsHeader) {
		e.pointers = append(e.pointers, target)
	}
	sum := volume.GitSum(entry.Hash[:], blob.Size)
	return e.batch.Fetch(ctx, e.into, volume.File{
		Source: target, Target: target, Size: blob.Size, Version: entry.Hash.String() + entry.Mode.String(), Sum: sum,
		Modified: e.commit.Committer.When, Executable: entry.Mode == filemode.Executable,
		Open: func(context.Context, int64) (volume.Content, error) {
			reader, err := blob.Reader()
			return volume.Content{ReadCloser: reader, Sum: sum}, err
		},
	})
}

// makeLinks leaves none behind that leads out of the volume.
func (e *export) makeLinks() error {
	var problems []error
	note := func(l link, err error) {
		if err != nil && len(problems) == 0 {
			problems = append(problems, fmt.Errorf("the link %s to %s: %w", l.name, l.to, err))
		}
	}
	for _, l := range e.links {
		note(l, e.into.Link(l.name, l.to))
	}
	for _, l := range e.links {
		note(l, e.into.CheckLink(l.name))
	}
	return errors.Join(problems...)
}
