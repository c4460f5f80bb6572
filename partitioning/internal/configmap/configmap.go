// Package configmap finds and reads the ConfigMaps from which the vendors' DaemonSets take their configuration.
package configmap

import (
	"context"
	"fmt"
	"path"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// MountedBy lists the names of the ConfigMaps that a DaemonSet's pods mount at a folder, or have as the volume of the given name.
func MountedBy(set *appsv1.DaemonSet, volumeName, folder string) []string {
	pod := set.Spec.Template.Spec
	var names []string
	for _, volume := range pod.Volumes {
		atFolder := func(m corev1.VolumeMount) bool { return m.Name == volume.Name && path.Clean(m.MountPath) == folder }
		mounts := func(c corev1.Container) bool { return slices.ContainsFunc(c.VolumeMounts, atFolder) }
		if volume.ConfigMap != nil && (volume.Name == volumeName || slices.ContainsFunc(pod.Containers, mounts)) {
			names = append(names, volume.ConfigMap.Name)
		}
	}
	return names
}

// Read gets a ConfigMap from a DaemonSet's namespace. It returns nil if there is none of that name.
func Read(ctx context.Context, reader client.Reader, set *appsv1.DaemonSet, name string) (*corev1.ConfigMap, error) {
	var configMap corev1.ConfigMap
	err := reader.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: name}, &configMap)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading ConfigMap %s/%s: %w", set.Namespace, name, err)
	}
	return &configMap, nil
}
