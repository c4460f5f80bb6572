package dcm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

var (
	computeModes = []string{"SPX", "DPX", "QPX", "CPX"}
	memoryModes  = []string{"NPS1", "NPS2", "NPS4", "NPS8"}
)

// layoutOf turns a profile into a layout, with one group for each mode. It checks the profile as DCM would, and also against the model,
// because DCM notices an unsupported mode only after it may have changed the memory mode.
func layoutOf(p profile, model settings.AMDModel, gpus int64) (layout []infra.GPUGroup, skipped int64, err error) {
	if len(p.Entries) == 0 {
		return nil, 0, errors.New(`has no "profiles" list of computePartition, memoryPartition and numGPUsAssigned`)
	}
	counts, err := countsOf(p, gpus)
	if err != nil {
		return nil, 0, err
	}
	for i, e := range p.Entries {
		perGPU := model.Partitions[settings.ComputeMode(e.Compute)]
		if e.Compute == string(settings.SPX) {
			perGPU = 1
		}
		switch {
		case !slices.Contains(computeModes, e.Compute) || !slices.Contains(memoryModes, e.Memory):
			return nil, 0, fmt.Errorf("has the modes %q and %q; DCM takes %s and %s", e.Compute, e.Memory, computeModes, memoryModes)
		case e.Memory != p.Entries[0].Memory:
			return nil, 0, fmt.Errorf("has both %s and %s; a node has one memory mode", p.Entries[0].Memory, e.Memory)
		case perGPU == 1 && e.Memory != "NPS1":
			return nil, 0, fmt.Errorf("pairs SPX with %s; SPX works only with NPS1", e.Memory)
		case perGPU == 0:
			return nil, 0, fmt.Errorf("asks for %s, which an %s does not have; if it does, add that to the setting models.amd",
				e.Compute, model.Name)
		}
		mode := e.Compute + "/" + e.Memory
		if same := slices.IndexFunc(layout, func(group infra.GPUGroup) bool { return group.Mode == mode }); same >= 0 {
			layout[same].GPUs += counts[i]
		} else {
			layout = append(layout, infra.GPUGroup{Mode: mode, GPUs: counts[i], DevicesPerGPU: perGPU})
		}
	}
	return layout, int64(len(p.SkippedGPUs.IDs)), nil
}

// countsOf returns the number of GPUs of each entry. Together with the skipped GPUs they must add up to the node's.
func countsOf(p profile, gpus int64) ([]int64, error) {
	ids := slices.Sorted(slices.Values(p.SkippedGPUs.IDs))
	if len(ids) > 0 && (int64(ids[len(ids)-1]) >= gpus || len(slices.Compact(slices.Clone(ids))) < len(ids)) {
		return nil, fmt.Errorf("skips the GPUs %v; the node has 0 to %d, and each may stand once", ids, gpus-1)
	}
	counts, left := make([]int64, len(p.Entries)), gpus-int64(len(ids))
	for i, e := range p.Entries {
		counts[i] = int64(e.GPUs)
		left -= counts[i]
	}
	if open := slices.Index(counts, 0); open >= 0 && left > 0 {
		counts[open], left = left, 0
	}
	switch {
	case left != 0:
		return nil, fmt.Errorf("is for %d GPUs, and the node has %d; correct numGPUsAssigned", gpus-left, gpus)
	case slices.Contains(counts, 0):
		return nil, errors.New("has an entry for which no GPU is left; give each a numGPUsAssigned")
	}
	return counts, nil
}

// checkModes returns an error if the model does not pair a group's compute mode with its memory mode. documented has the pairs that
// it takes, or is nil if AMD has not listed them.
func checkModes(layout []infra.GPUGroup, model settings.AMDModel, documented []string) error {
	for _, group := range layout {
		// Each memory partition needs a device of its own. The last character of a mode is their number.
		switch memories := int64(group.Mode[len(group.Mode)-1] - '0'); {
		case documented != nil && !slices.Contains(documented, group.Mode):
			return fmt.Errorf("asks for %s, and an %s takes only %s; if its firmware takes more, describe it in the setting models.amd",
				group.Mode, model.Name, strings.Join(documented, ", "))
		case memories > group.DevicesPerGPU:
			return fmt.Errorf("asks for %s, which would split an %s into %d memories for %d devices; choose a lower NPS",
				group.Mode, model.Name, memories, group.DevicesPerGPU)
		}
	}
	return nil
}

// warningsAbout lists what AMD's documents do not promise about a layout. These stop nothing, since the firmware may accept it anyway.
func warningsAbout(p profile, layout []infra.GPUGroup, model settings.AMDModel, documented []string) []string {
	var found []string
	for _, group := range layout {
		if documented == nil && !strings.HasSuffix(group.Mode, "/NPS1") {
			found = append(found,
				fmt.Sprintf("Kaiwo does not know whether an %s takes %s; its firmware may refuse it.", model.Name, group.Mode))
		}
	}
	if len(layout) > 1 {
		found = append(found, "AMD does not support several modes in one node.")
	}
	if slices.ContainsFunc(p.Entries, func(e entry) bool { return e.GPUs == 0 }) {
		found = append(found, "The profile leaves out numGPUsAssigned, which DCM before 1.5 refuses.")
	}
	return found
}

func describeLayout(layout []infra.GPUGroup) string {
	parts := make([]string, len(layout))
	for i, group := range layout {
		parts[i] = fmt.Sprintf("%d GPUs in %s", group.GPUs, group.Mode)
	}
	return strings.Join(parts, " and ")
}

// labelSpelling returns a group's mode as labels and resource names spell it, such as cpx_nps4.
func labelSpelling(group infra.GPUGroup) string {
	return strings.ToLower(strings.ReplaceAll(group.Mode, "/", "_"))
}
