package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	strictjson "sigs.k8s.io/json"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

var (
	modelName = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)
	deviceID  = regexp.MustCompile(`^[0-9a-f]{4}$`)
	imageName = regexp.MustCompile(`^\S+$`)

	productName = regexp.MustCompile(`^[A-Za-z0-9][-A-Za-z0-9_. ]*$`)
	migProfile  = regexp.MustCompile(`^[1-7]g\.[1-9][0-9]{0,3}gb([-+][a-z]+(\.[a-z]+)*)?$`)
)

const (
	maxVRAMGiB = 100_000

	// An error names at most maxProblems, each in one line of at most maxProblemBytes.
	maxProblems     = 20
	maxProblemBytes = 1024
)

// problems collects what is wrong with the settings, so that all of it is reported at once.
type problems []error

// require records a problem unless ok. The message names the field, its value and the fix.
func (p *problems) require(ok bool, field string, value any, fix string) {
	if !ok {
		*p = append(*p, fmt.Errorf("%s is %s: %s", field, limits.Text(fmt.Sprintf("%#v", value), maxProblemBytes/2), fix))
	}
}

// summarize joins problems into an error that is short and safe to print.
func summarize(all []error) error {
	var lines []string
	for _, problem := range all[:min(len(all), maxProblems)] {
		lines = append(lines, limits.Text(problem.Error(), maxProblemBytes))
	}
	if len(all) > maxProblems {
		lines = append(lines, fmt.Sprintf("and %d more", len(all)-maxProblems))
	}
	return errors.New(strings.Join(lines, "\n"))
}

// validate returns an error for each field whose value is not allowed.
func (s Settings) validate(vendors []kaiwo.Vendor) []error {
	var p problems
	p.requireBounds(reflect.ValueOf(s), "", "")
	if len(p) > 0 {
		return p
	}
	// The queue's name is also a label value on every workload, hence the length.
	const nameFix = "use up to 63 lower-case letters, digits, '-' and '.', such as kaiwo"
	p.require(isName(s.DefaultQueue), "defaultQueue", s.DefaultQueue, nameFix)
	p.require(s.DefaultCohort == "" || isName(s.DefaultCohort), "defaultCohort", s.DefaultCohort, nameFix)
	vendorList := strings.ReplaceAll(strings.Trim(fmt.Sprint(vendors), "[]"), " ", ", ")
	p.require(slices.Contains(vendors, s.DefaultGPUVendor), "defaultGpuVendor", s.DefaultGPUVendor, "use one of "+vendorList)
	p.require(s.VRAMPolicy == RoomFirst || s.VRAMPolicy == LeastWaste, "vramPolicy", s.VRAMPolicy, "use RoomFirst or LeastWaste")
	p.require(slices.Contains([]Access{"", Auto, Open, Closed}, s.Access), "access", s.Access, "use Auto, Open or Closed")

	const imageFix = "name an image, such as " + defaultImage
	p.require(imageName.MatchString(s.DefaultImage), "defaultImage", s.DefaultImage, imageFix)
	p.require(imageName.MatchString(s.DefaultRayImage), "defaultRayImage", s.DefaultRayImage, imageFix)
	p.require(s.DownloadImage == "" || imageName.MatchString(s.DownloadImage), "downloadImage", s.DownloadImage, imageFix)

	const keyFix = "use the key of a node label that Kaiwo does not write, such as topology.kubernetes.io/zone"
	p.require(isSourceLabel(s.Topology.BlockLabel), "topology.blockLabel", s.Topology.BlockLabel, keyFix)
	p.require(isSourceLabel(s.Topology.RackLabel), "topology.rackLabel", s.Topology.RackLabel, keyFix)
	for i, key := range s.FlavorLabels {
		p.require(key != "" && key != "kubernetes.io/hostname" && isSourceLabel(key), fmt.Sprintf("flavorLabels[%d]", i), key,
			"use the key of a label that many nodes share and Kaiwo does not write, such as karpenter.sh/capacity-type")
	}
	s.Kueue.validate(&p)

	for i, text := range s.ExcludeNodes {
		selector, err := labels.Parse(text)
		p.require(err == nil && !selector.Empty(), fmt.Sprintf("excludeNodes[%d]", i), text,
			"use a label selector, such as node-role.kubernetes.io/control-plane or team=storage")
		if err == nil {
			requirements, _ := selector.Requirements()
			p.require(!slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return isWrittenByKaiwo(r.Key()) }),
				fmt.Sprintf("excludeNodes[%d]", i), text,
				"select by labels that Kaiwo does not write, since a node that is left out loses those")
		}
	}
	p.requireNamespaces("dcm.namespaces", s.DCM.Namespaces, "AMD", "kube-amd-gpu")
	p.requireNamespaces("nvidia.namespaces", s.NVIDIA.Namespaces, "NVIDIA", "gpu-operator")
	for i, model := range s.Models.AMD {
		model.validate(&p, fmt.Sprintf("models.amd[%d].", i))
	}
	for i, model := range s.Models.Intel {
		path := fmt.Sprintf("models.intel[%d].", i)
		p.requireNameAndIDs(path, model.Name, model.DeviceIDs, "gpu.intel.com/device-id")
		p.require(model.VRAMGiB >= 0 && model.VRAMGiB < maxVRAMGiB, path+"vramGiB", model.VRAMGiB,
			"give the memory of one GPU in GiB, or 0 for an integrated one")
		p.require(model.Driver == "i915" || model.Driver == "xe", path+"driver", model.Driver, "use i915 or xe")
	}
	for i, model := range s.Models.NVIDIA {
		model.validate(&p, fmt.Sprintf("models.nvidia[%d].", i))
	}
	return p
}

func (k Kueue) validate(p *problems) {
	for i, prefix := range k.ExcludeResourcePrefixes {
		p.require(prefix != "", fmt.Sprintf("kueue.excludeResourcePrefixes[%d]", i), prefix,
			"copy a prefix from Kueue's resources.excludeResourcePrefixes, such as rdma/")
	}
	for i, name := range k.TransformedResources {
		p.require(strings.Contains(name, "/") && len(validation.IsQualifiedName(name)) == 0,
			fmt.Sprintf("kueue.transformedResources[%d]", i), name,
			"copy the name of an output from Kueue's resources.transformations, such as example.com/credits")
	}
}

func (p *problems) requireNamespaces(path string, names []string, brand, example string) {
	p.require(len(names) > 0, path, "", "list the namespaces of "+brand+"'s DaemonSets, or leave the field out")
	for i, name := range names {
		p.require(len(validation.IsDNS1123Label(name)) == 0, fmt.Sprintf("%s[%d]", path, i), name,
			"use the name of one namespace, such as "+example)
	}
}

// requireNameAndIDs checks the name and the PCI device ids of a GPU model.
func (p *problems) requireNameAndIDs(path, name string, ids []string, idLabel string) {
	p.requireName(path, name)
	p.require(len(ids) > 0, path+"deviceIds", "", "list the values of the node label "+idLabel)
	p.requireIDs(path, ids)
}

func (p *problems) requireName(path, name string) {
	p.require(modelName.MatchString(name) && len(name) <= validation.LabelValueMaxLength, path+"name", name,
		"use up to 63 lower-case letters and digits, joined by '-', such as mi300x")
}

func (p *problems) requireIDs(path string, ids []string) {
	for i, id := range ids {
		p.require(deviceID.MatchString(id), fmt.Sprintf("%sdeviceIds[%d]", path, i), id,
			`use four lower-case hex digits without 0x, such as "74a1"`)
	}
}

func (m AMDModel) validate(p *problems, path string) {
	p.requireNameAndIDs(path, m.Name, m.DeviceIDs, "amd.com/gpu.device-id")
	p.require(m.VRAMGiB > 0 && m.VRAMGiB < maxVRAMGiB, path+"vramGiB", m.VRAMGiB, "give the memory of one GPU in GiB, such as 192")
	p.require(m.ComputeUnits > 0 || m.ComputeUnits == 0 && len(m.Partitions) == 0, path+"computeUnits", m.ComputeUnits,
		"give the compute units of a whole GPU, such as 304, so that a partition can be told from it")
	p.require(m.GPUsPerCard >= 0, path+"gpusPerCard", m.GPUsPerCard, "give the GPUs on one card, or leave it out")
	for _, mode := range slices.Sorted(maps.Keys(m.Partitions)) {
		p.require(slices.Contains([]ComputeMode{DPX, TPX, QPX, CPX}, mode), path+"partitions", mode, "use the keys DPX, TPX, QPX and CPX")
		count := m.Partitions[mode]
		p.require(count >= 2 && count <= 64, path+"partitions."+string(mode), count, "give the partitions per GPU, from 2 to 64")
	}
}

func (m NVIDIAModel) validate(p *problems, path string) {
	p.requireName(path, m.Name)
	p.requireIDs(path, m.DeviceIDs)
	p.require(m.VRAMGiB > 0 && m.VRAMGiB < maxVRAMGiB, path+"vramGiB", m.VRAMGiB, "give the memory of one GPU in GiB, such as 141")
	for i, product := range m.Products {
		p.require(productName.MatchString(product), fmt.Sprintf("%sproducts[%d]", path, i), product,
			"copy the node label nvidia.com/gpu.product, such as NVIDIA-H200-NVL")
	}
	for i, slice := range m.MIG {
		at := fmt.Sprintf("%smig[%d].", path, i)
		p.require(migProfile.MatchString(slice.Profile), at+"profile", slice.Profile, "use a name such as 1g.18gb or 1g.18gb+me")
		p.require(slice.PerGPU > 0, at+"perGpu", slice.PerGPU, "give how many such slices one GPU holds, such as 7")
		p.require(slice.VRAMGiB >= 0, at+"vramGiB", slice.VRAMGiB, "give the memory of one slice in GiB, or leave it out")
	}
}

// isName reports whether the text can be both an object's name and a label value.
func isName(name string) bool {
	return len(validation.IsDNS1123Subdomain(name)) == 0 && len(name) <= validation.LabelValueMaxLength
}

// isSourceLabel reports whether a topology level may be copied from the label with this key. An empty key means no label.
func isSourceLabel(key string) bool {
	return key == "" || len(validation.IsQualifiedName(key)) == 0 && !isWrittenByKaiwo(key)
}

// isWrittenByKaiwo reports whether Kaiwo itself sets the node label with this key.
func isWrittenByKaiwo(key string) bool {
	return strings.HasPrefix(key, keys.Prefix+"node.") || key == keys.TopologyBlock || key == keys.TopologyRack
}

// explainType rewords the decoder's error, which speaks of Go types.
func explainType(err error) error {
	var mismatch *json.UnmarshalTypeError
	if !errors.As(err, &mismatch) {
		return fmt.Errorf("reading the settings: %w", err)
	}
	var wanted string
	switch mismatch.Type.Kind() {
	case reflect.String:
		wanted = "text, in quotes if it looks like a number"
	case reflect.Bool:
		wanted = "true or false"
	case reflect.Int64:
		wanted = "a whole number"
	case reflect.Slice:
		wanted = "a list"
	default:
		wanted = "a map of fields"
	}
	if mismatch.Field == "" {
		return errors.New("the settings must be a map of fields, such as defaultQueue: kaiwo")
	}
	return fmt.Errorf("%s must be %s", limits.Text(mismatch.Field, maxProblemBytes), wanted)
}

// explainUnknown adds, to the error for an unknown field, the names of the fields that are allowed in its place.
func explainUnknown(err error) error {
	var unknown strictjson.FieldError
	if !errors.As(err, &unknown) {
		return err
	}
	parent := reflect.TypeFor[Settings]()
	path := unknown.FieldPath()
	switch {
	case strings.HasPrefix(path, "topology."):
		parent = reflect.TypeFor[Topology]()
	case strings.HasPrefix(path, "kueue."):
		parent = reflect.TypeFor[Kueue]()
	case strings.HasPrefix(path, "dcm."):
		parent = reflect.TypeFor[DCM]()
	case strings.HasPrefix(path, "nvidia."):
		parent = reflect.TypeFor[NVIDIA]()
	case strings.HasPrefix(path, "models.amd["):
		parent = reflect.TypeFor[AMDModel]()
	case strings.HasPrefix(path, "models.intel["):
		parent = reflect.TypeFor[IntelModel]()
	case strings.HasPrefix(path, "models.nvidia[") && strings.Contains(path, ".mig["):
		parent = reflect.TypeFor[MIGProfile]()
	case strings.HasPrefix(path, "models.nvidia["):
		parent = reflect.TypeFor[NVIDIAModel]()
	case strings.HasPrefix(path, "models."):
		parent = reflect.TypeFor[Models]()
	}
	var known []string
	for field := range parent.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		known = append(known, name)
	}
	return fmt.Errorf("%w: use one of %s", err, strings.Join(known, ", "))
}
