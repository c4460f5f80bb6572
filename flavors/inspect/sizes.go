package inspect

import "slices"

// ModelGiB returns the memory of a whole GPU of a model. It is zero if the model is unknown, or is commonly had in several sizes.
func (in *Inspector) ModelGiB(model string) int64 {
	var sizes []int64
	for _, card := range nvidiaEntriesWith(in.added) {
		if card.model == model && !card.rare {
			sizes = append(sizes, gibOf(card.mib))
		}
	}
	for _, card := range amdCards(in.added) {
		if card.Name == model {
			sizes = append(sizes, card.VRAMGiB)
		}
	}
	for _, chip := range slices.Concat(in.added.Intel, intelCatalogue) {
		if chip.Name == model {
			sizes = append(sizes, chip.VRAMGiB)
		}
	}
	if sizes = slices.Compact(sizes); len(sizes) != 1 {
		return 0
	}
	return sizes[0]
}
