package render

import (
	"cmp"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"

	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
)

// mount is a volume that every container gets.
type mount struct {
	corev1.VolumeMount

	source corev1.VolumeSource
	// field is where the spec asks for it.
	field *field.Path
}

// readVolumes turns storage and secretVolumes into PersistentVolumeClaims and mounts.
func (d *Draft) readVolumes() field.ErrorList {
	var errs field.ErrorList
	if storage := d.Spec.Storage; storage != nil && storage.StorageEnabled {
		errs = d.readStorage(storage)
	}
	for i, secret := range d.Spec.SecretVolumes {
		source := &corev1.SecretVolumeSource{SecretName: secret.SecretName}
		if secret.Key != "" {
			source.Items = []corev1.KeyToPath{{Key: secret.Key, Path: cmp.Or(secret.SubPath, secret.Key)}}
		}
		d.mounts = append(d.mounts, mount{
			corev1.VolumeMount{Name: secret.Name, MountPath: secret.MountPath, SubPath: secret.SubPath, ReadOnly: true},
			corev1.VolumeSource{Secret: source}, field.NewPath("spec", "secretVolumes").Index(i),
		})
	}
	for _, set := range d.Child.PodSets() {
		if set.Role != child.Submitter && len(errs) == 0 {
			errs = mountAll(&set.Template.Spec, d.mounts)
		}
	}
	return errs
}

// addOwnVolumes gives a pod the parent's volumes, and its workload container the volumeMounts.
func (d *Draft) addOwnVolumes(set child.PodSet) field.ErrorList {
	if set.Role == child.Submitter || len(d.Spec.Volumes)+len(d.Spec.VolumeMounts) == 0 {
		return nil
	}
	pod, main, spec := &set.Template.Spec, d.mainContainer(set), field.NewPath("spec")
	names, paths := sets.New[string](), sets.New[string]()
	for _, volume := range pod.Volumes {
		names.Insert(volume.Name)
	}
	for _, own := range main.VolumeMounts {
		paths.Insert(path.Clean(own.MountPath))
	}
	for i, volume := range d.Spec.Volumes {
		if names.Has(volume.Name) || len(validation.IsDNS1123Label(volume.Name)) > 0 {
			return field.ErrorList{field.Invalid(spec.Child("volumes").Index(i).Child("name"), volume.Name, volumeNameRule)}
		}
		names.Insert(volume.Name)
		pod.Volumes = append(pod.Volumes, *volume.DeepCopy())
	}
	for i, wanted := range d.Spec.VolumeMounts {
		at, place := spec.Child("volumeMounts").Index(i), path.Clean(wanted.MountPath)
		if !names.Has(wanted.Name) {
			return field.ErrorList{field.Invalid(at.Child("name"), wanted.Name, "must be the name of one of spec.volumes")}
		}
		if paths.Has(place) || !path.IsAbs(place) {
			return field.ErrorList{
				field.Invalid(at.Child("mountPath"), wanted.MountPath, "must be an absolute path at which nothing else is mounted"),
			}
		}
		paths.Insert(place)
		main.VolumeMounts = append(main.VolumeMounts, *wanted.DeepCopy())
	}
	return nil
}

const volumeNameRule = "must be lower-case letters, digits and '-', and no other volume's name"

// mountAll mounts volumes in every container of a pod, unless a name or a path is taken.
func mountAll(pod *corev1.PodSpec, mounts []mount) field.ErrorList {
	if len(mounts) == 0 {
		return nil
	}
	names := sets.New[string]()
	for _, volume := range pod.Volumes {
		names.Insert(volume.Name)
	}
	// mountedBy names a container that has a mount at each path.
	mountedBy, containers := map[string]string{}, podspec.Containers(pod)
	for _, container := range slices.Backward(containers) {
		for _, own := range container.VolumeMounts {
			mountedBy[path.Clean(own.MountPath)] = container.Name
		}
	}
	added := make([]corev1.VolumeMount, len(mounts))
	for i, m := range mounts {
		if names.Has(m.Name) || len(validation.IsDNS1123Label(m.Name)) > 0 {
			return field.ErrorList{field.Invalid(m.field.Child("name"), m.Name, volumeNameRule)}
		}
		at := path.Clean(m.MountPath)
		if container, taken := mountedBy[at]; taken || !path.IsAbs(at) {
			return field.ErrorList{field.Invalid(m.field.Child("mountPath"), m.MountPath,
				"must be an absolute path at which container "+cmp.Or(container, containers[0].Name)+" mounts nothing else")}
		}
		names.Insert(m.Name)
		mountedBy[at], added[i] = containers[0].Name, m.VolumeMount
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: m.Name, VolumeSource: m.source})
	}
	for _, container := range containers {
		container.VolumeMounts = append(container.VolumeMounts, added...)
	}
	return nil
}
