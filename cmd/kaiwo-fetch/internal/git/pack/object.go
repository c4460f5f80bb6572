package pack

import (
	"bufio"
	"errors"
	"io"
	"math"

	"github.com/go-git/go-git/v5/plumbing"
	format "github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// object is a commit, a tree, a file or a tag in a pack. It is a plumbing.EncodedObject that cannot be changed.
type object struct {
	pack   *packfile
	offset int64
	// base is nil unless the pack has the object as a delta: its differences from that other one.
	base *object

	hash plumbing.Hash
	typ  plumbing.ObjectType
	size int64
}

func (o *object) Hash() plumbing.Hash           { return o.hash }
func (o *object) Type() plumbing.ObjectType     { return o.typ }
func (o *object) Size() int64                   { return o.size }
func (*object) SetType(plumbing.ObjectType)     {}
func (*object) SetSize(int64)                   {}
func (*object) Writer() (io.WriteCloser, error) { return nil, errors.ErrUnsupported }

// Reader returns the object's content.
func (o *object) Reader() (io.ReadCloser, error) {
	if o.base == nil {
		return o.inflate()
	}
	return o.pack.stack.lend(o.pushWithBases)
}

// inflate returns what the pack has for the object, which is its content or its delta.
func (o *object) inflate() (io.ReadCloser, error) {
	scanner := format.NewScanner(io.NewSectionReader(o.pack.file, 0, math.MaxInt64))
	if _, err := scanner.SeekObjectHeader(o.offset); err != nil {
		return nil, err
	}
	return scanner.ReadObject()
}

// pushWithBases puts the object's content on the stack, above that of the objects from which it is made.
func (o *object) pushWithBases() (base *io.SectionReader, err error) {
	if o.base != nil {
		if base, err = o.base.pushWithBases(); err != nil {
			return nil, err
		}
	}
	return o.push(base)
}

// push puts the object's content on the stack, given that of its base if it has one.
func (o *object) push(base *io.SectionReader) (*io.SectionReader, error) {
	stored, err := o.inflate()
	if err != nil {
		return nil, err
	}
	defer stored.Close()
	return o.pack.stack.push(func(content *bufio.Writer) error {
		if o.base != nil {
			return applyDelta(content, base, bufio.NewReader(stored))
		}
		_, err := content.ReadFrom(stored)
		return err
	})
}
