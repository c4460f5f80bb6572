package bucket

import (
	"iter"
	"strings"
)

// withoutFolders drops the objects with which some tools mark a folder: one whose key ends in a slash, and an empty one that has others
// below it. A listing is in order of key, so an empty object is held back only until the keys below it would have come.
func withoutFolders(listing iter.Seq2[object, error]) iter.Seq2[object, error] {
	return func(yield func(object, error) bool) {
		var held []object
		for o, err := range listing {
			for ; len(held) > 0 && o.key >= held[len(held)-1].key+"/"; held = held[:len(held)-1] {
				if empty := held[len(held)-1]; !strings.HasPrefix(o.key, empty.key+"/") && !yield(empty, nil) {
					return
				}
			}
			switch {
			case err == nil && strings.HasSuffix(o.key, "/"):
			case err == nil && o.size == 0:
				held = append(held, o)
			case !yield(o, err) || err != nil:
				return
			}
		}
		for _, empty := range held {
			if !yield(empty, nil) {
				return
			}
		}
	}
}
