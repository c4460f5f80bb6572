package git

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/volume"
)

// recordFolder has a record for each source that has been written into the volume. It takes the place of git's index: with it the next
// fetch knows which files a new commit has changed, and which it has removed.
const recordFolder = ".kaiwo-git"

// record has the files and the links of a commit, by their paths in the volume.
type record map[string]entry

type entry struct {
	Hash string `json:"hash"`
	Size int64  `json:"size"`
	// LinkTo is set for a link.
	LinkTo     string `json:"linkTo,omitempty"`
	Executable bool   `json:"executable,omitempty"`
	// Changed is the time of the first commit in which a fetch found this content.
	Changed time.Time `json:"changed"`
}

func (e entry) sum() *volume.Sum {
	hash := plumbing.NewHash(e.Hash)
	return volume.GitSum(hash[:], e.Size)
}

func (e *export) recordName() string {
	hash := sha256.Sum256(fmt.Appendf(nil, "%q", []string{e.source.Repository, e.source.Path, path.Clean(e.source.TargetPath)}))
	return fmt.Sprintf("%s/%x", recordFolder, hash[:16])
}

// readRecord returns what the last fetch of the source has written. Without a record that can be read, that is nothing.
func (e *export) readRecord() (last record) {
	if text, err := fs.ReadFile(e.into.FS(), e.recordName()); err != nil || json.Unmarshal(text, &last) != nil {
		return nil
	}
	return last
}

func (e *export) saveRecord() error {
	text, err := json.Marshal(e.entries)
	if err != nil {
		return err
	}
	return e.into.Write(e.recordName(), text)
}

// folders returns all that hold an entry.
func (r record) folders() map[string]bool {
	all := map[string]bool{}
	for name := range r {
		for folder := path.Dir(name); folder != "." && folder != "/" && !all[folder]; folder = path.Dir(folder) {
			all[folder] = true
		}
	}
	return all
}

// clearAway removes what the last commit had and this one has not, since a program could still load it. Whatever the workload has
// changed or added stays, under another name if it is in the way.
func (e *export) clearAway(last record) error {
	for name, old := range last {
		if now, stays := e.entries[name]; !stays || (now.LinkTo == "") != (old.LinkTo == "") {
			if err := e.into.RemoveIfUnchanged(name, old.sum(), old.LinkTo); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	folders, lastFolders := e.entries.folders(), last.folders()
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(last)), slices.Sorted(maps.Keys(lastFolders))) {
		_, isEntry := e.entries[name]
		if lastFolders[name] && !isEntry || !lastFolders[name] && !folders[name] {
			continue
		}
		if aside, err := e.into.SetAside(name, lastFolders[name]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		} else if aside != "" {
			e.batch.Note("%s was in the way, and is now %s.", name, aside)
		}
	}
	return nil
}
