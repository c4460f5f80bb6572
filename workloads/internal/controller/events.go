package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups="",resources=events,verbs=list

// Events are read from the API server when a start takes long, because a cache of all of a cluster's would be large and mostly idle.
const (
	// firstLook is how long a start may take before the first read, and longestPause the most time between two.
	firstLook    = 5 * time.Second
	longestPause = 30 * time.Second

	byInvolvedName = "involvedObject.name"
	byEventType    = "type"

	// namespacesRead is for how many namespaces the last read of refusals is kept.
	namespacesRead = 256
	eventsPerPage  = 500
)

// seenEvent is an Event that another component has sent, with the times of its first and its last occurrence.
type seenEvent struct {
	typ, reason, message string
	about                corev1.ObjectReference
	first, last          time.Time
}

// eventsRead is the last answer about one object. A gang's pods cause many passes, which share it.
type eventsRead struct {
	name   string
	at     time.Time
	events []seenEvent
}

// lookForEvents says whether a start that began at some moment has taken long enough to look at Events. It asks for the next look.
func (p *pass) lookForEvents(began time.Time) bool {
	age := p.Clock.Since(began)
	p.wakeIn(min(max(firstLook, age/2), longestPause))
	return age >= firstLook
}

// eventsOf returns the Events that objects of a name have had since a moment, in order of their last occurrence, a warning last in a tie.
func (p *pass) eventsOf(ctx context.Context, name string, since time.Time) ([]seenEvent, error) {
	read := p.eventsRead.get(p.key)
	if read.name != name || p.Clock.Since(read.at) >= firstLook {
		var list corev1.EventList
		if err := p.Live.List(ctx, &list, client.InNamespace(p.GetNamespace()), client.MatchingFields{byInvolvedName: name}); err != nil {
			return nil, fmt.Errorf("listing the events of %s: %w", name, err)
		}
		read = eventsRead{name: name, at: p.Clock.Now()}
		for i := range list.Items {
			read.events = append(read.events, seen(&list.Items[i]))
		}
		p.eventsRead.set(p.key, read)
	}
	return occurredSince(read.events, since), nil
}

// refusalsRead is the last answer about one namespace: the Events that say that something could not be created, by their object's name.
type refusalsRead struct {
	at     time.Time
	events map[string][]seenEvent
}

// refusalsOf is eventsOf for the Events that say that an object could not create another.
//
// The API server reads all of a namespace's Events whichever are selected, and after a burst hundreds of children lack their pods at once.
// So those of a namespace share one read.
func (p *pass) refusalsOf(ctx context.Context, name string, since time.Time) ([]seenEvent, error) {
	p.readingRefusals.Lock()
	defer p.readingRefusals.Unlock()
	known, _ := p.refusalsRead.Get(p.GetNamespace())
	read, found := known.(refusalsRead)
	if !found || p.Clock.Since(read.at) >= firstLook {
		events, err := p.listRefusals(ctx)
		if err != nil {
			return nil, fmt.Errorf("listing the events of %s: %w", name, err)
		}
		read = refusalsRead{at: p.Clock.Now(), events: events}
		p.refusalsRead.Add(p.GetNamespace(), read)
	}
	return occurredSince(read.events[name], since), nil
}

// listRefusals reads the namespace's warnings a page at a time, since Kueue sends one for each Workload that waits.
func (p *pass) listRefusals(ctx context.Context) (map[string][]seenEvent, error) {
	refusals := map[string][]seenEvent{}
	for next := ""; ; {
		var page corev1.EventList
		if err := p.Live.List(ctx, &page, client.InNamespace(p.GetNamespace()), client.Limit(eventsPerPage), client.Continue(next),
			client.MatchingFields{byEventType: corev1.EventTypeWarning}); err != nil {
			return nil, err
		}
		for i := range page.Items {
			if e := seen(&page.Items[i]); strings.HasPrefix(e.reason, "FailedCreate") || strings.HasPrefix(e.reason, "FailedToCreate") {
				refusals[e.about.Name] = append(refusals[e.about.Name], e)
			}
		}
		if next = page.Continue; next == "" {
			return refusals, nil
		}
	}
}

// occurredSince returns a sorted copy of the events that have occurred since a moment.
func occurredSince(all []seenEvent, since time.Time) []seenEvent {
	events := slices.DeleteFunc(slices.Clone(all), func(e seenEvent) bool { return e.last.Before(since) })
	slices.SortStableFunc(events, func(a, b seenEvent) int {
		return cmp.Or(a.last.Compare(b.last), cmp.Compare(a.typ, b.typ))
	})
	return events
}

// seen reads an Event in either of the two forms that components send.
func seen(event *corev1.Event) seenEvent {
	e := seenEvent{typ: event.Type, reason: event.Reason, message: event.Message, about: event.InvolvedObject}
	e.first = cmp.Or(event.FirstTimestamp.Time, event.EventTime.Time)
	e.last = cmp.Or(event.LastTimestamp.Time, e.first)
	if event.Series != nil {
		e.last = event.Series.LastObservedTime.Time
	}
	return e
}

// firstOf returns when the earliest of some events first occurred.
func firstOf(events []seenEvent) time.Time {
	return slices.MinFunc(events, func(a, b seenEvent) int { return a.first.Compare(b.first) }).first
}
