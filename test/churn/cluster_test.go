package churn

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// namespace holds all submitted work.
const namespace = metav1.NamespaceDefault

// start brings up the sandbox with both replicas, AMD's agents, the first nodes and the teams' queues.
func (c *churn) start() {
	log.SetLogger(logr.Discard())
	// Unlike t.TempDir, this outlives a failed run, whose logs it holds.
	dir, err := os.MkdirTemp("", "kaiwo-churn-")
	c.must(err)
	c.box, err = sandbox.Start(c.ctx, sandbox.Options{Dir: dir, SingleThreaded: true})
	c.must(err)
	c.t.Cleanup(func() {
		c.must(c.box.Stop())
		if !c.t.Failed() {
			c.must(os.RemoveAll(dir))
		}
	})
	c.must(c.box.StartStandby(c.ctx))

	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, kueue.AddToScheme, kaiwo.AddToScheme, infra.AddToScheme)
	c.must(kinds.AddToScheme(scheme))
	c.api, err = client.New(c.box.Config, client.Options{Scheme: scheme})
	c.must(err)
	c.history, err = record(c.ctx, c.box.Config, scheme)
	c.must(err)
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.report(dir)
		}
	})
	agents, err := amd.Start(c.ctx, c.box.Config, amd.Options{})
	c.must(err)
	c.t.Cleanup(agents.Stop)

	// No step touches this node, so the cluster always has one that works.
	c.must(c.api.Create(c.ctx, fleet.CPU("cpu").Node()))
	for _, model := range []string{mi300x, mi300x, mi300x, mi210} {
		c.addNode(model)
	}
	for _, team := range teams {
		c.setShare(team, 25)
	}
	for _, name := range []string{"whole", "halves", "eighths"} {
		c.must(c.apply(manifest(infra.GroupVersion.String(), "PartitioningProfile", name, "spec: {amd: %s}", layouts[name])))
	}
}

// manifest returns an object with the given top-level fields, in YAML's flow style on lines that may be indented with tabs.
func manifest(apiVersion, kind, name, format string, values ...any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	fields := strings.ReplaceAll(fmt.Sprintf(format, values...), "\t", " ")
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &object.Object); err != nil {
		panic(err)
	}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	object.SetName(name)
	// The client drops the namespace of a kind that has none.
	object.SetNamespace(namespace)
	return object
}

// apply creates or changes an object. It tries again while a webhook cannot be reached, as just after a replica was killed.
func (c *churn) apply(object *unstructured.Unstructured) error {
	var last error
	err := wait.PollUntilContextTimeout(c.ctx, pollInterval, time.Minute, true, func(ctx context.Context) (bool, error) {
		last = c.api.Apply(ctx, client.ApplyConfigurationFromUnstructured(object.DeepCopy()),
			client.FieldOwner("churn"), client.ForceOwnership)
		return last == nil || !strings.Contains(last.Error(), "failed calling webhook"), nil
	})
	return errors.Join(last, err)
}

// remove deletes an object, if it exists, as kubectl does.
func (c *churn) remove(object client.Object) {
	c.must(client.IgnoreNotFound(c.api.Delete(c.ctx, object, client.PropagationPolicy(metav1.DeletePropagationBackground))))
}

func patch(format string, values ...any) client.Patch {
	return client.RawPatch(types.StrategicMergePatchType, fmt.Appendf(nil, format, values...))
}

// playKubelets does to pods what kwok does not, and what Kubernetes would do only after a minute. An error is left to the next call,
// which finds the same work to do.
func (c *churn) playKubelets(now state) {
	for _, shared := range all[*corev1.Pod](now) {
		pod := shared.DeepCopy()
		node, exists := find[*corev1.Node](now, pod.Spec.NodeName)
		owner := c.submissionOf(pod)
		switch {
		case pod.Spec.NodeName == "":
		case !exists && c.hasLeft(pod.Spec.NodeName):
			c.collectOrphan(pod)
		case !exists || pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil:
		case owner != nil && owner.exitCode != "":
			_ = c.api.Patch(c.ctx, pod, patch(`{"metadata": {"annotations": {%q: %q}}}`, sandbox.ExitAnnotation, owner.exitCode))
		case isReady(node) && !isPodReady(pod):
			// The node controller marked the pod when its node failed, and the node has recovered.
			_ = c.api.Status().Patch(c.ctx, pod, patch(
				`{"metadata": {"resourceVersion": %q}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}`,
				pod.ResourceVersion))
		}
	}
}

// collectOrphan ends a pod whose node is gone, as Kubernetes' pod garbage collector does.
func (c *churn) collectOrphan(pod *corev1.Pod) {
	if !hasEnded(pod) {
		if err := c.api.Status().Patch(c.ctx, pod, patch(`{"metadata": {"resourceVersion": %q}, "status": {"phase": "Failed",
			"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}]}}`,
			pod.ResourceVersion)); err != nil {
			return
		}
	}
	_ = c.api.Delete(c.ctx, pod, client.GracePeriodSeconds(0))
}
