package amd

import (
	"context"
	_ "embed" // For DCM's profiles.
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// These are the names that AMD's GPU Operator uses for a DeviceConfig called default.
const (
	Namespace = "kube-amd-gpu"
	ConfigMap = "default-dcm-config"
	ConfigKey = "config.json"

	DCM      = "default-device-config-manager"
	Plugin   = "default-device-plugin"
	Labeller = "default-node-labeller"

	// NodeLabel, set to true, brings the DaemonSets to a node.
	NodeLabel = "feature.node.kubernetes.io/amd-gpu"
	// Taint is the key of the taint that DCM alone tolerates.
	Taint = "amd-dcm"
)

const (
	configVolume      = "config-manager-config-volume"
	mixedNamingFlag   = "-resource_naming_strategy=mixed"
	partitionLabelArg = "-compute-memory-partition"
)

//go:embed config.json
var defaultConfig string

// Options are what an admin chooses for the whole cluster. They take effect through the DaemonSets,
// so editing those does the same.
type Options struct {
	// MixedNaming names resources by mode, such as amd.com/cpx_nps4, in place of amd.com/gpu.
	MixedNaming bool
	// PartitionLabel has the labeller write amd.com/gpu.compute-memory-partition.
	PartitionLabel bool
	// PluginToleratesTaint lets the device plugin outlive a change of layout, which it then fails to notice.
	PluginToleratesTaint bool
}

func install(ctx context.Context, c client.Client, options Options) error {
	if err := c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	// The DaemonSet controller would back off if its first pods were refused.
	if err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := c.Get(ctx, client.ObjectKey{Namespace: Namespace, Name: "default"}, &corev1.ServiceAccount{})
		return err == nil, client.IgnoreNotFound(err)
	}); err != nil {
		return err
	}
	config := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: ConfigMap},
		Data:       map[string]string{ConfigKey: defaultConfig},
	}
	for _, object := range []client.Object{config, dcmDaemonSet(), pluginDaemonSet(options), labellerDaemonSet(options)} {
		if err := c.Create(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

func dcmDaemonSet() *appsv1.DaemonSet {
	set := daemonSet(DCM, corev1.Container{
		Name:         "device-config-manager-container",
		Image:        "rocm/device-config-manager",
		VolumeMounts: []corev1.VolumeMount{{Name: configVolume, MountPath: "/etc/config-manager/"}},
	})
	set.Spec.Selector.MatchLabels["app.kubernetes.io/name"] = "device-config-manager"
	set.Spec.Template.Labels = set.Spec.Selector.MatchLabels
	pod := &set.Spec.Template.Spec
	pod.Tolerations = []corev1.Toleration{{Key: Taint, Operator: corev1.TolerationOpEqual, Value: "up", Effect: corev1.TaintEffectNoExecute}}
	pod.Volumes = []corev1.Volume{{Name: configVolume, VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: ConfigMap}},
	}}}
	return set
}

func pluginDaemonSet(options Options) *appsv1.DaemonSet {
	naming := "-resource_naming_strategy=single"
	if options.MixedNaming {
		naming = mixedNamingFlag
	}
	set := daemonSet(Plugin, corev1.Container{Name: "device-plugin", Image: "rocm/k8s-device-plugin", Args: []string{naming}})
	if options.PluginToleratesTaint {
		set.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: Taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute}}
	}
	return set
}

func labellerDaemonSet(options Options) *appsv1.DaemonSet {
	args := []string{"-vram", "-cu-count", "-simd-count", "-device-id", "-family", "-product-name", "-driver-version"}
	if options.PartitionLabel {
		args = append(args, partitionLabelArg)
	}
	return daemonSet(Labeller, corev1.Container{Name: "node-labeller-container", Image: "rocm/k8s-device-plugin:labeller-latest", Args: args})
}

func daemonSet(name string, container corev1.Container) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"daemonset-name": "default"}},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{
					Labels: map[string]string{"daemonset-name": "default"},
					// The simulator removes this once it plays the container, so no pod is Ready before.
					Annotations: map[string]string{sandbox.StuckAnnotation: "ContainerCreating"},
				},
				Spec: corev1.PodSpec{
					NodeSelector:      map[string]string{NodeLabel: "true"},
					PriorityClassName: "system-node-critical",
					Containers:        []corev1.Container{container},
				},
			},
		},
	}
}
