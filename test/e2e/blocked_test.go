package e2e

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("Work whose pods cannot start", func() {
	// The longest wait is two minutes for a pod that finds no node, and the longest back-off that the spec meets is one.
	const bound = 3 * time.Minute

	// cause is a way to keep a job's pod from starting. Each has a node of its own, so that all can be tried at once.
	type cause struct {
		name, jobFields, podAnnotations, podFields, quoted string
		mend                                               func(context.Context, *kaiwo.KaiwoJob)
	}
	apply := func(manifest string) func(context.Context, *kaiwo.KaiwoJob) {
		return func(ctx context.Context, _ *kaiwo.KaiwoJob) { ApplyYAML(ctx, manifest) }
	}
	spec := func(c cause) string {
		return fmt.Sprintf("gpus: 8, job: {spec: {%s template: {metadata: {annotations: {%s}}, spec: {%s nodeSelector: {%s: %s}}}}}",
			c.jobFields, c.podAnnotations, c.podFields, corev1.LabelHostname, c.name)
	}
	dropField := func(ctx context.Context, job *kaiwo.KaiwoJob) {
		Kubectl(ctx, "patch", "--namespace", Namespace, "kaiwojob", job.Name, "--type=merge", "-p",
			`{"spec": {"job": {"spec": {"managedBy": null, "template": {"metadata": null, "spec": {"nodeName": null}}}}}}`)
	}
	readyMessage := func(job *kaiwo.KaiwoJob) string {
		if ready := meta.FindStatusCondition(job.Status.Conditions, kaiwo.ConditionReady); ready != nil {
			return ready.Message
		}
		return ""
	}

	It("quotes the cause, lets the next job have the GPUs, and starts once the cause is mended", Slow, func(ctx context.Context) {
		causes := []cause{
			{"account", "", "", "serviceAccountName: late,", `serviceaccount "late" not found`,
				apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: late, namespace: " + Namespace + "}}")},
			{"priority", "", "", "priorityClassName: " + Namespace + ",", "no PriorityClass " + Namespace,
				apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: " + Namespace + "}, value: 0}")},
			{"runtime", "", "", "runtimeClassName: " + Namespace + ",", "no RuntimeClass " + Namespace,
				apply("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: " + Namespace + "}, handler: runc}")},
			{"pinned", "", "", "runtimeClassName: " + Namespace + "-pinned,", "RuntimeClass " + Namespace + "-pinned",
				func(ctx context.Context, _ *kaiwo.KaiwoJob) {
					Kubectl(ctx, "label", "node", "pinned", "example.com/runtime=pinned")
				}},
			{"volume", "", "", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],",
				`persistentvolumeclaim "data" not found`,
				apply(boundVolume("data"))},
			{"image", "", sandbox.StuckAnnotation + ": ImagePullBackOff", "", "ImagePullBackOff", dropField},
			{"named", "", "", "nodeName: named,", "nodeName", dropField},
			{"managed", "managedBy: example.com/other,", "", "", "example.com/other", dropField},
		}
		ApplyYAML(ctx, "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: "+Namespace+"-pinned}, handler: runc, "+
			"scheduling: {nodeSelector: {example.com/runtime: pinned}}}")
		var nodes []*corev1.Node
		for _, c := range causes {
			nodes = append(nodes, fleet.MI300X(c.name).Node())
		}
		AddNodes(ctx, nodes...)

		blocked, next := map[string]*kaiwo.KaiwoJob{}, map[string]*kaiwo.KaiwoJob{}
		for _, c := range causes {
			blocked[c.name] = SubmitJob(ctx, c.name, spec(c))
		}
		for _, c := range causes {
			Eventually(ctx, Latest(ctx, blocked[c.name])).Should(WithTransform(readyMessage, ContainSubstring(c.quoted)), c.name)
			next[c.name] = SubmitJob(ctx, c.name+"-next", spec(cause{name: c.name}))
		}
		for _, c := range causes {
			Eventually(ctx, Latest(ctx, next[c.name])).WithTimeout(bound).Should(BeRunning(), c.name)
		}
		for _, c := range causes {
			c.mend(ctx, blocked[c.name])
			EndPods(ctx, next[c.name], "0")
		}
		for _, c := range causes {
			Eventually(ctx, Latest(ctx, blocked[c.name])).WithTimeout(bound).
				Should(And(BeRunning(), HaveField("Status.Retry", BeNil())), c.name)
		}
	})

	It("backs off as a service too, and starts once its pods are no longer refused", Slow, func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("a").Node())
		service := SubmitService(ctx, "gpus: 1, deployment: {spec: {template: {spec: {serviceAccountName: late}}}}")
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateError, "PodsNotStarting", `serviceaccount "late" not found`))
		Expect(K8s.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: "late"}})).To(Succeed())
		Eventually(ctx, Latest(ctx, service)).WithTimeout(bound).Should(BeRunning())
	})
})

var _ = Describe("Generated pods", func() {
	It("run under Pod Security, a LimitRange and a ResourceQuota, beside a DaemonSet on a small node", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI210("small").GPUs(1).CPUs("4").Memory("16Gi").Node(), fleet.CPU("cpu").CPUs("4").Memory("16Gi").Node())
		ApplyYAML(ctx, fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: %s}, spec: {
			selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {tolerations: [{operator: Exists}],
			containers: [{name: agent, image: agent, resources: {limits: {cpu: 500m, memory: 1Gi}}}]}}}}`, Namespace))
		Eventually(ctx, LivePods).WithArguments(client.MatchingLabels{"app": "agent"}).
			Should(And(HaveLen(2), HaveEach(HaveField("Status.Phase", corev1.PodRunning))))
		ApplyYAML(ctx, fmt.Sprintf(`{apiVersion: v1, kind: List, items: [
			{apiVersion: v1, kind: LimitRange, metadata: {name: limits, namespace: %[1]s},
			 spec: {limits: [{type: Container, default: {cpu: 500m, memory: 512Mi}, min: {memory: 256Mi}, max: {memory: 4Gi}}]}},
			{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota, namespace: %[1]s},
			 spec: {hard: {limits.cpu: 20, limits.memory: 40Gi}}}]}`, Namespace))
		Kubectl(ctx, "label", "namespace", Namespace, "pod-security.kubernetes.io/enforce=restricted")

		for name, spec := range map[string]string{"plain": "gpus: 1", "on-ray": "gpus: 1, ray: true, entrypoint: train"} {
			job := RunJob(ctx, name, spec)
			Eventually(ctx, PodsOf).WithArguments(job).Should(HaveEach(HaveField("Status.Phase", corev1.PodRunning)))
			Expect(K8s.Delete(ctx, job)).To(Succeed())
		}
	})

	It("without GPUs wait for a CPU node, and leave GPU nodes to GPU work", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("gpu").Node(), fleet.CPU("cpu").CPUs("128").Node())
		const large = "resources: {requests: {cpu: 120, memory: 100Gi}}"
		first := RunJob(ctx, "first", large)
		second := SubmitJob(ctx, "second", large)
		Eventually(ctx, Latest(ctx, second)).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))
		RunJob(ctx, "gpus", "gpus: 8")
		EndPods(ctx, first, "0")
		Eventually(ctx, Latest(ctx, second)).Should(BeRunning())
		Expect(PodsOf(ctx, second)).To(HaveEach(HaveField("Spec.NodeName", "cpu")))
	})
})

// boundVolume is the manifest of a PersistentVolumeClaim in the spec's namespace, and of a volume for it.
func boundVolume(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: List, items: [
		{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[2]s},
		 spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], hostPath: {path: /data}}},
		{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %[1]s, namespace: %[2]s},
		 spec: {volumeName: %[2]s, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}]}`, name, Namespace)
}
