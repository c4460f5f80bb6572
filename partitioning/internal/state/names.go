package state

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ShortHash returns 12 hex digits that identify a text. It is part of stored names and hashes, so it must never change.
func ShortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}

// NamePrefix cuts a name so that a suffix can be added to it, and the result is still a valid name for a NodePartitioning.
func NamePrefix(name string) string {
	const maxLength = 200
	return strings.TrimRight(name[:min(len(name), maxLength)], ".-")
}

// ByName indexes the items of a list of cluster-scoped objects. The map points into the slice.
func ByName[T any, P interface {
	*T
	metav1.Object
}](objects []T) map[string]*T {
	named := make(map[string]*T, len(objects))
	for i := range objects {
		named[P(&objects[i]).GetName()] = &objects[i]
	}
	return named
}
