package volume

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/web"
)

// File is a file of a source, and where it goes.
type File struct {
	// Source names it in messages, such as s3://bucket/key.
	Source string
	// Target is its path in the volume.
	Target string
	Size   int64
	// Version changes whenever the content does.
	Version string
	// Modified is when the source last changed. It is zero if the Target is named after the content, and so can have no other.
	Modified   time.Time
	Executable bool
	// Sum is set if it is cheaper to read a file that is there than to trust its time.
	Sum *Sum
	// Open starts to read it, from an offset on if the source can.
	Open func(ctx context.Context, offset int64) (Content, error)
}

// Content is a file's bytes, from Start to its end.
type Content struct {
	io.ReadCloser

	Start int64
	// Sum is that of the whole file. It is nil if the source states none.
	Sum *Sum
}

// Sum is a hash that a source states.
type Sum struct {
	New  func() hash.Hash
	Want []byte
}

// Outcome is what became of a File.
type Outcome int

// The outcomes.
const (
	// Verified was fetched, and has the hash that its source states.
	Verified Outcome = iota
	// Unverified was fetched from a source that states no hash. It has the right size, and is all of one version.
	Unverified
	// Present was there already.
	Present
	// Kept was not fetched, because the file in its place seems to be the workload's own.
	Kept
)

// ErrCorrupt is in the error for a file that does not have the hash or the size that its source states.
var ErrCorrupt = errors.New("its content does not match the hash or the size that its source states")

// Put fetches a file unless it is there, going on from where any earlier attempt stopped. It tells has how many bytes the volume has.
func (v *Volume) Put(ctx context.Context, f File, has func(bytes int64)) (outcome Outcome, err error) {
	if !filepath.IsLocal(f.Target) {
		return 0, ErrEscapes
	}
	defer func() { err = v.Explain(err) }()
	if outcome, found, err := v.find(f); found || err != nil {
		return outcome, err
	}
	part, err := v.claim(ctx, f, has)
	if err != nil {
		return 0, err
	}
	defer part.release()
	// The fetch that held the lock may have finished it.
	if outcome, found, err := v.find(f); found || err != nil {
		part.discard()
		return outcome, err
	}
	if outcome, err = part.fill(ctx, f, has); errors.Is(err, ErrCorrupt) || err != nil && part.size() == 0 {
		part.discard()
	}
	if err != nil {
		return 0, err
	}
	return outcome, part.publish(f, v.stamp(f))
}

// find says whether the volume has a file that need not be fetched.
func (v *Volume) find(f File) (outcome Outcome, found bool, err error) {
	info, err := v.root.Stat(f.Target)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, false, nil
	case err != nil:
		return 0, false, err
	case !info.Mode().IsRegular():
		return 0, false, fmt.Errorf("%s is a folder in the volume; end the targetPath with a / to put the file into it", f.Target)
	case info.Size() == f.Size && v.isCopy(f, info):
		return Present, true, nil
	}
	written := info.ModTime()
	isOwnWork := !f.Modified.IsZero() && !v.submitted.IsZero() && written.After(v.submitted) && written.After(f.Modified.Add(time.Second))
	return Kept, isOwnWork, nil
}

// isCopy says whether a file of the right size has the source's content.
func (v *Volume) isCopy(f File, info fs.FileInfo) bool {
	if f.Sum != nil {
		return v.hasSum(f.Target, f.Sum) && (info.Mode()&0o100 != 0 || !f.Executable)
	}
	written, second := info.ModTime(), f.Modified.Truncate(time.Second)
	stamped := written.Nanosecond() == v.stamp(f).Nanosecond() && written.Before(second.Add(time.Second))
	// Some file systems keep only whole seconds.
	return f.Modified.IsZero() || stamped || written.Equal(second)
}

func (v *Volume) hasSum(name string, want *Sum) bool {
	file, err := v.root.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	sum := want.New()
	return copyBytes(sum, file) == nil && bytes.Equal(sum.Sum(nil), want.Want)
}

// stamp returns the time of modification that a fetched file gets, by which a later fetch knows it without any record.
//
// Its second is the source's, but always before the workload was made, so that the file never passes for the workload's own. Its fraction
// comes from the version, since two objects of one size may well have the same second.
func (v *Volume) stamp(f File) time.Time {
	if f.Modified.IsZero() {
		return time.Time{}
	}
	moment := f.Modified
	if latest := v.submitted.Add(-time.Second); !v.submitted.IsZero() && moment.After(latest) {
		moment = latest
	}
	fraction := 1 + crc32.ChecksumIEEE([]byte(f.Version))%999_999
	return moment.Truncate(time.Second).Add(time.Duration(fraction) * time.Microsecond)
}

// fill fetches what a partial file lacks, and checks the whole.
func (p *partial) fill(ctx context.Context, f File, has func(int64)) (Outcome, error) {
	// The last byte is always asked for, since the reply states the hash.
	offset := max(0, min(p.size(), f.Size-1))
	content, err := f.Open(ctx, offset)
	if err != nil {
		return 0, err
	}
	defer content.Close()
	if content.Start > offset {
		return 0, ErrCorrupt
	}
	out := &counter{to: io.NewOffsetWriter(p.file, content.Start), bytes: content.Start, has: has}
	var sum hash.Hash
	if content.Sum != nil {
		sum = content.Sum.New()
		// The server waits meanwhile. If it hangs up, the caller resumes.
		if err := copyBytes(sum, io.NewSectionReader(p.file, 0, content.Start)); err != nil {
			return 0, err
		}
		out.to = io.MultiWriter(out.to, sum)
	}
	err = copyBytes(out, io.LimitReader(content, f.Size-content.Start+1))
	switch {
	case err != nil:
		return 0, err
	case out.bytes < f.Size:
		return 0, fmt.Errorf("%w after %d of %d bytes", web.ErrCut, out.bytes, f.Size)
	case p.size() > f.Size || sum != nil && !bytes.Equal(sum.Sum(nil), content.Sum.Want):
		return 0, ErrCorrupt
	case sum == nil:
		return Unverified, nil
	}
	return Verified, nil
}

// counter reports how many bytes of a file have been written.
type counter struct {
	to    io.Writer
	bytes int64
	has   func(int64)
}

func (c *counter) Write(data []byte) (int, error) {
	n, err := c.to.Write(data)
	c.bytes += int64(n)
	c.has(c.bytes)
	return n, err
}

var buffers = sync.Pool{New: func() any { return new([1 << 20]byte) }}

func copyBytes(to io.Writer, from io.Reader) error {
	buffer, _ := buffers.Get().(*[1 << 20]byte)
	defer buffers.Put(buffer)
	// The wrapper hides a WriteTo, which would bring a buffer of its own.
	_, err := io.CopyBuffer(to, struct{ io.Reader }{from}, buffer[:])
	return err
}
