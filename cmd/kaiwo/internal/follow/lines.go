package follow

import (
	"bytes"
	"io"
	"slices"
	"sync"
	"time"
)

// lineWriter takes the lines of one container's log, each in one write and with the kubelet's timestamp. By those it leaves out what it
// has written before, since a log can be asked for again only from a whole second.
type lineWriter struct {
	out *sharedWriter
	// prefix goes before each line.
	prefix         string
	keepTimestamps bool
	// last is the time of the last line, and skipUntil that of the last line of the stream before.
	last, skipUntil time.Time
}

func (w *lineWriter) Write(line []byte) (int, error) {
	text := line
	stamp, rest, _ := bytes.Cut(line, []byte(" "))
	if at, err := time.Parse(time.RFC3339Nano, string(stamp)); err == nil {
		if !at.After(w.skipUntil) {
			return len(line), nil
		}
		if w.last = at; !w.keepTimestamps {
			text = rest
		}
	}
	if len(text) == 0 {
		return len(line), nil
	}
	if w.prefix != "" {
		text = slices.Concat([]byte(w.prefix), bytes.TrimSuffix(text, []byte("\n")), []byte("\n"))
	}
	return len(line), w.out.write(text)
}

// sharedWriter keeps the lines of several pods apart.
type sharedWriter struct {
	lock sync.Mutex
	to   io.Writer
}

func (w *sharedWriter) write(text []byte) error {
	w.lock.Lock()
	defer w.lock.Unlock()
	_, err := w.to.Write(text)
	return err
}
