// Package modelcache fills a Hugging Face cache, in the layout in which huggingface_hub looks for a model.
package modelcache

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/hub"
	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/web"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/batch"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/volume"
)

// Cache is the cache in one volume.
type Cache struct {
	hub  *hub.Client
	into *volume.Volume
	// folder is its path in the volume.
	folder    string
	snapshots []snapshot
}

// snapshot is those files of a model that are wanted.
type snapshot struct {
	model *hub.Model
	files []hub.File
	// folder is the model's in the volume.
	folder string
}

// New finds the cache where the workload will look for it, which its environment decides.
func New(client *hub.Client, into *volume.Volume, getenv func(string) string) (*Cache, error) {
	wanted := cmp.Or(getenv("HF_HUB_CACHE"), getenv("HUGGINGFACE_HUB_CACHE"), path.Join(cmp.Or(getenv("HF_HOME"), into.MountPath), "hub"))
	folder, inside := download.Below(into.MountPath, wanted)
	if !inside || !path.IsAbs(wanted) {
		return nil, fmt.Errorf("HF_HOME or HF_HUB_CACHE puts the cache at %s, which is not in the volume at %s; remove it from env",
			wanted, into.MountPath)
	}
	return &Cache{hub: client, into: into, folder: folder}, nil
}

// List adds the contents of a repository's files to a batch. They get their names in Finish.
func (c *Cache) List(ctx context.Context, repo download.Repo, b *batch.Batch) error {
	if err := c.list(ctx, repo, b); err != nil {
		return fmt.Errorf("model %s: %w", repo.RepoID, err)
	}
	return nil
}

func (c *Cache) list(ctx context.Context, repo download.Repo, b *batch.Batch) error {
	model, err := c.hub.Model(ctx, repo.RepoID)
	if err != nil {
		return err
	}
	s := snapshot{model: model, folder: path.Join(c.folder, "models--"+strings.ReplaceAll(model.ID, "/", "--"))}
	if s.files, err = c.pick(s, repo.Files); err != nil {
		return err
	}
	// Anybody may list a gated model, with its hashes masked, and read its licence. Its weights tell whether the token will do.
	if model.Restricted && len(s.files) > 0 {
		largest := slices.MaxFunc(s.files, func(a, b hub.File) int { return cmp.Compare(a.Size, b.Size) })
		reply, err := c.hub.Open(web.Streaming(ctx), model, largest.Path, max(0, largest.Size-1))
		if err != nil {
			return err
		}
		reply.Body.Close()
	}
	for _, file := range s.files {
		blob, err := c.blob(s, file)
		if err == nil {
			err = b.Add(ctx, c.into, blob)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file.Path, err)
		}
	}
	c.snapshots = append(c.snapshots, s)
	return nil
}

// pick returns the files that some names or globs ask for. It adds those that the cache has of the branch so far, because other jobs
// that share the cache will find only this commit from now on.
func (c *Cache) pick(s snapshot, patterns []string) ([]hub.File, error) {
	if len(patterns) == 0 {
		return s.model.Files, nil
	}
	matches := func(pattern string, file hub.File) bool {
		matched, _ := doublestar.Match(pattern, file.Path) // What is no glob may still be a name.
		return matched || pattern == file.Path
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(s.model.Files, func(file hub.File) bool { return matches(pattern, file) }) {
			return nil, fmt.Errorf("it has no file %s", pattern)
		}
	}
	earlier, _ := fs.ReadFile(c.into.FS(), path.Join(s.folder, "refs", hub.Branch)) // A new model has none.
	return slices.DeleteFunc(slices.Clone(s.model.Files), func(file hub.File) bool {
		_, err := fs.Stat(c.into.FS(), path.Join(s.folder, "snapshots", string(earlier), file.Path))
		cached := len(earlier) > 0 && err == nil
		return !cached && !slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, file) })
	}), nil
}

func blobName(file hub.File) string {
	return cmp.Or(file.LFS.OID, file.OID)
}

// blob returns a file's content, which is named after its hash.
func (c *Cache) blob(s snapshot, file hub.File) (volume.File, error) {
	want, err := hex.DecodeString(blobName(file))
	sum := &volume.Sum{New: sha256.New, Want: want}
	switch {
	case !filepath.IsLocal(file.Path) || path.Clean(file.Path) != file.Path:
		return volume.File{}, volume.ErrEscapes
	case err == nil && file.LFS.OID == "" && len(want) == sha1.Size:
		sum = volume.GitSum(want, file.Size)
	case err != nil || len(want) != sha256.Size:
		return volume.File{}, fmt.Errorf("the Hub gives no hash for it; if the model is gated, set %s", hub.TokenVariable)
	}
	return volume.File{
		Source: "model " + s.model.ID + ": " + file.Path, Target: path.Join(s.folder, "blobs", blobName(file)), Size: file.Size,
		Open: func(ctx context.Context, offset int64) (volume.Content, error) {
			reply, err := c.hub.Open(web.Streaming(ctx), s.model, file.Path, offset)
			if err != nil {
				return volume.Content{}, err
			}
			return volume.Content{ReadCloser: reply.Body, Start: web.StartOf(reply.Header.Get("Content-Range")), Sum: sum}, nil
		},
	}, nil
}

// Finish gives the fetched contents their names. The branch moves last, so that no reader finds half a model.
func (c *Cache) Finish() error {
	for _, s := range c.snapshots {
		if err := c.finish(s); err != nil {
			return fmt.Errorf("model %s: %w", s.model.ID, err)
		}
	}
	return nil
}

func (c *Cache) finish(s snapshot) error {
	for _, file := range s.files {
		to := strings.Repeat("../", 2+strings.Count(file.Path, "/")) + "blobs/" + blobName(file)
		if err := c.into.Link(path.Join(s.folder, "snapshots", s.model.Commit, file.Path), to); err != nil {
			return err
		}
	}
	// With this list huggingface_hub finds a model offline by its commit too. It would then refuse one of which files are missing.
	if len(s.files) == len(s.model.Files) {
		if err := c.into.Write(path.Join(s.folder, "trees", s.model.Commit+".json"), treeOf(s.files)); err != nil {
			return err
		}
	}
	// It takes a line break for part of the hash.
	return c.into.Write(path.Join(s.folder, "refs", hub.Branch), []byte(s.model.Commit))
}

func treeOf(files []hub.File) []byte {
	type entry struct {
		Size      int64  `json:"size"`
		BlobID    string `json:"blob_id"`
		LFSSHA256 string `json:"lfs_sha256,omitempty"`
		LFSSize   *int64 `json:"lfs_size,omitempty"`
		XetHash   string `json:"xet_hash,omitempty"`
	}
	tree := struct {
		FormatVersion int              `json:"format_version"`
		Files         map[string]entry `json:"files"`
	}{1, map[string]entry{}}
	for _, file := range files {
		listed := entry{Size: file.Size, BlobID: file.OID, LFSSHA256: file.LFS.OID, XetHash: file.XetHash}
		if file.LFS.OID != "" {
			listed.LFSSize = &file.Size
		}
		tree.Files[file.Path] = listed
	}
	text, _ := json.Marshal(tree) // Texts and numbers always encode.
	return text
}
