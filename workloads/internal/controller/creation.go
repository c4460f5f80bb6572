package controller

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// kueueStarted is the reason of the Event with which Kueue resumes a child.
const kueueStarted = "Started"

// lastChild is the latest child of one run that this process knows of, whether or not the status could be saved with it.
type lastChild struct {
	run string
	uid types.UID
}

// recordCreation saves in the status that a child is about to be made. If that fails, none is made. Otherwise a job whose status
// cannot be written would run again each time that its finished child was cleaned up.
func (p *pass) recordCreation(ctx context.Context, waits explanation) error {
	known := ptr.Deref(p.Status.Child, kaiwo.ChildStatus{})
	// A second attempt at the same spec keeps the reason why the first failed, and so writes nothing.
	if known.Creating == nil || p.Status.ObservedGeneration != p.GetGeneration() {
		p.Status.Child = &kaiwo.ChildStatus{UID: known.UID, Replacing: true, Creating: new(p.now())}
		p.report(kaiwo.StatePending, waits)
	}
	p.lastChildren.set(p.key, lastChild{p.RunID(), known.UID})
	return p.save(ctx)
}

// recallUnrecordedChild finds out whether the creation that is on record did make a child, which has come and gone before its UID
// could be saved. If so it puts that UID in the status, so that the job is not run again as if it had never had a child.
func (p *pass) recallUnrecordedChild(ctx context.Context) error {
	known := p.Status.Child
	if known == nil || known.Creating == nil {
		return nil
	}
	last := p.lastChildren.get(p.key)
	if last.run != p.RunID() {
		// Another process began the creation, so Events are the only trace that the child has left.
		events, err := p.eventsOf(ctx, p.GetName(), known.Creating.Time)
		if err != nil {
			return err
		}
		last = lastChild{p.RunID(), known.UID}
		for _, e := range events {
			if e.reason == kueueStarted && e.about.Kind == p.childKind() && e.about.UID != known.UID {
				last.uid = e.about.UID
			}
		}
		p.lastChildren.set(p.key, last)
	}
	if last.uid != known.UID {
		p.Status.Child = &kaiwo.ChildStatus{UID: last.uid}
	}
	return nil
}

// forgetChild says in the status that there is no child. A creation stays on record, or each attempt would write the status twice.
func (p *pass) forgetChild() {
	if p.Status.Child != nil && p.Status.Child.Creating == nil {
		p.Status.Child = nil
	}
}
