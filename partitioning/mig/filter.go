package mig

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// deviceFilter limits an entry of a MIG config to some kinds of card. An empty one is for every card.
type deviceFilter []filterID

// filterID is one item of a device-filter. It is zero for one that matches none of NVIDIA's cards, which the manager passes over.
type filterID struct {
	// device is the PCI device id, such as 233b.
	device string
	// subsystem, if set, narrows it to one board.
	subsystem string
}

func (f *deviceFilter) UnmarshalJSON(data []byte) error {
	var items oneOrMore
	if json.Unmarshal(data, &items) != nil {
		return fmt.Errorf(`device-filter is %s; write PCI ids in quotes, such as "0x233010DE"`, data)
	}
	for _, item := range items {
		*f = append(*f, parseFilterID(item))
	}
	return nil
}

// parseFilterID reads a device's id and its vendor's as one number, with the same of a subsystem after an optional colon.
func parseFilterID(text string) filterID {
	const nvidia = 0x10DE
	primary, subsystem, narrowed := strings.Cut(text, ":")
	id, err := strconv.ParseUint(primary, 0, 32)
	if _, subsystemErr := strconv.ParseUint(subsystem, 0, 32); err != nil || id&0xFFFF != nvidia || narrowed && subsystemErr != nil {
		return filterID{}
	}
	return filterID{device: fmt.Sprintf("%04x", id>>16), subsystem: strings.ToLower(subsystem)}
}

// passes says whether these cards may pass a filter, and whether they surely do. No label gives their PCI id, let alone their subsystem.
func (c cards) passes(filter deviceFilter) (may, surely bool) {
	own := c.catalogued.DeviceIDs
	switch {
	case len(filter) == 0:
		return true, true
	case len(own) == 0:
		return slices.ContainsFunc(filter, func(id filterID) bool { return id.device != "" && !c.isCatalogued(id.device) }), false
	}
	return slices.ContainsFunc(filter, func(id filterID) bool { return slices.Contains(own, id.device) }),
		!slices.ContainsFunc(own, func(device string) bool { return !slices.Contains(filter, filterID{device: device}) })
}

// applicable returns the entries of a MIG config that apply to these cards. If they may pass just one filter, it takes it that they do,
// and says that it has guessed.
func (c cards) applicable(entries []entry) (own []entry, guessed bool, err error) {
	var guess deviceFilter
	for _, e := range entries {
		may, surely := c.passes(e.Filter)
		if may && !surely {
			if guess != nil && !slices.Equal(guess, e.Filter) {
				return nil, false, fmt.Errorf("has several device filters, and Kaiwo does not know the PCI id of the %s well enough "+
					"to pick one; use a config without device-filter, or give the id in the setting models.nvidia", c.Product)
			}
			guess = e.Filter
		}
		if may {
			own = append(own, e)
		}
	}
	return own, guess != nil, nil
}
