package pack

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"

	format "github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// A delta has the sizes of its base and its result, and then instructions. https://git-scm.com/docs/gitformat-pack defines them.
const (
	// copyFlag marks an instruction to copy from the base. Any other is the number of bytes to take from the delta itself.
	copyFlag = 0x80
	// unstatedLength is that of a copy which states none.
	unstatedLength = 0x10000
)

// applyDelta writes the content that a delta makes of its base.
func applyDelta(content io.Writer, base *io.SectionReader, delta *bufio.Reader) error {
	baseSize, baseErr := binary.ReadUvarint(delta)
	left, err := binary.ReadUvarint(delta)
	if err = cmp.Or(baseErr, err); err == nil && baseSize != uint64(base.Size()) {
		return format.ErrInvalidDelta
	}
	for err == nil && left > 0 {
		var source io.Reader
		var length int64
		if source, length, err = nextInstruction(base, delta); err != nil {
			break
		}
		if length == 0 || uint64(length) > left {
			return format.ErrInvalidDelta
		}
		_, err = io.CopyN(content, source, length)
		left -= uint64(length)
	}
	if errors.Is(err, io.EOF) {
		return format.ErrInvalidDelta
	}
	return err
}

// nextInstruction says where the next bytes of the content come from, and how many they are.
func nextInstruction(base io.ReaderAt, delta *bufio.Reader) (io.Reader, int64, error) {
	instruction, err := delta.ReadByte()
	if instruction&copyFlag == 0 {
		return delta, int64(instruction), err
	}
	// The other seven bits say which bytes follow, of four for the offset and three for the length. The rest are zero.
	var arguments [8]byte
	for i := range 7 {
		if instruction&(1<<i) != 0 {
			if arguments[i], err = delta.ReadByte(); err != nil {
				return nil, 0, err
			}
		}
	}
	offset, length := binary.LittleEndian.Uint32(arguments[:4]), cmp.Or(binary.LittleEndian.Uint32(arguments[4:]), unstatedLength)
	return io.NewSectionReader(base, int64(offset), int64(length)), int64(length), nil
}
