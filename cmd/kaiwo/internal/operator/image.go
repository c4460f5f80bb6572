package operator

import (
	"context"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The names that the manifests in config/ give.
const (
	podVariable   = "POD_NAME"
	containerName = "operator"
)

// ownImage returns the image in which the operator runs, or "" outside a pod. It asks the API server, because Kustomize and a registry's
// admission webhook change a container's image and no copy of its name.
func ownImage(ctx context.Context, api client.Reader, namespace string) (string, error) {
	name := os.Getenv(podVariable)
	if name == "" {
		return "", nil
	}
	var pod corev1.Pod
	if err := api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &pod); client.IgnoreNotFound(err) != nil {
		return "", fmt.Errorf("reading the operator's own pod, for the setting downloadImage: %w", err)
	}
	for _, container := range pod.Spec.Containers {
		if container.Name == containerName {
			return container.Image, nil
		}
	}
	return "", nil
}
