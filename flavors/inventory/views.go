package inventory

import "slices"

// Models lists the models of the GPUs that the cluster has, which may include some that the catalogue does not know.
func (s *Snapshot) Models() []string {
	var models []string
	for _, flavor := range s.solver.Present.Pools.Generated {
		for _, pool := range flavor.Pools {
			models = append(models, pool.Device.Model)
		}
	}
	slices.Sort(models)
	return slices.Compact(models)
}

// IgnoringRoom returns a snapshot that ranks pools by waste alone, so that its choices do not change as work comes and goes.
func (s *Snapshot) IgnoringRoom() *Snapshot {
	view := *s
	view.solver.Present.Policy.IgnoreRoom = true
	return &view
}

// WithBlocked returns a snapshot whose Victims ends nothing for some run IDs, whose pods are known not to start.
func (s *Snapshot) WithBlocked(runs []string) *Snapshot {
	view := *s
	view.blocked = runs
	return &view
}
