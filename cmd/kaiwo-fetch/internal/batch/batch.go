// Package batch fetches many files at once, while the sources are still being listed, and keeps count.
package batch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/web"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/volume"
)

const (
	// workers is how many files are fetched at once.
	workers = 16
	// lookAhead is how many files may be listed and not yet begun. It bounds the memory, and is large so that a missing file or a
	// refused credential in a later source is found at the start.
	lookAhead = 32_768
	// maxCorrupt is how often a file is fetched that comes out wrong.
	maxCorrupt = 2
	// maxNamed is how many files a summary names.
	maxNamed = 3
)

// Batch is one run of kaiwo-fetch.
type Batch struct {
	Patience web.Patience

	queue chan task

	bytes, totalBytes, files, totalFiles atomic.Int64

	lock sync.Mutex
	// underWay has, for each target that is being fetched, a channel that is closed at the end of its last task.
	underWay map[target]chan struct{}
	outcomes map[volume.Outcome]int
	kept     []string
	notes    []string
}

type task struct {
	volume.File

	into *volume.Volume
}

type target struct {
	volume *volume.Volume
	name   string
}

// Run fetches all that list adds. It returns the first error, which stops everything.
func (b *Batch) Run(ctx context.Context, list func(context.Context) error) error {
	b.queue, b.underWay, b.outcomes = make(chan task, lookAhead), map[target]chan struct{}{}, map[volume.Outcome]int{}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(1 + workers)
	group.Go(func() error {
		defer close(b.queue)
		return list(groupCtx)
	})
	for t := range b.queue {
		if groupCtx.Err() == nil {
			group.Go(b.inTurn(groupCtx, t))
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// inTurn returns the work of a task, which starts after any earlier one with the same target. So the later source always wins.
func (b *Batch) inTurn(ctx context.Context, t task) func() error {
	b.lock.Lock()
	defer b.lock.Unlock()
	at, done := target{t.into, t.Target}, make(chan struct{})
	earlier := b.underWay[at]
	b.underWay[at] = done
	return func() error {
		if earlier != nil {
			<-earlier
		}
		err := b.fetch(ctx, t)
		b.lock.Lock()
		defer b.lock.Unlock()
		if close(done); b.underWay[at] == done {
			delete(b.underWay, at)
		}
		return err
	}
}

// Add queues a file.
func (b *Batch) Add(ctx context.Context, into *volume.Volume, f volume.File) error {
	b.count(f)
	b.queue <- task{f, into}
	return ctx.Err()
}

// Fetch fetches a file at once.
func (b *Batch) Fetch(ctx context.Context, into *volume.Volume, f volume.File) error {
	b.count(f)
	return b.fetch(ctx, task{f, into})
}

func (b *Batch) count(f volume.File) {
	b.totalFiles.Add(1)
	b.totalBytes.Add(f.Size)
}

// fetch resumes a file whenever its connection is cut, for as long as that brings new bytes.
func (b *Batch) fetch(ctx context.Context, t task) error {
	var counted, most int64
	has := func(bytes int64) {
		b.bytes.Add(bytes - counted)
		counted = bytes
	}
	for cuts, corrupt := 0, 0; ctx.Err() == nil; {
		outcome, err := t.into.Put(ctx, t.File, has)
		if counted > most {
			most, cuts = counted, 0
		}
		switch {
		case err == nil:
			has(t.Size)
			b.record(t, outcome)
			return nil
		case errors.Is(err, volume.ErrCorrupt) && corrupt+1 < maxCorrupt:
			corrupt, most = corrupt+1, 0
			has(0)
		case errors.Is(err, web.ErrCut) && cuts+1 < b.Patience.Attempts:
			cuts++
			_ = web.Sleep(ctx, b.Patience.Pause(cuts)) // The loop looks at the context.
		default:
			return fmt.Errorf("%s: %w", t.Source, err)
		}
	}
	return ctx.Err()
}

func (b *Batch) record(t task, outcome volume.Outcome) {
	b.files.Add(1)
	b.lock.Lock()
	defer b.lock.Unlock()
	if b.outcomes[outcome]++; outcome == volume.Kept && len(b.kept) < maxNamed {
		b.kept = append(b.kept, t.Target)
	}
}

// Note adds a sentence to the summary.
func (b *Batch) Note(format string, args ...any) {
	b.lock.Lock()
	defer b.lock.Unlock()
	b.notes = append(b.notes, fmt.Sprintf(format, args...))
}

// Progress may be called at any time.
func (b *Batch) Progress() download.Progress {
	return download.Progress{Bytes: b.bytes.Load(), TotalBytes: b.totalBytes.Load(), Files: b.files.Load(), TotalFiles: b.totalFiles.Load()}
}

// Summary says what a Run that has ended well has done.
func (b *Batch) Summary() string {
	text := fmt.Sprintf("It has %s of %s in all; %d fetched, %d there already.", Files(int(b.files.Load())), download.Size(b.bytes.Load()),
		b.outcomes[volume.Verified]+b.outcomes[volume.Unverified], b.outcomes[volume.Present])
	if count := b.outcomes[volume.Unverified]; count > 0 {
		text += fmt.Sprintf(" The source states no hash for %s, so only the size was checked.", Files(count))
	}
	if count := b.outcomes[volume.Kept]; count > 0 {
		text += fmt.Sprintf(" It left %s that had been changed in the volume, such as %s.", Files(count), strings.Join(b.kept, ", "))
	}
	return strings.Join(append([]string{text}, b.notes...), " ")
}

// Files gives "1 file" or "2 files".
func Files(count int) string {
	if count == 1 {
		return "1 file"
	}
	return fmt.Sprintf("%d files", count)
}
