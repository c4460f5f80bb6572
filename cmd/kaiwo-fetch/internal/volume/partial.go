package volume

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"

	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/web"
)

// longestPoll is the most time between two tries for a lock.
const longestPoll = time.Second

// partial is an unfinished file, which this process has locked.
//
// It is named after its target and its version, and each byte is written at its own offset. So on a file system whose locks do not reach
// other machines, two fetches only repeat each other's work.
type partial struct {
	volume *Volume
	name   string
	file   *os.File
}

func workName(parts ...string) string {
	hash := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return path.Join(workFolder, fmt.Sprintf("%x", hash[:16]))
}

func (v *Volume) claim(ctx context.Context, f File, has func(int64)) (*partial, error) {
	mode := fileMode
	if f.Executable {
		mode = folderMode
	}
	return v.lock(ctx, workName(f.Target, f.Version), mode, has)
}

// lock opens a file, and waits until no other process has it. Meanwhile it reports the file's size. The kernel frees the lock of a process
// that is killed.
func (v *Volume) lock(ctx context.Context, name string, mode fs.FileMode, has func(int64)) (*partial, error) {
	p := &partial{volume: v, name: name}
	for pause := time.Millisecond; ; pause = min(2*pause, longestPoll) {
		if err := v.inFolder(name, func() (err error) {
			p.file, err = v.root.OpenFile(name, os.O_RDWR|os.O_CREATE, mode)
			return err
		}); err != nil {
			return nil, err
		}
		// Any other error means that the file system has no locks.
		taken := errors.Is(syscall.Flock(int(p.file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
		if !taken && p.stillNamed() {
			return p, nil
		}
		has(p.size())
		p.release()
		if err := web.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// stillNamed is false if the last holder of the lock has published or discarded the file since it was opened.
func (p *partial) stillNamed() bool {
	opened, err := p.file.Stat()
	named, nameErr := p.volume.root.Stat(p.name)
	return err == nil && nameErr == nil && os.SameFile(opened, named)
}

func (p *partial) size() int64 {
	info, err := p.file.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}

func (p *partial) release() {
	p.file.Close()
}

func (p *partial) discard() {
	_ = p.volume.root.Remove(p.name) // If it stays, it is abandoned.
}

// publish gives the finished file its name.
func (p *partial) publish(f File, modified time.Time) error {
	// NFS reports a failed write only when a descriptor is closed. Closing a copy keeps the lock.
	descriptor, err := syscall.Dup(int(p.file.Fd()))
	if err == nil {
		err = syscall.Close(descriptor)
	}
	if err != nil {
		p.discard()
		return err
	}
	root := p.volume.root
	if !modified.IsZero() {
		_ = root.Chtimes(p.name, modified, modified) // Only an owner may, and without it the file is at worst fetched again.
	}
	err = p.volume.inFolder(f.Target, func() error { return root.Rename(p.name, f.Target) })
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: another fetch has moved the file", web.ErrCut)
	}
	return err
}

// WithScratch gives some work an empty folder in the volume, and removes it afterwards. Work with the same key takes turns.
func (v *Volume) WithScratch(ctx context.Context, key string, work func(folder string) error) error {
	lock, err := v.lock(ctx, workName(key), fileMode, func(int64) {})
	if err != nil {
		return v.Explain(err)
	}
	defer lock.release()
	defer lock.discard()
	name := lock.name + ".scratch"
	if err = v.root.RemoveAll(name); err == nil {
		err = v.root.Mkdir(name, folderMode)
	}
	if err == nil {
		err = errors.Join(work(filepath.Join(v.MountPath, name)), v.root.RemoveAll(name))
	}
	return v.Explain(err)
}
