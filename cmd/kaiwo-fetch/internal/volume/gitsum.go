package volume

import (
	"crypto/sha1"
	"fmt"
	"hash"
)

// GitSum returns the Sum for git's name of a file, which is the SHA-1 of a header and the content.
func GitSum(name []byte, size int64) *Sum {
	return &Sum{Want: name, New: func() hash.Hash {
		sum := sha1.New()
		fmt.Fprintf(sum, "blob %d\x00", size)
		return sum
	}}
}
