package planner

// keepReserves changes nodes until each profile has its MinFree devices free, as far as waiting work leaves any nodes.
// All profiles first set aside what they have, so that none takes another's reserve.
func (s *simulation) keepReserves() {
	lacking := make([]int64, len(s.Profiles))
	for profile, wanted := range s.Profiles {
		lacking[profile] = s.setAside(profile, wanted.MinFree)
	}
	for _, n := range s.nodes {
		for _, l := range n.options {
			if lacking[l.profile] <= 0 || !n.changeable || l.flavor == n.layout.flavor || !s.boundsAllow(l) || !s.guaranteesAllow(l, "") {
				continue
			}
			if ahead := n.layout.flavor.awaitedBy; (ahead == nil || !ahead.starved) && (!n.later() || canSpare(n.layout.flavor, n)) {
				s.choose(l)
				n.reason = MinFree
				lacking[l.profile] -= l.freeDevices()
			}
		}
	}
	s.commit()
}

// reserveAllows says whether a node's profile would still have its reserve, once the node's work had gone to the profile's other nodes.
// A reserve yields to a demand that can start in no other way, and to a line that is longer than the reserve is large.
func (s *simulation) reserveAllows(candidate *node, d demand) bool {
	profile := candidate.Profile
	if profile == NoProfile || s.Profiles[profile].MinFree == 0 || d.starved || d.alike > s.Profiles[profile].MinFree {
		return true
	}
	var free int64
	for _, n := range s.nodes {
		switch {
		case n == candidate, n.Profile == profile && n.layout.profile != profile:
			free -= n.Place.InUse
		case n.layout.profile == profile:
			free += n.layout.freeDevices()
		}
	}
	return free >= s.Profiles[profile].MinFree
}

// setAside keeps nodes in a profile until they have so many free devices, and returns how many are still lacking.
func (s *simulation) setAside(profile int, devices int64) int64 {
	if devices == 0 {
		return 0
	}
	var layouts []*nodeLayout
	for _, n := range s.nodes {
		if n.layout.profile == profile && n.layout.freeDevices() > 0 {
			layouts = append(layouts, n.layout)
		}
	}
	for l := range inFillOrder(layouts) {
		if devices <= 0 {
			break
		}
		if l.node.changeable {
			s.choose(l)
		}
		devices -= l.freeDevices()
	}
	return devices
}
