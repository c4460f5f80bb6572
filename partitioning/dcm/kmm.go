package dcm

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/flavors/kmm"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// +kubebuilder:rbac:groups=kmm.sigs.x-k8s.io,resources=modules,verbs=get

var (
	moduleKind = schema.GroupVersionKind{Group: "kmm.sigs.x-k8s.io", Version: "v1beta1", Kind: "Module"}
	cordon     = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
)

// moduleRecheck is how often a waiting node looks at its Module again, since nothing watches those.
const moduleRecheck = 30 * time.Second

// checkDriverStays looks out for a driver that Kernel Module Management (KMM) would unload from the cordoned node, which takes DCM's
// pod with it. It returns an obstacle where KMM is known to do that, and warnings where that depends on KMM's build.
func (d *Driver) checkDriverStays(ctx context.Context, s daemonSets, node *corev1.Node) (warnings []string, err error) {
	selected := labels.Merge(s.manager.Spec.Template.Spec.NodeSelector, s.plugin.Spec.Template.Spec.NodeSelector)
	for _, key := range kmm.ReadyLabels(selected) {
		module, _ := kmm.ModuleOf(key)
		risk, err := d.riskOfUnloading(ctx, module)
		switch {
		case err != nil:
			return nil, err
		case risk == "":
		case kmm.HeedsTaints(node):
			obstacle := driver.Wait.Because("DriverWouldUnload",
				"KMM would unload AMD's driver during the change, and DCM would stop. %s", risk)
			obstacle.Recheck = moduleRecheck
			return nil, obstacle
		default:
			warnings = append(warnings, "Unless KMM is the one from AMD's Helm chart, it unloads AMD's driver during the change. "+risk)
		}
	}
	return warnings, nil
}

// riskOfUnloading says, with a remedy, why a Module may not survive a change. It returns "" if the Module tolerates the change's taints.
func (d *Driver) riskOfUnloading(ctx context.Context, key client.ObjectKey) (string, error) {
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(moduleKind)
	if err := d.live.Get(ctx, key, stored); apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || meta.IsNoMatchError(err) {
		return fmt.Sprintf("Kaiwo cannot read the Module %s to see whether it tolerates the taint %s. "+
			"Check that it exists, and that Kaiwo may get modules.%s.", key, cordon.ToString(), moduleKind.Group), nil
	} else if err != nil {
		return "", fmt.Errorf("reading KMM's Module %s: %w", key, err)
	}
	var module struct {
		Spec struct {
			Tolerations []corev1.Toleration `json:"tolerations"`
		} `json:"spec"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &module); err != nil {
		return "", fmt.Errorf("reading the tolerations of KMM's Module %s: %w", key, err)
	}
	if barred, found := driver.Untolerated(&corev1.PodSpec{Tolerations: module.Spec.Tolerations}, cordon, taint); found {
		return fmt.Sprintf("The Module %s does not tolerate the taint %s. Add {key: %s, operator: Exists} to spec.driver.tolerations "+
			"of the DeviceConfig.", key, barred.ToString(), barred.Key), nil
	}
	return "", nil
}

// checkDriverLoaded returns an obstacle if DCM is installed, and only a missing label of KMM's keeps it off the node.
func (d *Driver) checkDriverLoaded(ctx context.Context, node *corev1.Node) error {
	for _, namespace := range d.namespaces {
		var sets appsv1.DaemonSetList
		if err := d.cached.List(ctx, &sets, client.InNamespace(namespace)); err != nil {
			return fmt.Errorf("listing DaemonSets: %w", err)
		}
		for i := range sets.Items {
			pod := &sets.Items[i].Spec.Template.Spec
			awaited := kmm.ReadyLabels(pod.NodeSelector)
			if len(awaited) == 0 || driver.Find([]*appsv1.DaemonSet{&sets.Items[i]}, managerProgram)[0] == nil {
				continue
			}
			loaded := *node
			loaded.Labels = labels.Merge(node.Labels, labels.Set{awaited[0]: pod.NodeSelector[awaited[0]]})
			if driver.Selects(pod, &loaded) {
				return driver.Wait.Because("ManagerNotReady",
					"DCM waits for the node label %s, which KMM sets once it has loaded AMD's driver. "+
						"KMM takes it away while the node has a cordon or a taint that is not in "+
						"spec.driver.tolerations of the DeviceConfig.",
					awaited[0])
			}
		}
	}
	return nil
}
