package volume

import (
	"io/fs"
	"path"
	"time"
)

// What an earlier fetch has written may since have been changed by the workload. That work is never removed.

// WrittenSinceSubmission says whether the volume has something of a name that is younger than the workload.
func (v *Volume) WrittenSinceSubmission(name string) bool {
	info, err := v.root.Lstat(name)
	return err == nil && !v.submitted.IsZero() && info.ModTime().After(v.submitted)
}

// RemoveIfUnchanged removes a file that still has a hash, or a link that still leads somewhere, and the folders that this leaves empty.
func (v *Volume) RemoveIfUnchanged(name string, sum *Sum, linkTo string) error {
	if !v.isUnchanged(name, sum, linkTo) {
		return nil
	}
	if err := v.root.Remove(name); err != nil {
		return v.Explain(err)
	}
	for folder := path.Dir(name); v.isFolder(folder) && v.root.Remove(folder) == nil; {
		folder = path.Dir(folder)
	}
	return nil
}

func (v *Volume) isUnchanged(name string, sum *Sum, linkTo string) bool {
	if linkTo != "" {
		present, err := v.root.Readlink(name)
		return err == nil && present == linkTo
	}
	info, err := v.root.Lstat(name)
	return err == nil && info.Mode().IsRegular() && v.hasSum(name, sum)
}

func (v *Volume) isFolder(name string) bool {
	info, err := v.root.Lstat(name)
	return err == nil && info.Mode().Type() == fs.ModeDir
}

// SetAside renames a folder, or else a file or a link, if the volume has one of that name. It returns the new name, or "".
func (v *Volume) SetAside(name string, folder bool) (string, error) {
	if _, err := v.root.Lstat(name); err == nil && v.isFolder(name) == folder {
		aside := name + time.Now().UTC().Format(".20060102-150405")
		return aside, v.Explain(v.root.Rename(name, aside))
	}
	return "", nil
}
