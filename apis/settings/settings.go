// Package settings defines, parses and checks the operator's optional configuration file.
package settings

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

// VRAMPolicy says how to rank the pools (types of device in a flavor) that could run a request.
type VRAMPolicy string

const (
	// RoomFirst prefers pools with room now, and then the least waste.
	RoomFirst VRAMPolicy = "RoomFirst"
	// LeastWaste waits for the pool that wastes least, even if another has room.
	LeastWaste VRAMPolicy = "LeastWaste"
)

// Access says who may use the queues that Kaiwo makes.
type Access string

const (
	// Auto is Closed if someone else's queue has GPU quota when Kaiwo first starts, and otherwise Open.
	Auto Access = "Auto"
	// Open lets every namespace in, and makes a LocalQueue for any ClusterQueue that admits the namespace.
	Open Access = "Open"
	// Closed lets in the namespaces with the label keys.DefaultQueue, and makes LocalQueues only for the queues that Kaiwo made.
	Closed Access = "Closed"
)

// Settings configures the operator. Start from Default or Parse: the zero value is not valid.
type Settings struct {
	// DefaultQueue names the ClusterQueue that Kaiwo makes, and that workloads use unless they name another.
	DefaultQueue string `json:"defaultQueue"`
	// DefaultCohort is the cohort that the default queue is created in; empty for none.
	DefaultCohort string `json:"defaultCohort"`
	// Access says who may use that queue.
	Access Access `json:"access,omitempty"`
	// DefaultGPUVendor serves requests that name neither a vendor nor a model.
	DefaultGPUVendor kaiwo.Vendor `json:"defaultGpuVendor"`
	// VRAMPolicy ranks the pools that could run a request.
	VRAMPolicy VRAMPolicy `json:"vramPolicy"`
	// DefaultImage is for containers without an image.
	DefaultImage string `json:"defaultImage"`
	// DefaultRayImage is for Ray containers without an image.
	DefaultRayImage string `json:"defaultRayImage"`
	// DownloadImage has kaiwo-fetch, for the Jobs that download data. The default is the operator's own.
	DownloadImage string `json:"downloadImage,omitempty"`
	// Topology names the node labels whose values Kaiwo copies into its own block and rack labels.
	Topology Topology `json:"topology,omitzero"`
	// CPUSpillOver lets work without GPUs use GPU flavors.
	CPUSpillOver bool `json:"cpuSpillOver"`
	// TaintGPUNodes keeps every pod that does not tolerate keys.TaintGPU off GPU nodes.
	TaintGPUNodes bool `json:"taintGpuNodes"`
	// ReleaseEarlyWorkloads lets Kaiwo clear the condition Requeued=False from a Kueue Workload that was created before
	// its DRA ResourceClaimTemplate. Kueue may otherwise never try that Workload again.
	ReleaseEarlyWorkloads bool `json:"releaseEarlyWorkloads"`
	// DisablePartitioning turns off the controllers of plans and policies, and their watches.
	DisablePartitioning bool `json:"disablePartitioning,omitempty"`
	// ExcludeNodes are label selectors as kubectl takes them. A node that matches any is left out.
	ExcludeNodes []string `json:"excludeNodes,omitempty"`
	// FlavorLabels are node labels whose values part flavors, such as the one that tells spot nodes from others.
	FlavorLabels []string `json:"flavorLabels,omitempty"`
	// Kueue repeats what Kaiwo must know of Kueue's own configuration.
	Kueue Kueue `json:"kueue,omitzero"`
	// Models adds to the model catalogue.
	Models Models `json:"models,omitzero"`
	// DCM says where AMD's Device Config Manager lives.
	DCM DCM `json:"dcm,omitzero"`
	// NVIDIA says where NVIDIA's MIG manager and device plugin live.
	NVIDIA NVIDIA `json:"nvidia,omitzero"`
}

// Kueue repeats the section resources of Kueue's configuration, which Kaiwo cannot read.
type Kueue struct {
	// ExcludeResourcePrefixes start the names of the resources for which Kueue charges no quota.
	ExcludeResourcePrefixes []string `json:"excludeResourcePrefixes,omitempty"`
	// TransformedResources are the outputs of its transformations. The queues that Kaiwo writes cover them without a limit.
	TransformedResources []string `json:"transformedResources,omitempty"`
}

// Excludes says whether Kueue charges no quota for a resource.
func (k Kueue) Excludes(resource string) bool {
	return slices.ContainsFunc(k.ExcludeResourcePrefixes, func(prefix string) bool { return strings.HasPrefix(resource, prefix) })
}

// NVIDIA says where NVIDIA's MIG manager and device plugin live.
type NVIDIA struct {
	// Namespaces hold their DaemonSets and ConfigMaps, and GPU Feature Discovery. No others are trusted.
	Namespaces []string `json:"namespaces,omitempty"`
}

// DCM says where AMD's Device Config Manager lives.
type DCM struct {
	// Namespaces hold its DaemonSet, the device plugin's and the node labeller's. No others are trusted.
	Namespaces []string `json:"namespaces,omitempty"`
}

// Topology names the node labels that say in which block and rack a node is.
type Topology struct {
	BlockLabel string `json:"blockLabel,omitempty"`
	RackLabel  string `json:"rackLabel,omitempty"`
}

// Models holds catalogue entries by vendor. They win over the built-in ones.
type Models struct {
	AMD    []AMDModel    `json:"amd,omitempty"`
	Intel  []IntelModel  `json:"intel,omitempty"`
	NVIDIA []NVIDIAModel `json:"nvidia,omitempty"`
}

// NVIDIAModel describes an NVIDIA GPU, for re-partitioning it and for nodes whose labels give no size.
type NVIDIAModel struct {
	// Name is the value of the model label, such as h200-nvl.
	Name string `json:"name"`
	// Products are its names as the label nvidia.com/gpu.product gives them. One that comes down to Name need not be listed.
	Products []string `json:"products,omitempty"`
	// DeviceIDs are its PCI device ids, which a MIG config's device-filter names.
	DeviceIDs []string `json:"deviceIds,omitempty"`
	// VRAMGiB is the memory of one GPU. A node's own label wins over it.
	VRAMGiB int64 `json:"vramGiB"`
	// MIG lists all its MIG profiles, as `nvidia-smi mig -lgip` does.
	MIG []MIGProfile `json:"mig,omitempty"`
}

// MIGProfile is one way to slice an NVIDIA GPU.
type MIGProfile struct {
	// Profile is its name, such as 1g.18gb or 1g.18gb+me.
	Profile string `json:"profile"`
	// PerGPU is how many such slices one GPU holds.
	PerGPU int64 `json:"perGpu"`
	// VRAMGiB is the memory of one slice, if that is less than its name says.
	VRAMGiB int64 `json:"vramGiB,omitempty"`
}

// IntelModel describes an Intel GPU. Kaiwo needs such an entry because no node label gives an Intel GPU's memory.
type IntelModel struct {
	// Name is the value of the model label, such as flex170.
	Name string `json:"name"`
	// DeviceIDs are PCI ids as the labels gpu.intel.com/device-id.* give them.
	DeviceIDs []string `json:"deviceIds"`
	// VRAMGiB is the memory of one GPU. Zero marks an integrated GPU, which is never offered.
	VRAMGiB int64 `json:"vramGiB"`
	// Driver is i915 or xe, the name under which the device plugin offers it.
	Driver string `json:"driver"`
}

// AMDModel describes an AMD GPU as it is before partitioning.
type AMDModel struct {
	// Name is the value of the model label, such as mi300x.
	Name string `json:"name"`
	// DeviceIDs are PCI ids as the label amd.com/gpu.device-id gives them.
	DeviceIDs []string `json:"deviceIds"`
	// VRAMGiB is the memory of one GPU. A node's own label wins over it.
	VRAMGiB int64 `json:"vramGiB"`
	// ComputeUnits of one GPU. A device with fewer is a partition.
	ComputeUnits int64 `json:"computeUnits,omitempty"`
	// GPUsPerCard is how many GPUs one card shows, if more than one.
	GPUsPerCard int64 `json:"gpusPerCard,omitempty"`
	// Partitions gives the devices per GPU in each compute mode but SPX.
	Partitions map[ComputeMode]int64 `json:"partitions,omitempty"`
}

// ComputeMode is a way to split an AMD GPU.
type ComputeMode string

// The compute modes. SPX leaves the GPU whole.
const (
	SPX ComputeMode = "SPX"
	DPX ComputeMode = "DPX"
	TPX ComputeMode = "TPX"
	QPX ComputeMode = "QPX"
	CPX ComputeMode = "CPX"
)

const defaultImage = "ghcr.io/silogen/rocm-ray:6.4"

// Default returns the settings that hold without a file.
func Default() Settings {
	return Settings{
		DefaultQueue:          "kaiwo",
		DefaultCohort:         "kaiwo",
		Access:                Auto,
		DefaultGPUVendor:      kaiwo.AMD,
		VRAMPolicy:            RoomFirst,
		DefaultImage:          defaultImage,
		DefaultRayImage:       defaultImage,
		CPUSpillOver:          true,
		ReleaseEarlyWorkloads: true,
		DCM:                   DCM{Namespaces: []string{"kube-amd-gpu", "openshift-amd-gpu", "kube-system"}},
		NVIDIA:                NVIDIA{Namespaces: []string{"gpu-operator", "nvidia-gpu-operator", "nvidia-device-plugin", "kube-system"}},
	}
}

// Parse reads a YAML file over the defaults. Its error names the fields that are unknown or wrong, up to 20 of them.
func Parse(file []byte, vendors []kaiwo.Vendor) (Settings, error) {
	if len(file) > maxFileBytes {
		return Settings{}, fmt.Errorf("the settings are over the limit of %d MiB", maxFileBytes>>20)
	}
	file = bytes.TrimPrefix(file, []byte("\uFEFF"))
	if err := limits.CheckYAML(file); err != nil {
		return Settings{}, fmt.Errorf("the settings cannot be read as YAML: %w", err)
	}
	asJSON, err := yaml.YAMLToJSONStrict(file)
	if err != nil {
		oneLine := strings.ReplaceAll(err.Error(), "\n ", "")
		return Settings{}, fmt.Errorf("the settings are not valid YAML: %s", limits.Text(oneLine, maxProblemBytes))
	}
	s := Default()
	unknown, err := strictjson.UnmarshalStrict(asJSON, &s)
	if err != nil {
		return Settings{}, explainType(err)
	}
	problems := s.validate(vendors)
	for _, field := range unknown {
		problems = append(problems, explainUnknown(field))
	}
	if len(problems) > 0 {
		return Settings{}, summarize(problems)
	}
	return s, nil
}

// Excluded returns a test of whether ExcludeNodes leaves out a node with the given labels.
func (s Settings) Excluded() func(labels.Set) bool {
	var selectors []labels.Selector
	for _, text := range s.ExcludeNodes {
		// Parse has refused the malformed ones.
		if selector, err := labels.Parse(text); err == nil {
			selectors = append(selectors, selector)
		}
	}
	return func(node labels.Set) bool {
		return slices.ContainsFunc(selectors, func(selector labels.Selector) bool { return selector.Matches(node) })
	}
}
