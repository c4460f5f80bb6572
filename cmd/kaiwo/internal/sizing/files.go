package sizing

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/hub"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/manifest"
)

// Folder is a model on this machine.
type Folder string

// lfsPointer is what a clone without Git LFS has in place of a large file.
var lfsPointer = regexp.MustCompile(`^version https://git-lfs[^\n]*\n(?:[^\n]*\n)*?size (\d+)`)

// Size returns the size of a file, or of the one that it points to.
func (f Folder) Size(name string) (int64, bool) {
	const maxPointer = 1024
	info, err := os.Stat(filepath.Join(string(f), name))
	if err != nil || !info.Mode().IsRegular() {
		return 0, false
	}
	if info.Size() <= maxPointer {
		text, _ := f.Read(name) // What is no text is no pointer.
		if match := lfsPointer.FindSubmatch(text); match != nil {
			size, err := strconv.ParseInt(string(match[1]), 10, 64)
			return size, err == nil
		}
	}
	return info.Size(), true
}

// Read returns a file's text.
func (f Folder) Read(name string) ([]byte, error) {
	return manifest.ReadText(filepath.Join(string(f), name))
}

// ModelInside returns a model's folder below one that is no model itself, as with checkpoints or in Hugging Face's cache, or else "".
func (f Folder) ModelInside() string {
	if _, isModel := f.Size(configFile); isModel {
		return ""
	}
	for _, pattern := range []string{"*/", "snapshots/*/"} {
		if found, _ := fs.Glob(os.DirFS(string(f)), pattern+configFile); len(found) > 0 {
			return filepath.Join(string(f), path.Dir(found[len(found)-1]))
		}
	}
	return ""
}

// Remote is a model on the Hub.
type Remote struct {
	*hub.Model

	open func(name string) (io.ReadCloser, error)
}

// FromHub lists a model's files.
func FromHub(ctx context.Context, client *hub.Client, id string) (Remote, error) {
	model, err := client.Model(ctx, id)
	return Remote{model, func(name string) (io.ReadCloser, error) {
		reply, err := client.Open(ctx, model, name, 0)
		if err != nil {
			return nil, err
		}
		return reply.Body, nil
	}}, err
}

// Size returns the size that the listing gives.
func (r Remote) Size(name string) (int64, bool) {
	i := slices.IndexFunc(r.Files, func(file hub.File) bool { return file.Path == name })
	if i < 0 {
		return 0, false
	}
	return r.Files[i].Size, true
}

// Read fetches a file.
func (r Remote) Read(name string) ([]byte, error) {
	body, err := r.open(name)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	return bytes.TrimPrefix(text, []byte("\uFEFF")), err
}

// weightFormats are the extensions of files that hold weights.
var weightFormats = []string{".safetensors", ".bin", ".pt", ".pth", ".gguf", ".onnx", ".onnx_data", ".h5", ".msgpack", ".ot", ".npz"}

// Needed returns the files that a job needs of the model, as preCacheRepos takes them, and their size. It leaves out copies of the weights
// in other formats and in subfolders. If there are none it names no files, which stands for all.
func (r Remote) Needed() (files []string, size int64) {
	format := ".bin"
	isSafetensors := func(file hub.File) bool { return path.Dir(file.Path) == "." && path.Ext(file.Path) == ".safetensors" }
	if slices.ContainsFunc(r.Files, isSafetensors) {
		format = ".safetensors"
	}
	files = []string{"*" + format}
	var hasCopies bool
	for _, file := range r.Files {
		switch extension := path.Ext(file.Path); {
		case !slices.Contains(weightFormats, extension):
			files = append(files, file.Path)
		case extension != format || strings.Contains(file.Path, "/"):
			hasCopies = true
			continue
		}
		size += file.Size
	}
	if !hasCopies {
		return nil, size
	}
	return files, size
}
