package render

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
)

// readStorage turns the storage block into claims, their mounts, and what is to be downloaded into them.
func (d *Draft) readStorage(storage *kaiwo.Storage) field.ErrorList {
	var dataErrs, cacheErrs field.ErrorList
	at, plan := field.NewPath("spec", "storage"), &d.downloads
	plan.Submitted = d.GetCreationTimestamp().Time
	if data := storage.Data; data != nil {
		plan.Data, dataErrs = d.addVolume("data", data.Volume, "/workload", at.Child("data"))
		plan.readSources(data.Download, at.Child("data", "download"))
	}
	if cache := storage.HuggingFace; cache != nil {
		plan.Cache, cacheErrs = d.addVolume("hf", cache.Volume, "/hf_cache", at.Child("huggingFace"))
		plan.readRepos(cache.PreCacheRepos, at.Child("huggingFace", "preCacheRepos"))
		d.env = append(d.env, without([]corev1.EnvVar{{Name: "HF_HOME", Value: plan.Cache.MountPath}}, d.env)...)
		if plan.Cache.Claim == plan.Data.Claim {
			// The kubelet never starts a pod that has one claim in two volumes.
			cacheErrs = append(cacheErrs,
				field.Invalid(at.Child("huggingFace", "claimName"), plan.Cache.Claim, "must not be that of data too"))
		}
	}
	return slices.Concat(dataErrs, cacheErrs, plan.finish(storage.AccessMode, at))
}

// addVolume mounts the claim that a volume names, or else one that is named after the parent with a suffix.
func (d *Draft) addVolume(suffix string, volume kaiwo.Volume, defaultPath string, at *field.Path) (download.Volume, field.ErrorList) {
	mounted := download.Volume{Claim: cmp.Or(volume.ClaimName, d.GetName()+"-"+suffix), MountPath: cmp.Or(volume.MountPath, defaultPath)}
	d.mounts = append(d.mounts, mount{
		corev1.VolumeMount{Name: "kaiwo-" + suffix, MountPath: mounted.MountPath},
		corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: mounted.Claim}}, at,
	})
	switch {
	case volume.ClaimName == "" && volume.StorageSize == nil:
		return mounted, field.ErrorList{field.Required(at.Child("storageSize"), "such as 100Gi, or else claimName")}
	case volume.ClaimName == "":
		return mounted, d.addClaim(mounted.Claim, volume, at)
	case volume.StorageSize != nil:
		return mounted, field.ErrorList{field.Forbidden(at.Child("storageSize"), "the claim of claimName has its size; remove one of them")}
	case len(validation.IsDNS1123Subdomain(volume.ClaimName)) > 0:
		return mounted, field.ErrorList{
			field.Invalid(at.Child("claimName"), volume.ClaimName, "must be the name of a PersistentVolumeClaim in this namespace"),
		}
	}
	existing := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: volume.ClaimName, Namespace: d.GetNamespace()}}
	borrowed := child.NewCompanion("PersistentVolumeClaim", existing, nil)
	borrowed.Borrowed = true
	d.Companions = append(d.Companions, borrowed)
	return mounted, nil
}

// addClaim adds a PersistentVolumeClaim of the parent's own.
func (d *Draft) addClaim(name string, volume kaiwo.Volume, at *field.Path) field.ErrorList {
	storage := d.Spec.Storage
	text := volume.StorageSize.String()
	size, err := limits.ParseQuantity(strings.TrimSuffix(strings.ReplaceAll(text, " ", ""), "B"))
	if bytes := size.AsApproximateFloat64(); err != nil || bytes < 1<<20 || bytes > 1<<60 {
		return field.ErrorList{field.Invalid(at.Child("storageSize"), text, "must be a size with a unit, such as 100Gi")}
	}
	pvc := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Namespace: d.GetNamespace(), Labels: map[string]string{keys.Name: d.GetName(), keys.Type: string(d.Type)},
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{cmp.Or(storage.AccessMode, corev1.ReadWriteMany)},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
		},
	}
	if storage.StorageClassName != "" {
		pvc.Spec.StorageClassName = &storage.StorageClassName
	}
	d.Companions = append(d.Companions, child.NewCompanion("PersistentVolumeClaim", pvc, nil))
	return nil
}
