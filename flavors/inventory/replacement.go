package inventory

// Waiting finds a Workload among those that Kueue would try to admit.
func (s *Snapshot) Waiting(namespace, name string) (pending Pending, found bool) {
	waiter := s.model().Waiting(namespace, name)
	if waiter == nil {
		return Pending{}, false
	}
	return Pending{Namespace: namespace, Name: name, Starts: s.model().Starts(waiter)}, true
}

// RunsAfter says whether a pending Workload is the one that would get the GPUs of some work that ends, and whether those are enough.
// That work is named by its run ID, or if it is a single pod by namespace/name.
func (s *Snapshot) RunsAfter(namespace, name, ended string) bool {
	waiter := s.model().Waiting(namespace, name)
	return waiter != nil && s.model().RunsAfter(waiter, ended)
}
