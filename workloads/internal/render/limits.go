package render

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
)

const (
	// maxCopiedBytes is the most that the API server takes in one request, so a child with more could never be created.
	maxCopiedBytes = 3 << 20
	// entryOverhead is the least that an entry of a list or a map takes beside its text.
	entryOverhead = 8

	// systemPriority starts the names of Kubernetes' own PriorityClasses, which outrank all that an admin can make.
	systemPriority = "system-"
	// rayPriorityLabel names the PriorityClass that KubeRay passes to a batch scheduler.
	rayPriorityLabel = "ray.io/priority-class-name"
)

// checkCopies refuses a parent whose fields would make too large a child once they are copied to each pod and container.
// It must come before the copying, whose cost is the product of the two.
func (d *Draft) checkCopies() field.ErrorList {
	spec := d.Spec
	var perContainer, perPod, total int
	for _, variable := range spec.Env {
		perContainer += entryOverhead + len(variable.Name) + len(variable.Value) + variable.ValueFrom.Size()
	}
	for _, secret := range spec.SecretVolumes {
		perContainer += entryOverhead + len(secret.Name) + len(secret.MountPath) + len(secret.SubPath)
		perPod += entryOverhead + len(secret.Name) + len(secret.SecretName) + len(secret.Key)
	}
	perContainer += len(spec.Image) + longestImage(spec.Images) + spec.Resources.Size()
	for i := range spec.Volumes {
		perPod += entryOverhead + spec.Volumes[i].Size()
	}
	for i := range spec.VolumeMounts {
		perPod += entryOverhead + spec.VolumeMounts[i].Size()
	}
	for _, secret := range spec.ImagePullSecrets {
		perPod += entryOverhead + len(secret.Name)
	}
	for _, entries := range []map[string]string{d.inheritedLabels, d.inheritedAnnotations, spec.PodTemplateSpecLabels} {
		for key, value := range entries {
			perPod += entryOverhead + len(key) + len(value)
		}
	}
	for _, set := range d.Child.PodSets() {
		total += perPod + perContainer*len(podspec.Containers(&set.Template.Spec))
	}
	if total > maxCopiedBytes {
		return field.ErrorList{field.Forbidden(field.NewPath("spec"), fmt.Sprintf(
			"env, volumes, labels and annotations go to every container or pod, which makes %d bytes; a %s can have %d at most",
			total, d.Child.GVK().Kind, maxCopiedBytes))}
	}
	return nil
}

// CheckPriorities refuses Kubernetes' own PriorityClasses, with which a workload would preempt those of every other team. It lets
// an edit keep one that the stored draft has, which is nil for a new parent. The controller does not call it, so what is stored still runs.
func CheckPriorities(stored, d *Draft) field.ErrorList {
	for _, class := range d.priorityClasses() {
		if strings.HasPrefix(class, systemPriority) && (stored == nil || !slices.Contains(stored.priorityClasses(), class)) {
			return field.ErrorList{field.Forbidden(field.NewPath("spec", d.Embedded.Field), fmt.Sprintf(
				"the priority class %.63s is for the cluster's own pods; name another, or use spec.priorityClass", class))}
		}
	}
	return nil
}

// priorityClasses lists the PriorityClasses that the child names.
func (d *Draft) priorityClasses() []string {
	classes := []string{d.Child.Object().GetLabels()[rayPriorityLabel]}
	for _, set := range d.Child.PodSets() {
		classes = append(classes, set.Template.Spec.PriorityClassName)
	}
	return classes
}
