package agents

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// install creates the namespace and, once it has its default ServiceAccount, the objects in it.
func install(ctx context.Context, c client.Client, namespace string, objects []client.Object) error {
	if err := c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	// The DaemonSet controller would back off if its first pods were refused.
	if err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "default"}, &corev1.ServiceAccount{})
		return err == nil, client.IgnoreNotFound(err)
	}); err != nil {
		return err
	}
	for _, object := range objects {
		object.SetNamespace(namespace)
		if err := c.Create(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

// DaemonSet returns a DaemonSet for the nodes on which nodeLabel is "true". Its pods stay unready until the simulator
// starts their container.
func DaemonSet(name, nodeLabel string, labels map[string]string, containers ...corev1.Container) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{
					Labels: labels,
					// The simulator removes this once it runs the container, so no pod is Ready before.
					Annotations: map[string]string{sandbox.StuckAnnotation: "ContainerCreating"},
				},
				Spec: corev1.PodSpec{
					NodeSelector: map[string]string{nodeLabel: "true"}, PriorityClassName: "system-node-critical", Containers: containers,
				},
			},
		},
	}
}

// Mount mounts a ConfigMap at folder in a DaemonSet's last container.
func Mount(set *appsv1.DaemonSet, volume, configMap, folder string) {
	pod := &set.Spec.Template.Spec
	pod.Containers[len(pod.Containers)-1].VolumeMounts = []corev1.VolumeMount{{Name: volume, MountPath: folder}}
	pod.Volumes = []corev1.Volume{{Name: volume, VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}},
	}}}
}
