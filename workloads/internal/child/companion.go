package child

import "sigs.k8s.io/controller-runtime/pkg/client"

// Companion is an object that a child needs beside it, such as a claim or a Service. It is made before the child, and belongs to the
// parent, so that it outlives every child.
type Companion struct {
	Kind   string
	Object client.Object
	// Blank returns an empty object of the kind.
	Blank func() client.Object
	// Update carries an edit of the parent to the existing object. It is nil if none can.
	Update func(existing client.Object)
	// Borrowed is set for one that the user has made. It must exist, and is never written.
	Borrowed bool
}

// NewCompanion returns the companion for an object. update may be nil.
func NewCompanion[T any, P interface {
	*T
	client.Object
}](kind string, object P, update func(existing P)) Companion {
	companion := Companion{Kind: kind, Object: object, Blank: func() client.Object { return P(new(T)) }}
	if update != nil {
		companion.Update = func(existing client.Object) {
			if typed, ok := existing.(P); ok {
				update(typed)
			}
		}
	}
	return companion
}
