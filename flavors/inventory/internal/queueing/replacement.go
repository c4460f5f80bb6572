package queueing

import "slices"

// Waiting returns the pending Workload of a namespace and name, or nil if Kueue would not try it.
func (m *Model) Waiting(namespace, name string) *Pending {
	if i := slices.IndexFunc(m.Pending, func(p *Pending) bool { return p.Namespace == namespace && p.Name == name }); i >= 0 {
		return m.Pending[i]
	}
	return nil
}

// RunsAfter says whether a pending Workload would get quota and nodes once some work has ended, with all that is ahead of it served
// first. That work is named by its run ID, or if it is a single pod by namespace/name.
func (m *Model) RunsAfter(pending *Pending, ended string) bool {
	return m.simulate(map[string]bool{ended: true}).runs(pending)
}
