package cleanup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// newCluster has what an uninstalled Kaiwo leaves behind, an admin's objects beside that, and more objects given as YAML.
func newCluster(t *testing.T, hooks interceptor.Funcs, more ...string) client.Client {
	t.Helper()
	const made = "labels: {" + keys.ManagedBy + ": kaiwo}"
	builder := fake.NewClientBuilder().WithScheme(installation.NewScheme())
	for _, manifest := range append([]string{
		kueueObject("LocalQueue", "name: kaiwo, namespace: team, "+made, "spec: {clusterQueue: kaiwo}"),
		kueueObject("ClusterQueue", "name: kaiwo, "+made, quotaIn("gpu")),
		kueueObject("ResourceFlavor", "name: gpu, "+made, "spec: {topologyName: kaiwo, nodeLabels: {"+keys.NodePool+": gpu}}"),
		kueueObject("Topology", "name: kaiwo, "+made, ""),
		kueueObject("ResourceFlavor", "name: admins", "spec: {nodeLabels: {room: a}}"),
		kueueObject("ClusterQueue", "name: admins", quotaIn("admins")),
		"{apiVersion: v1, kind: Node, metadata: {name: plain}}",
		"{apiVersion: v1, kind: Node, metadata: {name: gpu, labels: {room: a, " + keys.NodePool + ": gpu, " + keys.Plan + ": split}}, " +
			"spec: {taints: [{key: team, effect: NoSchedule}, {key: " + keys.TaintFailed + ", effect: NoSchedule}]}}",
		"{apiVersion: infrastructure.silogen.ai/v1alpha1, kind: NodePartitioning, " +
			"metadata: {name: split-gpu, finalizers: [" + keys.Prefix + "partitioning, example.com/other]}}",
	}, more...) {
		object := &unstructured.Unstructured{}
		NewWithT(t).Expect(yaml.Unmarshal([]byte(manifest), object)).To(Succeed())
		builder.WithObjects(object)
	}
	if hooks.List == nil {
		hooks.List = listWithFieldSelectors
	}
	return builder.WithInterceptorFuncs(hooks).Build()
}

// listWithFieldSelectors applies the field selectors that Find uses. The fake client has no operator != for them.
func listWithFieldSelectors(ctx context.Context, api client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
	selector := new(client.ListOptions).ApplyOptions(options).FieldSelector
	if err := api.List(ctx, list); err != nil || selector == nil {
		return err
	}
	items, err := meta.ExtractList(list)
	if err != nil {
		return err
	}
	return meta.SetList(list, slices.DeleteFunc(items, func(item runtime.Object) bool {
		values := fields.Set{"metadata.name": item.(client.Object).GetName()}
		if pod, isPod := item.(*corev1.Pod); isPod {
			values["status.phase"] = string(pod.Status.Phase)
		}
		return !selector.Matches(values)
	}))
}

func kueueObject(kind, metadata, rest string) string {
	return fmt.Sprintf("{apiVersion: kueue.x-k8s.io/v1beta2, kind: %s, metadata: {%s}, %s}", kind, metadata, rest)
}

func quotaIn(flavor string) string {
	return "spec: {resourceGroups: [{flavors: [{name: " + flavor + "}]}]}"
}

func TestObstacles(t *testing.T) {
	workload := func(rest string) string { return kueueObject("Workload", "name: train, namespace: team", rest) }
	pod := func(rest string) string {
		return "{apiVersion: v1, kind: Pod, metadata: {name: train, namespace: team}, " + rest + "}"
	}
	deployment := func(name string) string {
		return "{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: gpus, name: " + name + "}}"
	}
	lease := func(holder string, age time.Duration) string {
		return fmt.Sprintf("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: kaiwo-operator, namespace: gpus}, "+
			"spec: {holderIdentity: %q, renewTime: %q}}", holder, now.Add(-age).Format(metav1.RFC3339Micro))
	}
	const onOurFlavor = "spec: {nodeSelector: {" + keys.NodePool + ": gpu}}"
	// Each case adds one object. An empty want means that it is no obstacle.
	for name, test := range map[string]struct{ object, want string }{
		"the operator's Deployment": {deployment("kaiwo-operator"), "Kaiwo is still installed in gpus"},
		"another Deployment":        {deployment("web"), ""},
		"a held lease":              {lease("a", 59*time.Second), "an operator still holds the Lease gpus/kaiwo-operator"},
		"an expired lease":          {lease("a", time.Minute), ""},
		"a released lease":          {lease("", 0), ""},
		"a held node": {
			"{apiVersion: v1, kind: Node, metadata: {name: held, annotations: {" + keys.Hold + ": a}}}", "Node held",
		},
		"a pending Workload":   {workload("spec: {queueName: kaiwo}"), "Workload team/train"},
		"an admitted Workload": {workload("status: {admission: {clusterQueue: kaiwo}}"), "Workload team/train"},
		"a finished Workload": {
			workload("spec: {queueName: kaiwo}, status: {conditions: [{type: Finished, status: 'True'}]}"), "",
		},
		"a Workload of an admin's queue": {workload("spec: {queueName: own}, status: {admission: {clusterQueue: admins}}"), ""},
		"a pod with our label":           {pod(onOurFlavor), "Pod team/train"},
		"a finished pod with our label":  {pod(onOurFlavor + ", status: {phase: Succeeded}"), ""},
		"a pod with another label":       {pod("spec: {nodeSelector: {room: a}}"), ""},
		"a pod with our affinity": {
			pod("spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
				"{nodeSelectorTerms: [{matchExpressions: [{key: " + keys.NodeVRAM + "}]}]}}}}"),
			"Pod team/train",
		},
		"a queue on our flavor":    {kueueObject("ClusterQueue", "name: own", quotaIn("gpu")), "ClusterQueue own has quota"},
		"a cohort on our flavor":   {kueueObject("Cohort", "name: own", quotaIn("gpu")), "Cohort own has quota"},
		"a flavor on our topology": {kueueObject("ResourceFlavor", "name: own", "spec: {topologyName: kaiwo}"), "ResourceFlavor own"},
		"a flavor on our label": {
			kueueObject("ResourceFlavor", "name: own", "spec: {nodeLabels: {"+keys.NodeType+": gpu}}"), "ResourceFlavor own",
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			leftovers, err := Find(t.Context(), newCluster(t, interceptor.Funcs{}, test.object))
			g.Expect(err).NotTo(HaveOccurred())
			if test.want == "" {
				g.Expect(leftovers.Obstacles(now)).To(BeEmpty())
			} else {
				g.Expect(leftovers.Obstacles(now)).To(ConsistOf(HavePrefix(test.want)))
			}
		})
	}
}

func findAndClear(ctx context.Context, api client.Client, dryRun bool) (string, error) {
	leftovers, err := Find(ctx, api)
	if err != nil {
		return "", err
	}
	var printed strings.Builder
	err = leftovers.Clear(ctx, api, dryRun, &printed)
	return printed.String(), err
}

const allChanges = `delete LocalQueue team/kaiwo
delete ClusterQueue kaiwo
delete ResourceFlavor gpu
delete Topology kaiwo
unmark Node gpu
release NodePartitioning split-gpu
`

func TestClearRemovesOnlyWhatIsKaiwos(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	api := newCluster(t, interceptor.Funcs{})
	g.Expect(findAndClear(ctx, api, true)).To(Equal(strings.ReplaceAll(allChanges, "\n", " (dry run)\n")))
	g.Expect(findAndClear(ctx, api, false)).To(Equal(allChanges))
	g.Expect(findAndClear(ctx, api, false)).To(Equal("Nothing is left to clear.\n"))

	left, err := Find(ctx, api)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(left.queues.Items).To(ConsistOf(HaveField("Name", "admins")))
	g.Expect(left.flavors.Items).To(ConsistOf(HaveField("Name", "admins")))
	g.Expect(left.partitionings.Items).To(ConsistOf(HaveField("Finalizers", ConsistOf("example.com/other"))))
	g.Expect(left.nodes.Items).To(ContainElement(And(
		HaveField("Labels", Equal(map[string]string{"room": "a"})), HaveField("Spec.Taints", ConsistOf(HaveField("Key", "team"))))))
}

func TestClearGoesOnAfterAFailure(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	down := true
	api := newCluster(t, interceptor.Funcs{
		Delete: func(ctx context.Context, api client.WithWatch, object client.Object, options ...client.DeleteOption) error {
			if down && object.GetName() == "gpu" {
				return errors.New("the webhook is down")
			}
			return api.Delete(ctx, object, options...)
		},
	})
	first, err := findAndClear(ctx, api, false)
	g.Expect(err).To(MatchError("delete ResourceFlavor gpu: the webhook is down"))
	down = false
	second, err := findAndClear(ctx, api, false)
	g.Expect(first+second, err).To(Equal(allChanges))
}

func TestClearKeepsATaintThatCameAfterFind(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	api := newCluster(t, interceptor.Funcs{})
	leftovers, err := Find(ctx, api)
	g.Expect(err).NotTo(HaveOccurred())
	var node corev1.Node
	g.Expect(api.Get(ctx, client.ObjectKey{Name: "gpu"}, &node)).To(Succeed())
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "late"})
	g.Expect(api.Update(ctx, &node)).To(Succeed())

	g.Expect(leftovers.Clear(ctx, api, false, io.Discard)).To(Succeed())
	g.Expect(api.Get(ctx, client.ObjectKey{Name: "gpu"}, &node)).To(Succeed())
	g.Expect(node.Spec.Taints).To(ConsistOf(HaveField("Key", "team"), HaveField("Key", "late")))
}

func TestFindPassesOverAMissingKindButNotAForbiddenOne(t *testing.T) {
	find := func(answer error) error {
		_, err := Find(t.Context(), newCluster(t, interceptor.Funcs{
			List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return answer },
		}))
		return err
	}
	g := NewWithT(t)
	g.Expect(find(&meta.NoKindMatchError{})).To(Succeed())
	g.Expect(find(apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")))).
		To(MatchError(apierrors.IsForbidden, "IsForbidden"))
}

func TestStandbysWithoutAChildGoWhileOtherWorkRuns(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	standby := func(name, owner, rest string) string {
		metadata := fmt.Sprintf("name: %s, namespace: team, labels: {%s: run}, ownerReferences: [%s]", name, keys.Standby, owner)
		return kueueObject("Workload", metadata, rest)
	}
	const parent, admitted = "{kind: KaiwoJob, name: a, uid: run}", "status: {admission: {clusterQueue: kaiwo}}"
	objects := []string{
		standby("admitted", parent, admitted), standby("waiting", parent, "spec: {queueName: kaiwo}"),
		standby("adopted", parent+", {kind: Job, name: a, uid: child, controller: true}", admitted),
		kueueObject("Workload", "name: prebuilt, namespace: team", "spec: {queueName: own}"),
	}
	drop := func(api client.Client, dryRun bool) string {
		leftovers, err := Find(ctx, api)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(leftovers.queuedWork()).To(ConsistOf(HavePrefix("Workload team/adopted")))
		var printed strings.Builder
		g.Expect(leftovers.DropStandbys(ctx, api, now, dryRun, &printed)).To(Succeed())
		return printed.String()
	}
	api := newCluster(t, interceptor.Funcs{}, objects...)
	g.Expect(drop(api, true)).To(Equal("delete Workload team/admitted (dry run)\ndelete Workload team/waiting (dry run)\n"))
	g.Expect(drop(api, false)).To(Equal("delete Workload team/admitted\ndelete Workload team/waiting\n"))
	g.Expect(drop(api, false)).To(BeEmpty())

	const operator = "{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: gpus, name: kaiwo-operator}}"
	g.Expect(drop(newCluster(t, interceptor.Funcs{}, append(objects, operator)...), false)).To(BeEmpty())
}
