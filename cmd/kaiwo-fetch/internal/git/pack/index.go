package pack

import (
	"io"
	"math"
	"os"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	format "github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// packfile is one answer of a server.
type packfile struct {
	file  *os.File
	stack *stack
}

// indexer finds the hash of each object in a pack, which the pack does not state.
type indexer struct {
	// known has the objects whose hash has been found.
	known []*object
	// These have the deltas that have yet to be applied, by the way in which each names its base.
	onOffset map[int64][]*object
	onHash   map[plumbing.Hash][]*object
	buffer   []byte
}

// index returns all of the pack's objects, or an error.
func (p *packfile) index() ([]*object, error) {
	x := &indexer{onOffset: map[int64][]*object{}, onHash: map[plumbing.Hash][]*object{}, buffer: make([]byte, 32<<10)}
	if err := x.scan(p); err != nil {
		return nil, err
	}
	for _, whole := range x.known {
		if err := x.applyDeltasOn(whole, nil); err != nil {
			return nil, err
		}
	}
	if len(x.onOffset)+len(x.onHash) > 0 {
		return nil, format.ErrReferenceDeltaNotFound
	}
	return x.known, nil
}

// scan reads a pack from its start to its checksum. It hashes the objects that are whole, and notes the deltas.
func (x *indexer) scan(p *packfile) error {
	scanner := format.NewScanner(io.NewSectionReader(p.file, 0, math.MaxInt64))
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return err
		}
		switch o := (&object{pack: p, offset: header.Offset}); header.Type {
		case plumbing.OFSDeltaObject:
			x.onOffset[header.OffsetReference] = append(x.onOffset[header.OffsetReference], o)
		case plumbing.REFDeltaObject:
			x.onHash[header.Reference] = append(x.onHash[header.Reference], o)
		default:
			hasher := plumbing.NewHasher(header.Type, header.Length)
			if _, _, err := scanner.NextObject(hasher); err != nil {
				return err
			}
			o.hash, o.typ, o.size = hasher.Sum(), header.Type, header.Length
			x.known = append(x.known, o)
		}
	}
	_, err = scanner.Checksum()
	return err
}

// applyDeltasOn hashes the objects that are made from one, and then those that are made from them. The base's content is nil if it is
// not on the stack yet.
func (x *indexer) applyDeltasOn(base *object, content *io.SectionReader) (err error) {
	deltas, stack := slices.Concat(x.onOffset[base.offset], x.onHash[base.hash]), base.pack.stack
	delete(x.onOffset, base.offset)
	delete(x.onHash, base.hash)
	defer func(top int64) { stack.top = top }(stack.top)
	if content == nil && len(deltas) > 0 {
		if content, err = base.push(nil); err != nil {
			return err
		}
	}
	top := stack.top
	for _, o := range deltas {
		stack.top, o.base = top, base
		result, err := o.push(content)
		if err != nil {
			return err
		}
		hasher := plumbing.NewHasher(base.typ, result.Size())
		if _, err := io.CopyBuffer(hasher, result, x.buffer); err != nil {
			return err
		}
		o.hash, o.typ, o.size = hasher.Sum(), base.typ, result.Size()
		x.known = append(x.known, o)
		if err := x.applyDeltasOn(o, result); err != nil {
			return err
		}
	}
	return nil
}
