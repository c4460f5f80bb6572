package elastic

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

const (
	defaultStartTimeout = 20 * time.Minute
	// A node has this much for sure, so less means that a unit is wrong.
	leastMilliCPU, leastMemory = 500, 128 << 20
	// assumedStorage is the ephemeral storage of a node that states none. It is large, so that it holds no work back.
	assumedStorage = 16 << 40
)

// commonLabels are on so many nodes that a pool with no others would take them all.
var commonLabels = []string{
	corev1.LabelOSStable, corev1.LabelArchStable, corev1.LabelTopologyRegion, corev1.LabelTopologyZone, "karpenter.sh/capacity-type",
}

// Read checks an ElasticPool. It repeats the API server's checks, since the object may come from a file.
func Read(given *infra.ElasticPool, inspector *inspect.Inspector) (*Pool, field.ErrorList) {
	spec, path := given.Spec, field.NewPath("spec")
	pool := &Pool{
		Name: given.Name, NodeLabels: spec.NodeLabels, MaxNodes: int64(spec.MaxNodes), StartTimeout: spec.StartTimeout.Value(),
		Node: vram.Amounts{corev1.ResourceEphemeralStorage: assumedStorage},
	}
	if until := given.Status.PassedOverUntil; until != nil {
		pool.PassedOverUntil = until.UTC()
	}
	errs := slices.Concat(
		checkLabels(spec.NodeLabels, path.Child("nodeLabels")),
		pool.readResources(spec.Node, path.Child("node")),
		pool.readGPUs(spec.Node.GPU, inspector, path.Child("node", "gpu")),
		pool.readTaints(spec.Node.Taints, path.Child("node", "taints")),
	)
	if len(validation.IsValidLabelValue(pool.Flavor())) > 0 || len(validation.IsDNS1123Subdomain(given.Name)) > 0 {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), given.Name,
			"must be a lower-case name of at most 55 characters"))
	}
	if spec.MaxNodes < 1 || spec.MaxNodes > maxNodes {
		errs = append(errs, field.Invalid(path.Child("maxNodes"), spec.MaxNodes, fmt.Sprintf("must be from 1 to %d", maxNodes)))
	}
	if spec.StartTimeout == "" {
		pool.StartTimeout = defaultStartTimeout
	} else if pool.StartTimeout < time.Second {
		errs = append(errs, field.Invalid(path.Child("startTimeout"), spec.StartTimeout,
			"must be the time that a node may take, such as 20m"))
	}
	if len(errs) > 0 {
		return nil, limits.Errors(errs)
	}
	return pool, nil
}

func checkLabels(given map[string]string, path *field.Path) field.ErrorList {
	const example = "such as karpenter.sh/nodepool"
	errs, ownLabel := metavalidation.ValidateLabels(given, path), false
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if strings.HasPrefix(key, keys.Prefix+"node.") || strings.HasPrefix(key, keys.Prefix+"topology.") || key == corev1.LabelHostname {
			errs = append(errs, field.Forbidden(path.Key(key),
				"a node gets this label only after it has joined; use one of the autoscaler's, "+example))
		}
		ownLabel = ownLabel || !slices.Contains(commonLabels, key)
	}
	if !ownLabel {
		errs = append(errs, field.Required(path, "needs a label that only this pool's nodes have, "+example))
	}
	if len(given) > 8 {
		errs = append(errs, field.TooMany(path, len(given), 8))
	}
	return errs
}

func (p *Pool) readResources(node infra.ElasticNode, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	read := func(name corev1.ResourceName, given intstr.IntOrString, at *field.Path, least int64, example string) {
		quantity, err := limits.ParseQuantity(strings.TrimSpace(given.String()))
		if p.Node[name] = vram.AmountOf(name, quantity); err != nil || p.Node[name] < least || p.Node[name] > vram.Unlimited/maxNodes {
			errs = append(errs, field.Invalid(at, given.String(), "must be what pods can use on one node, such as "+example))
		}
	}
	read(corev1.ResourceCPU, node.CPU, path.Child("cpu"), leastMilliCPU, "94")
	read(corev1.ResourceMemory, node.Memory, path.Child("memory"), leastMemory, "1000Gi")
	for _, name := range slices.Sorted(maps.Keys(node.Resources)) {
		at := path.Child("resources").Key(string(name))
		_, isGPU := inspect.VendorOf(name)
		switch {
		case isGPU || name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourcePods:
			errs = append(errs, field.Forbidden(at, "is not one of the other resources; use the fields cpu, memory and gpu"))
		case len(validation.IsQualifiedName(string(name))) > 0:
			errs = append(errs, field.Invalid(at, name, "must be the name of a resource, such as vpc.amazonaws.com/efa"))
		default:
			read(name, node.Resources[name], at, 1, "4 or 500Gi")
		}
	}
	return errs
}

// readGPUs takes the model and the size as a request would.
func (p *Pool) readGPUs(given *infra.ElasticGPU, inspector *inspect.Inspector, path *field.Path) field.ErrorList {
	if given == nil {
		return nil
	}
	catalogue := inspector.Catalogue()
	model, namedBytes := catalogue.Model(given.Model)
	if len(validation.IsDNS1123Label(model)) > 0 {
		return field.ErrorList{field.Invalid(path.Child("model"), given.Model, "must name a GPU model, such as h100")}
	}
	vendor := cmp.Or(kaiwo.Vendor(strings.ToLower(strings.TrimSpace(given.Vendor))), catalogue.Models[model])
	switch maker := catalogue.Models[model]; {
	case vendor == "":
		return field.ErrorList{
			field.Invalid(path.Child("model"), given.Model, "is not in the catalogue; correct it, or state vendor and vram"),
		}
	case catalogue.Resources[vendor] == "":
		return field.ErrorList{field.NotSupported(path.Child("vendor"), given.Vendor, slices.Sorted(maps.Keys(catalogue.Resources)))}
	case maker != "" && maker != vendor:
		return field.ErrorList{
			field.Invalid(path.Child("vendor"), given.Vendor, fmt.Sprintf("must be %s, which makes the %s", maker, model)),
		}
	case given.Count < 1 || given.Count > maxGPUs:
		return field.ErrorList{field.Invalid(path.Child("count"), given.Count, fmt.Sprintf("must be from 1 to %d", maxGPUs))}
	}
	p.Device = vram.Device{Vendor: vendor, Model: model, Kind: kaiwo.Whole, Resource: catalogue.Resources[vendor], PerGPU: 1}
	p.Node[p.Device.Resource] = int64(given.Count)
	if given.VRAM != nil {
		request, errs := vram.NewRequest(kaiwo.GPUResources{TotalVRAM: given.VRAM}, catalogue, path)
		if len(errs) > 0 {
			return field.ErrorList{field.Invalid(path.Child("vram"), given.VRAM.String(), errs[0].Detail)}
		}
		p.Device.GiB = nominalGiB(request.TotalBytes)
		if known := inspector.ModelGiB(model); known > 0 && p.Device.GiB >= 2*known {
			return field.ErrorList{
				field.Invalid(path.Child("vram"), given.VRAM.String(), fmt.Sprintf("must be that of one GPU, about %dGi", known)),
			}
		}
		return nil
	}
	if p.Device.GiB = cmp.Or(nominalGiB(namedBytes), inspector.ModelGiB(model)); p.Device.GiB == 0 {
		return field.ErrorList{field.Required(path.Child("vram"), "Kaiwo knows no one size of the "+model+"; state it, such as 80Gi")}
	}
	return nil
}

// nominalGiB rounds a device's memory up to a whole GiB. Vendors call an 80Gi GPU 80GB, so a whole number of GB counts as so many GiB.
func nominalGiB(bytes int64) int64 {
	if bytes%1e9 == 0 {
		return bytes / 1e9
	}
	return (bytes-1)>>30 + 1
}

func (p *Pool) readTaints(given []infra.ElasticTaint, path *field.Path) field.ErrorList {
	const most = 7
	if len(given) > most {
		return field.ErrorList{field.TooMany(path, len(given), most)}
	}
	var errs field.ErrorList
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	for i, declared := range given {
		taint := corev1.Taint{Key: declared.Key, Value: declared.Value, Effect: declared.Effect}
		errs = append(errs, metavalidation.ValidateLabels(map[string]string{taint.Key: taint.Value}, path.Index(i))...)
		if !slices.Contains(effects, taint.Effect) {
			errs = append(errs, field.NotSupported(path.Index(i).Child("effect"), taint.Effect, effects))
		}
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !hasTaint(p.Taints, taint) {
			p.Taints = append(p.Taints, taint)
		}
	}
	return errs
}

func hasTaint(taints []corev1.Taint, wanted corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&wanted) })
}
