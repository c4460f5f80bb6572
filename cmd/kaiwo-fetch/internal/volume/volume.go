// Package volume writes files into a mounted volume, and never outside it. A file appears whole or not at all, and any number of
// processes may write the same one at once.
package volume

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
)

const (
	// workFolder holds what is not finished. It is there only while there is such a thing.
	workFolder = ".kaiwo-partial"
	// abandonedAfter is how long unfinished work is kept for a later fetch to resume.
	abandonedAfter = 7 * 24 * time.Hour

	// Any user can read what is written, and the pod's group can change it.
	fileMode, folderMode fs.FileMode = 0o664, 0o775
)

// ErrEscapes is in the error for a path that leads out of the volume.
var ErrEscapes = errors.New("it leads out of the volume, by .. or a link")

// Volume is an open volume.
type Volume struct {
	download.Volume

	root *os.Root
	// submitted is when the workload was made.
	submitted time.Time
}

// Open opens a volume, and clears away the work that was abandoned in it long ago.
func Open(mounted download.Volume, submitted time.Time) (*Volume, error) {
	root, err := os.OpenRoot(mounted.MountPath)
	v := &Volume{Volume: mounted, root: root, submitted: submitted}
	if err != nil {
		return nil, v.Explain(err)
	}
	leftovers, _ := fs.ReadDir(root.FS(), workFolder) // Usually there is no such folder.
	for _, leftover := range leftovers {
		if info, err := leftover.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = root.RemoveAll(path.Join(workFolder, leftover.Name())) // It may be another user's.
		}
	}
	return v, nil
}

// Close removes the folder of unfinished work if that is empty.
func (v *Volume) Close() {
	_ = v.root.Remove(workFolder) // It is not empty while another fetch goes on.
	v.root.Close()
}

// FS is for reading the volume.
func (v *Volume) FS() fs.FS {
	return v.root.FS()
}

// Explain names the cause of a failure to write, and what would help. Other errors stay as they are.
func (v *Volume) Explain(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("the volume is full; raise the size of PersistentVolumeClaim %s, or free space in it", v.Claim)
	case errors.Is(err, syscall.EROFS):
		return fmt.Errorf("PersistentVolumeClaim %s is read-only", v.Claim)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("user %d, group %d may not write to PersistentVolumeClaim %s; give the workload's pod a runAsUser or fsGroup "+
			"that may: %w", os.Getuid(), os.Getgid(), v.Claim, err)
	case escapes(err):
		return ErrEscapes
	}
	return err
}

// escapes says whether os.Root has refused a path. It does not export that error.
func escapes(err error) bool {
	return err != nil && strings.HasSuffix(err.Error(), "path escapes from parent")
}

// inFolder does something that makes a file, and first makes the file's folder if that turns out to be missing.
// Another fetch may remove the work folder at any moment at which it is empty.
func (v *Volume) inFolder(name string, create func() error) error {
	const attempts = 3
	err := create()
	for i := 0; i < attempts && errors.Is(err, fs.ErrNotExist); i++ {
		if err = v.root.MkdirAll(path.Dir(name), folderMode); err == nil {
			err = create()
		}
	}
	return err
}

// replace makes a file under a name of its own, and then puts it in place.
func (v *Volume) replace(name string, create func(temporary string) error) error {
	temporary := path.Join(workFolder, rand.Text())
	err := v.inFolder(temporary, func() error { return create(temporary) })
	if err == nil {
		err = v.inFolder(name, func() error { return v.root.Rename(temporary, name) })
	}
	if err != nil {
		_ = v.root.Remove(temporary) // It may never have been made.
	}
	return v.Explain(err)
}

// Write gives a small file its content, unless it has that.
func (v *Volume) Write(name string, content []byte) error {
	if present, err := v.root.ReadFile(name); err == nil && string(present) == string(content) {
		return nil
	}
	return v.replace(name, func(temporary string) error { return v.root.WriteFile(temporary, content, fileMode) })
}

// Link makes a symbolic link, unless it is there. Links may lead through each other, so call CheckLink once all are made.
func (v *Volume) Link(name, to string) error {
	if _, inside := download.Below(".", path.Join(path.Dir(name), to)); !inside || path.IsAbs(to) {
		return ErrEscapes
	}
	if present, err := v.root.Readlink(name); err == nil && present == to {
		return nil
	}
	return v.replace(name, func(temporary string) error { return v.root.Symlink(to, temporary) })
}

// CheckLink removes and refuses a link that leads out of the volume.
func (v *Volume) CheckLink(name string) error {
	if _, err := v.root.Stat(name); escapes(err) {
		return errors.Join(ErrEscapes, v.root.Remove(name))
	}
	return nil
}
