package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("One object", func() {
	It("whose requests are all zero is told so, and stops no queue", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("gpu").Node(), fleet.CPU("cpu").Node())
		zero := SubmitJob(ctx, "zero", `resources: {requests: {cpu: "0", memory: "0"}}`)
		Eventually(ctx, Latest(ctx, zero)).Should(BeIn(kaiwo.StateError, "ZeroRequests", "cpu: 10m"))
		for name, limits := range map[string]corev1.ResourceList{"cpu": PlainCPUs("0"), "gpu": PlainGPUs("0"), "huge": PlainCPUs("1e30")} {
			plain := SubmitPlainJob(ctx, name, DefaultQueue, limits)
			Eventually(ctx, EventsOf(ctx, plain)).Should(ContainElement(HavePrefix("ZeroRequests: It cannot be queued")))
		}
		RunJob(ctx, "next", "gpus: 1")

		By("letting it into an admin's queue that has no topology, where it does no harm")
		ApplyYAML(ctx, KueueManifest("ResourceFlavor", "plain", "spec: {}"))
		Expect(K8s.Create(ctx, QueueOnFlavor("plain", "plain"))).To(Succeed())
		AwaitPlainPod(ctx, SubmitPlainJob(ctx, "harmless", "plain", PlainCPUs("0")))

		By("refusing zeros that come from a LimitRange, and naming a Workload that was there before it")
		early := SubmitPlainJob(ctx, "early", DefaultQueue, nil)
		AwaitKueueRefusal(ctx, early, "")
		Expect(K8s.Create(ctx, &corev1.LimitRange{ObjectMeta: Named("zero"), Spec: corev1.LimitRangeSpec{
			Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, DefaultRequest: PlainCPUs("0")}},
		}})).To(Succeed())
		output, _ := Box.Kaiwo(ctx, "doctor").Run()
		Expect(output.Stdout).To(MatchRegexp(`queues +failed +Workload \S+/job-early`))
		bare := KueueManifest("Workload", "bare",
			"spec: {queueName: kaiwo, podSets: [{name: main, count: 1, template: {spec: {containers: [{name: a}]}}}]}")
		Eventually(func() error {
			_, err := ApplyCommand(ctx, bare, "--dry-run=server").Run()
			return err
		}).Should(MatchError(ContainSubstring("It cannot be queued")))

		By("checking no other Workload, so that none is held up while the operator is down")
		Expect(Box.StopOperator(ctx)).To(Succeed())
		for pod, checked := range map[string]bool{
			`containers: [{name: a}]`: false,
			`containers: [{name: a, resources: {requests: {cpu: 1500m, memory: 64Gi, nvidia.com/gpu: "0"}}}]`:          false,
			`containers: [{name: a, resources: {requests: {cpu: "0"}, limits: {memory: 2Ti}}}]`:                        false,
			`containers: [{name: a, resources: {requests: {cpu: 0}}}, {name: b, resources: {limits: {cpu: 1}}}]`:       false,
			`containers: [{name: a, resources: {requests: {cpu: "0"}, limits: {cpu: "1"}}}]`:                           true,
			`containers: [{name: a}], initContainers: [{name: b, resources: {limits: {memory: "0"}}}]`:                 true,
			`containers: [{name: a, resources: {requests: {cpu: "1"}}}], resources: {requests: {cpu: "0"}}`:            true,
			`containers: [{name: a, resources: {requests: {cpu: 1m}}}, {name: b, resources: {requests: {cpu: "9E"}}}]`: true,
		} {
			spec := "spec: {queueName: kaiwo, podSets: [{name: main, count: 1, template: {spec: {" + pod + "}}}]}"
			_, err := ApplyCommand(ctx, KueueManifest("Workload", "w", spec), "--dry-run=server").Run()
			if checked {
				Expect(err).To(MatchError(ContainSubstring("queues.guard.kaiwo.silogen.ai")), pod)
			} else {
				Expect(err).NotTo(HaveOccurred(), pod)
			}
		}
	})

	It("whose child is refused with a new text each time is retried with a back-off", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("gpu").Node())
		policy := fmt.Sprintf(`# A policy whose message has the new Job's UID.
{apiVersion: v1, kind: List, items: [
  {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
    matchConstraints: {resourceRules: [{apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}]},
    validations: [{expression: "object.metadata.namespace != '%[1]s'", messageExpression: "'no to ' + object.metadata.uid"}]}},
  {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s},
    spec: {policyName: %[1]s, validationActions: [Deny]}}]}`, Namespace)
		ApplyYAML(ctx, policy)
		remove := func(ctx context.Context) error {
			_, err := Box.Kubectl(ctx, "delete", "--ignore-not-found", "-f", "-").Stdin(policy).Run()
			return err
		}
		DeferCleanup(remove)
		Eventually(ctx, func() error {
			_, err := Box.Kubectl(ctx, "-n", Namespace, "create", "job", "probe", "--image=x", "--dry-run=server").Run()
			return err
		}).Should(MatchError(ContainSubstring("no to")))

		before, err := Box.OperatorWrites()
		Expect(err).NotTo(HaveOccurred())
		job := SubmitJob(ctx, "refused", "gpus: 1")
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateError, "ChildRejected", "no to"))
		Consistently(func() (int, error) {
			all, err := Box.OperatorWrites()
			return len(slices.DeleteFunc(all[len(before):], func(resource string) bool { return resource != "jobs" })), err
		}, 3*time.Second).Should(BeNumerically("<", 8))
		Expect(remove(ctx)).To(Succeed())
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
	})

	It("on a node that is no valid resource name is left out and reported", func(ctx context.Context) {
		odd := fleet.MI300X("odd").Node()
		odd.Status.Capacity["example.com/fpga:v1"] = resource.MustParse("1")
		odd.Status.Capacity["example.com/huge"] = resource.MustParse("1e999999")
		odd.Status.Allocatable = odd.Status.Capacity
		AddNodes(ctx, odd, fleet.MI300A("other").Node())
		flavor := &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: odd.Labels[keys.NodePool]}}
		Eventually(ctx, Latest(ctx, flavor)).Should(HaveField("Annotations", HaveKeyWithValue(keys.Problem, ContainSubstring("fpga:v1"))))
		RunJob(ctx, "job", "gpuResources: {count: 8, models: [mi300x]}")
	})

	It("that succeeds as Kueue evicts it is complete, and does not queue again", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("gpu").Node())
		// The second pod is slow to end, which keeps the Job between its success and its final condition.
		job := RunJob(ctx, "job", `gpuResources: {count: 4}, job: {spec: {parallelism: 2, completions: 2, completionMode: Indexed, `+
			`successPolicy: {rules: [{succeededCount: 1}]}, `+
			`template: {metadata: {annotations: {sandbox.kaiwo.silogen.ai/slow-exit: ""}}}}}`)
		Kubectl(ctx, "annotate", "pod", PodsOf(ctx, job)[0].Name, "sandbox.kaiwo.silogen.ai/exit=0")
		child := &batchv1.Job{ObjectMeta: Named("job")}
		Eventually(ctx, Latest(ctx, child)).Should(
			HaveField("Status.Conditions", ContainElement(HaveField("Type", batchv1.JobSuccessCriteriaMet))))
		Kubectl(ctx, "patch", "node", "gpu", "--subresource=status", "-p",
			`{"status": {"conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}`)

		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateComplete, "Complete"))
		Eventually(ctx, Kubectl).WithArguments("get", "workloads", "-o", "jsonpath={..spec.active}").Should(Equal("false"))
	})

	It("that cannot be decoded, or a missing right of partitioning, stops nothing else", Slow, func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("gpu").Node())
		By("storing a policy that an earlier CRD admitted")
		const crd, field = "crd/partitioningpolicies.infrastructure.silogen.ai", "/spec/versions/0/schema/openAPIV3Schema/properties/spec"
		schema := Kubectl(ctx, "get", crd, "-o", "jsonpath={.spec.versions[0].schema.openAPIV3Schema.properties.spec}")
		replace := func(ctx context.Context, object, path, value string) {
			Kubectl(ctx, "patch", object, "--type=json", "-p", `[{"op": "replace", "path": "`+path+`", "value": `+value+`}]`)
		}
		replace(ctx, crd, field, `{"type": "object", "x-kubernetes-preserve-unknown-fields": true}`)
		DeferCleanup(replace, crd, field, schema)
		DeferCleanup(func(ctx context.Context) { Kubectl(ctx, "delete", "gpupolicy", "--all") })
		Eventually(ctx, func() error {
			_, err := ApplyCommand(ctx, InfraManifest("PartitioningPolicy", "huge", "maxParallel: 2147483648")).Run()
			return err
		}).Should(Succeed())

		By("restarting without the right to list plans")
		rules := Kubectl(ctx, "get", "clusterrole/kaiwo-operator", "-o", "jsonpath={.rules}")
		DeferCleanup(replace, "clusterrole/kaiwo-operator", "/rules", rules)
		Expect(Box.StopOperator(ctx)).To(Succeed())
		replace(ctx, "clusterrole/kaiwo-operator", "/rules", strings.ReplaceAll(rules, `"partitioningplans"`, `"nothing"`))
		Expect(Box.StartOperator(ctx, "")).To(Succeed())
		RunJob(ctx, "job", "gpus: 1")
		Eventually(ctx, func() ([]corev1.Event, error) {
			var events corev1.EventList
			err := K8s.List(ctx, &events, client.MatchingFields{"reason": "Undecodable", "involvedObject.name": "huge"})
			return events.Items, err
		}).Should(ContainElement(HaveField("Message", ContainSubstring("maxParallel"))))

		By("giving the right back")
		plan := NewPlan("late", ReferenceRule("missing"))
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		replace(ctx, "clusterrole/kaiwo-operator", "/rules", rules)
		Eventually(ctx, Latest(ctx, plan)).Should(HaveField("Status.Conditions", ContainElement(HaveField("Type", "ProfileNotFound"))))

		By("turning partitioning off")
		Expect(Box.StartOperator(ctx, "disablePartitioning: true")).To(Succeed())
		RunJob(ctx, "without", "gpus: 1")
		Expect(Fetch(ctx, Box.OperatorURL("metrics"))).To(And(ContainSubstring(`"workloads"`), Not(ContainSubstring(`"partitioning-`))))
	})
})
