package render

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"

	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// readRequest reads the parent's GPU request from gpuResources, or else from the older fields such as gpus.
func (d *Draft) readRequest(catalogue vram.Catalogue) field.ErrorList {
	spec, path := d.Spec, field.NewPath("spec", "gpuResources")
	if spec.GPUResources == nil {
		return d.readOlderRequest(catalogue)
	}
	var errs field.ErrorList
	d.Request, errs = vram.NewRequestAmong(d.vendorsWithImages(), *spec.GPUResources, catalogue, path)
	for _, set := range child.Workers(d.Child) {
		if _, err := expand.Container(&set.Template.Spec, d.Request.Container); err != nil {
			errs = append(errs, field.Invalid(path.Child("container"), d.Request.Container, err.Error()))
		}
	}
	for _, older := range []struct {
		name, newer string
		given       bool
	}{
		{"gpus", "count", spec.GPUs > 0}, {"gpusPerReplica", "count", spec.GPUsPerReplica > 0},
		{"gpuVendor", "vendor", spec.GPUVendor != ""}, {"gpuModels", "models", len(spec.GPUModels) > 0},
	} {
		if older.given {
			errs = append(errs, field.Forbidden(field.NewPath("spec", older.name),
				"cannot stand beside gpuResources; use gpuResources."+older.newer))
		}
	}
	return errs
}

// readOlderRequest reads gpus and gpusPerReplica. Where the replicas are free to choose, it leaves the total to spreadTotal.
func (d *Draft) readOlderRequest(catalogue vram.Catalogue) field.ErrorList {
	spec, replicas := d.Spec, child.Replicas(d.Child)
	count := cmp.Or(spec.GPUsPerReplica, spec.GPUs)
	if spec.GPUs > 0 && len(child.Workers(d.Child)) > 1 {
		return field.ErrorList{field.Forbidden(field.NewPath("spec", "gpus"),
			"cannot be spread over several worker groups; use gpuResources.count")}
	}
	// A batch Job's pods are as many as its parallelism says, whatever the total.
	fixedPods := d.Type == parent.Job && !d.OnRay
	switch free := (spec.Replicas == nil && replicas == 1 || replicas == 0) && !fixedPods; {
	case spec.GPUs > 0 && free:
		d.total = spec.GPUs
	case d.SpreadsTotal() && replicas > 0:
		count = spreadOver(spec.GPUs, replicas)
	case spec.GPUs > 0 && spec.GPUsPerReplica > 0 && spreadOver(spec.GPUs, count) != replicas:
		return field.ErrorList{field.Invalid(field.NewPath("spec", "gpus"), spec.GPUs,
			fmt.Sprintf("is a total, and disagrees with %d replicas of gpusPerReplica: %d; leave it out", replicas, count))}
	}
	return d.readOlderFields(kaiwo.GPUResources{Count: &count}, catalogue)
}

// readOlderFields completes a request with gpuVendor and gpuModels, and names those in errors.
func (d *Draft) readOlderFields(resources kaiwo.GPUResources, catalogue vram.Catalogue) field.ErrorList {
	resources.Vendor, resources.Models = cmp.Or(resources.Vendor, d.Spec.GPUVendor), d.Spec.GPUModels
	var errs field.ErrorList
	d.Request, errs = vram.NewRequestAmong(d.vendorsWithImages(), resources, catalogue, field.NewPath("spec"))
	older := strings.NewReplacer("spec.count", "spec.gpus", "spec.vendor", "spec.gpuVendor", "spec.models", "spec.gpuModels")
	for _, err := range errs {
		err.Field = older.Replace(err.Field)
	}
	return errs
}

// adoptOwnDevices reads a plain `amd.com/gpu: 2` in one container as count: 2.
// Anything more intricate is left as its author wrote it.
func (d *Draft) adoptOwnDevices(catalogue vram.Catalogue) field.ErrorList {
	workers := child.Workers(d.Child)
	name, count, plain := d.plainDevices(workers)
	vendor, _ := inspect.VendorOf(name)
	if d.Spec.GPUResources != nil || d.Request.WantsGPUs() {
		d.ownVendor = vendor
		for _, set := range workers {
			expand.RemoveDevices(&set.Template.Spec)
		}
		return nil
	}
	switch stated := strings.ToLower(strings.TrimSpace(d.Spec.GPUVendor)); {
	case name != "" && stated != "" && stated != string(vendor):
		return field.ErrorList{field.Invalid(field.NewPath("spec", "gpuVendor"), d.Spec.GPUVendor,
			"disagrees with the pod's own "+string(name)+"; remove one of them")}
	case name != "" && !plain && len(d.Spec.GPUModels) > 0:
		return field.ErrorList{field.Forbidden(field.NewPath("spec", "gpuModels"),
			"cannot apply to GPUs that the containers name themselves; use gpuResources")}
	case !plain:
		return nil
	case len(d.Spec.Images) > 0 && d.Spec.Images[vendor] == "":
		return field.ErrorList{noImageForOwnDevices(vendor)}
	}
	expand.RemoveDevices(&workers[0].Template.Spec)
	return d.readOlderFields(kaiwo.GPUResources{
		Count: &count, Vendor: string(vendor), Partitioned: d.ownKind == kaiwo.Partitioned, Shared: d.ownKind == kaiwo.Shared,
	}, catalogue)
}

// plainDevices returns a GPU resource that the workers name, if any. It is plain if it is
// a vendor's usual one, and only the workload container of the only set has it.
func (d *Draft) plainDevices(workers []child.PodSet) (name corev1.ResourceName, count int32, plain bool) {
	for _, set := range workers {
		pod := &set.Template.Spec
		all, _ := podspec.Requests(pod)
		if len(all) == 0 {
			continue
		}
		main := d.mainContainer(set)
		sidecars := slices.DeleteFunc(slices.Clone(pod.Containers), func(c corev1.Container) bool { return c.Name == main.Name })
		own, _ := podspec.Requests(&corev1.PodSpec{Containers: []corev1.Container{*main}})
		others, _ := podspec.Requests(&corev1.PodSpec{Containers: sidecars, InitContainers: pod.InitContainers})
		name = slices.Min(slices.Collect(maps.Keys(all)))
		vendor, _ := inspect.VendorOf(name)
		plain = len(workers) == 1 && len(all) == 1 && len(own) == 1 && len(others) == 0 && name == inspect.ResourceOf(vendor)
		return name, int32(min(vram.AmountOf(name, own[name]), math.MaxInt32)), plain
	}
	return "", 0, false
}

// spreadTotal solves a total number of GPUs. It tries the cluster's node sizes from the largest down, to take the fewest replicas.
func (d *Draft) spreadTotal(snapshot *inventory.Snapshot, lane Lane) inventory.Solution {
	sizes := []int32{d.Spec.GPUsPerReplica}
	if d.SpreadsTotal() {
		sizes = nodeSizes(snapshot, d.total)
	}
	var best inventory.Solution
	for _, size := range sizes {
		sets := d.podSets(snapshot, lane)
		workers := &sets[0].Demand
		workers.Replicas = spreadOver(d.total, size)
		workers.Request.Count = cmp.Or(d.Spec.GPUsPerReplica, spreadOver(d.total, workers.Replicas))
		solution := snapshot.SolveAll(sets)
		if solution.Refusal == nil {
			return solution
		}
		// That a pool's nodes are smaller than another's is not the thing to report.
		if best.Refusal == nil || best.Refusal.Reason == vram.TooFewDevices {
			best = solution
		}
	}
	return best
}

// nodeSizes lists the numbers of whole GPUs that nodes have, the largest first.
func nodeSizes(snapshot *inventory.Snapshot, fallback int32) []int32 {
	var sizes []int32
	for _, pool := range snapshot.Stock() {
		if pool.Device.Kind == kaiwo.Whole && pool.PerNode > 0 {
			sizes = append(sizes, int32(pool.PerNode))
		}
	}
	if len(sizes) == 0 {
		return []int32{fallback}
	}
	slices.SortFunc(sizes, func(a, b int32) int { return cmp.Compare(b, a) })
	return slices.Compact(sizes)
}

// spreadOver divides a total into parts, rounding up. Both must be above zero.
func spreadOver(total, parts int32) int32 {
	return (total-1)/parts + 1
}
