package sources

import (
	"io/fs"
	"math/rand/v2"
	"os"
)

// Noise returns so many bytes, which are the same for the same seed.
func Noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // It never fails.
	return string(data)
}

// Contents returns what each file below a folder holds, as a program that follows links would find it.
func Contents(tb TB, dir string) map[string]string {
	tb.Helper()
	files, root := map[string]string{}, os.DirFS(dir)
	must(tb, fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if info, statErr := fs.Stat(root, name); err == nil && statErr == nil && !info.IsDir() {
			var content []byte
			content, err = fs.ReadFile(root, name)
			files[name] = string(content)
		}
		return err
	}))
	return files
}
