package pack

import (
	"bufio"
	"io"
	"os"
	"sync"
)

// stack is a file for the contents of objects while deltas are applied, since a delta may read any part of its base.
type stack struct {
	file   *os.File
	buffer *bufio.Writer
	// top is where the next content goes. Lowering it drops what lies above.
	top int64
	// lent counts the readers that are open.
	lent int
}

func newStack(file *os.File) *stack {
	return &stack{file: file, buffer: bufio.NewWriterSize(nil, 256<<10)}
}

// push adds what a function writes, and returns it.
func (s *stack) push(write func(*bufio.Writer) error) (*io.SectionReader, error) {
	end := io.NewOffsetWriter(s.file, s.top)
	s.buffer.Reset(end)
	if err := write(s.buffer); err != nil {
		return nil, err
	}
	if err := s.buffer.Flush(); err != nil {
		return nil, err
	}
	size, err := end.Seek(0, io.SeekCurrent)
	content := io.NewSectionReader(s.file, s.top, size)
	s.top += size
	return content, err
}

// lend returns what a function pushes, and keeps it until the reader is closed.
func (s *stack) lend(push func() (*io.SectionReader, error)) (io.ReadCloser, error) {
	if s.lent == 0 {
		s.top = 0
	}
	content, err := push()
	if err != nil {
		return nil, err
	}
	s.lent++
	return loan{content, sync.OnceFunc(func() { s.lent-- })}, nil
}

type loan struct {
	io.Reader

	giveBack func()
}

func (l loan) Close() error {
	l.giveBack()
	return nil
}
