// Package pack keeps the packfiles that a git server sends, and reads their objects without holding any in memory.
//
// It takes the place of go-git's own storage, which loads each object whole to index it. In version 5.17 that also gives wrong bytes for
// a large file whose delta reads its base out of order.
package pack

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage/memory"
)

// Storage is a repository for go-git to fetch into and read from. It is not for several goroutines.
type Storage struct {
	// This has the refs and the configuration, and no objects.
	*memory.Storage

	folder  string
	packs   []*os.File
	objects map[plumbing.Hash]*object
	stack   *stack
}

// NewStorage returns an empty repository, which keeps its files in a folder.
func NewStorage(folder string) (*Storage, error) {
	file, err := os.Create(filepath.Join(folder, "stack"))
	if err != nil {
		return nil, err
	}
	return &Storage{Storage: memory.NewStorage(), folder: folder, objects: map[plumbing.Hash]*object{}, stack: newStack(file)}, nil
}

// Close closes the files, and leaves them in the folder.
func (s *Storage) Close() error {
	err := s.stack.file.Close()
	for _, file := range s.packs {
		err = errors.Join(err, file.Close())
	}
	return err
}

// PackfileWriter takes a packfile, whose objects can be read once the writer has been closed.
func (s *Storage) PackfileWriter() (io.WriteCloser, error) {
	file, err := os.CreateTemp(s.folder, "pack")
	if err != nil {
		return nil, err
	}
	s.packs = append(s.packs, file)
	p := &packfile{file, s.stack}
	return writeCloser{file, func() error {
		// A damaged pack adds nothing, or go-git would not ask again for a commit whose files are missing.
		objects, err := p.index()
		for _, o := range objects {
			s.objects[o.hash] = o
		}
		return err
	}}, nil
}

// EncodedObject finds an object.
func (s *Storage) EncodedObject(typ plumbing.ObjectType, hash plumbing.Hash) (plumbing.EncodedObject, error) {
	if o := s.objects[hash]; o != nil && (typ == plumbing.AnyObject || typ == o.typ) {
		return o, nil
	}
	return nil, plumbing.ErrObjectNotFound
}

// HashesWithPrefix is how go-git resolves a short hash.
func (s *Storage) HashesWithPrefix(prefix []byte) (found []plumbing.Hash, _ error) {
	for hash := range s.objects {
		if bytes.HasPrefix(hash[:], prefix) {
			found = append(found, hash)
		}
	}
	plumbing.HashesSort(found)
	return found, nil
}

type writeCloser struct {
	io.Writer

	close func() error
}

func (w writeCloser) Close() error { return w.close() }
