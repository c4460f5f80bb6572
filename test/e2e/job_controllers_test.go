package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("With the real controllers of other kinds", Ordered, ContinueOnFailure, Slow, func() {
	// Two replicas of this fill the node big. Kueue would put their 8 GPUs on the node small, if they lacked Kaiwo's affinity.
	const request = "annotations: {" + keys.GPUResources + ": 'totalVram: 700Gi'}"
	const (
		podSpec    = "spec: {restartPolicy: Never, containers: [{name: node, image: x, resources: {requests: {cpu: 1}}}]}"
		pod        = "{" + podSpec + "}"
		askingPod  = "{metadata: {" + request + "}, " + podSpec + "}"
		trainerJob = "metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}"
		// The CPUs are text, as Kueue's webhook leaves them, or Trainer would take a second apply for a change.
		trainer = "trainer: {numNodes: 2, env: [{name: A, value: b}], resourcesPerNode: {requests: {cpu: '2'}}}"

		jobSet     = "apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet"
		mpiJob     = "apiVersion: kubeflow.org/v2beta1, kind: MPIJob"
		trainJob   = "apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob"
		appWrapper = "apiVersion: workload.codeflare.dev/v1beta2, kind: AppWrapper"
	)
	queued := func(kind, name, annotations, spec string) string {
		return fmt.Sprintf("# YAML\n{%s, metadata: {name: %s, labels: {%s: kaiwo}, %s}, spec: {%s}}",
			kind, name, keys.KueueQueue, annotations, strings.ReplaceAll(spec, "NAME", name))
	}
	gpuPods := func(ctx context.Context) []corev1.Pod {
		return slices.DeleteFunc(LivePods(ctx, nil), func(pod corev1.Pod) bool {
			devices, _ := podspec.Requests(&pod.Spec)
			return len(devices) == 0
		})
	}
	workloads := func(ctx context.Context) ([]kueue.Workload, error) {
		var list kueue.WorkloadList
		err := K8s.List(ctx, &list)
		return list.Items, err
	}
	chargedGPUs := func(ctx context.Context) (total int64) {
		GinkgoHelper()
		all, err := workloads(ctx)
		Expect(err).NotTo(HaveOccurred())
		for _, workload := range all {
			for _, set := range ptr.Deref(workload.Status.Admission, kueue.Admission{}).PodSetAssignments {
				total += set.ResourceUsage.Name(fleet.GPU, "").Value()
			}
		}
		return total
	}
	fillBig := func(name string) OmegaMatcher {
		half := And(RunOn("big", 4), HaveField("Name", HavePrefix(name)))
		return ConsistOf(half, half)
	}

	var shared *sandbox.Sandbox
	// The suite resets the cluster next, and means the shared one.
	AfterAll(func() { Connect(shared) })
	BeforeAll(func(ctx context.Context) {
		shared = Box
		UseOwnSandbox(ctx, sandbox.Options{JobControllers: true})
		AddNodes(ctx, fleet.MI300X("big").Node(), fleet.MI300A("small").Node())
		job := func(name, metadata, pod string) string {
			return fmt.Sprintf("{name: %s, template: {%s, spec: {template: %s}}}", name, metadata, pod)
		}
		for name, spec := range map[string][2]string{
			"torch":  {"torch: {}", job("node", trainerJob, pod)},
			"asking": {"torch: {}", job("node", trainerJob, askingPod)},
			"mpi":    {"mpi: {runLauncherAsNode: true}", job("launcher", trainerJob, pod) + ", " + job("node", "metadata: {}", pod)},
		} {
			Eventually(ctx, TryApply).WithArguments(fmt.Sprintf("# YAML\n{apiVersion: trainer.kubeflow.org/v1alpha1, "+
				"kind: ClusterTrainingRuntime, metadata: {name: %s}, spec: {mlPolicy: {%s}, template: {spec: {replicatedJobs: [%s]}}}}",
				name, spec[0], spec[1])).Should(Succeed())
		}
	})
	AfterEach(func(ctx context.Context) {
		Kubectl(ctx, "delete", "appwrappers,trainjobs,mpijobs,jobsets,statefulsets", "--all")
		Eventually(ctx, gpuPods).Should(BeEmpty())
		Eventually(ctx, workloads).Should(BeEmpty())
	})

	DescribeTable("Kueue charges the GPUs that the pods hold, and a second job waits for them", DependsOnKueue,
		func(ctx context.Context, kind, spec string, variables ...corev1.EnvVar) {
			first, second := queued(kind, "first", request, spec), queued(kind, "second", request, spec)
			ApplyYAML(ctx, first)
			Eventually(ctx, gpuPods).Should(fillBig("first"))
			Expect(chargedGPUs(ctx)).To(BeEquivalentTo(8))
			for _, variable := range append(variables, corev1.EnvVar{Name: "NUM_GPUS_PER_REPLICA", Value: "4"}) {
				Eventually(ctx, LivePods).WithArguments(client.MatchingLabels{}).
					Should(ContainElement(HaveField("Spec.Containers", ConsistOf(HaveField("Env", ContainElement(variable))))))
			}
			_, name, _ := strings.Cut(kind, "kind: ")
			Expect(Box.Kaiwo(ctx, "explain", name+"/first").Run()).
				To(HaveField("Stdout", ContainSubstring("It was given 4 × amd.com/gpu of 192Gi")))
			Expect(Box.Kaiwo(ctx, "explain", "-f", "-").Stdin(second).Run()).
				To(HaveField("Stdout", ContainSubstring("It gets 4 × amd.com/gpu of 192Gi")))

			ApplyYAML(ctx, second)
			Eventually(ctx, workloads).Should(ConsistOf(
				HaveField("Status.Admission", Not(BeNil())),
				HaveField("Status.Conditions", ContainElement(HaveField("Message", ContainSubstring("insufficient unused quota"))))))
			By("applying the waiting one again, which sends it without Kaiwo's fields")
			ApplyYAML(ctx, second)
			Expect(gpuPods(ctx)).To(fillBig("first"))

			Kubectl(ctx, "delete", name, "first")
			Eventually(ctx, gpuPods).Should(fillBig("second"))
		},
		// JobSet defaults the completion mode only at creation, and would refuse a second apply without it.
		Entry("a JobSet", jobSet,
			"replicatedJobs: [{name: a, replicas: 2, template: {spec: {completionMode: Indexed, template: "+pod+"}}}]"),
		Entry("an MPIJob", mpiJob, "mpiReplicaSpecs: {Launcher: {template: "+pod+"}, Worker: {replicas: 2, template: "+pod+"}}",
			corev1.EnvVar{Name: "OMPI_MCA_orte_set_default_slots", Value: "4"}),
		Entry("an MPIJob whose launcher is a worker", mpiJob,
			"runLauncherAsWorker: true, mpiReplicaSpecs: {Launcher: {template: "+pod+"}, Worker: {replicas: 1, template: "+pod+"}}"),
		Entry("a TrainJob", trainJob, "runtimeRef: {name: torch}, "+trainer),
		Entry("an AppWrapper", appWrapper, "components: [{template: {apiVersion: batch/v1, kind: Job, "+
			"metadata: {name: NAME}, spec: {parallelism: 2, template: "+pod+"}}}]"),
	)

	It("charges an AppWrapper for the request of a job inside it", func(ctx context.Context) {
		ApplyYAML(ctx, queued(appWrapper, "wrapped", "", "components: [{template: {apiVersion: batch/v1, kind: Job, "+
			"metadata: {name: NAME, annotations: {"+keys.GPUResources+": 'count: 3'}}, spec: {template: "+pod+"}}}]"))
		Eventually(ctx, gpuPods).Should(ConsistOf(RunOn("small", 3)))
		Expect(chargedGPUs(ctx)).To(BeEquivalentTo(3))
	})

	It("binds the launcher of a TrainJob with an MPI runtime, once a patch names it", func(ctx context.Context) {
		ApplyYAML(ctx, queued(trainJob, "mpi", request, "runtimeRef: {name: mpi}, "+trainer+", runtimePatches: "+
			"[{manager: example.com/me, trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{name: launcher}]}}}}]"))
		Eventually(ctx, gpuPods).Should(fillBig("mpi"))
		Expect(chargedGPUs(ctx)).To(BeEquivalentTo(8))
	})

	It("gives no GPUs for a request that Kueue has not counted", DependsOnKueue, func(ctx context.Context) {
		By("in a TrainJob's runtime")
		ApplyYAML(ctx, queued(trainJob, "late", "", "runtimeRef: {name: asking}, "+trainer))
		Eventually(ctx, Kubectl).WithArguments("get", "events").Should(ContainSubstring("Kueue counts the GPUs of TrainJob late"))

		By("in a component that has no pod set")
		Expect(TryApply(ctx, queued(appWrapper, "hidden", "", "components: ["+
			"{template: {apiVersion: v1, kind: Pod, metadata: {name: a}, "+podSpec+"}}, "+
			"{template: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: b}, spec: {template: "+askingPod+"}}}]"))).
			To(MatchError(ContainSubstring("does not expand a DaemonSet")))

		By("added to a component that runs")
		ApplyYAML(ctx, queued(appWrapper, "plain", "", "components: [{template: {apiVersion: apps/v1, kind: Deployment, "+
			"metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, "+
			strings.Replace(podSpec, "Never", "Always", 1)+"}}}}]"))
		Eventually(ctx, LivePods).WithArguments(client.MatchingLabels{"app": "web"}).Should(ConsistOf(RunOn("small", 0)))
		_, err := Box.Kubectl(ctx, "annotate", "deployment/web", keys.GPUResources+"=count: 8").Run()
		Expect(err).To(MatchError(ContainSubstring("Kueue counts the GPUs of AppWrapper plain")))
		Expect(gpuPods(ctx)).To(BeEmpty())
	})

	// Its controller cannot be installed as a Go module, so this makes the StatefulSet as that does.
	It("expands a Notebook, whose StatefulSet then stays as it is made", func(ctx context.Context) {
		ApplyYAML(ctx, `# YAML
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: notebooks.kubeflow.org},
  spec: {group: kubeflow.org, scope: Namespaced, names: {kind: Notebook, plural: notebooks}, versions: [{name: v1, served: true,
    storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {template: {type: object,
      properties: {spec: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}}}}]}}`, "--validate=false")
		manifest := queued("apiVersion: kubeflow.org/v1, kind: Notebook", "lab", request,
			"template: {spec: {containers: [{name: lab, image: x}]}}")
		Eventually(ctx, TryApply).WithArguments(manifest).Should(Succeed())
		AddNodes(ctx, fleet.MI325X("better").Node())
		ApplyYAML(ctx, manifest)

		notebook := &unstructured.Unstructured{}
		Expect(notebook.UnmarshalJSON([]byte(Kubectl(ctx, "get", "notebook", "lab", "-o", "json")))).To(Succeed())
		set := &appsv1.StatefulSet{ObjectMeta: Named("lab")}
		set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(notebook, notebook.GroupVersionKind())}
		template, _, _ := unstructured.NestedMap(notebook.Object, "spec", "template")
		Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(template, &set.Spec.Template)).To(Succeed())
		set.Spec.Template.Labels, set.Spec.Template.Annotations = notebook.GetLabels(), notebook.GetAnnotations()
		set.Spec.Template.Labels["notebook-name"] = "lab"
		set.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"notebook-name": "lab"}}
		wanted := set.Spec.Template.Spec.DeepCopy()
		Expect(K8s.Create(ctx, set)).To(Succeed())
		Edit(ctx, set, func() { set.Spec.Template.Spec = *wanted })
		Expect(set.Generation).To(BeEquivalentTo(1))

		Eventually(ctx, gpuPods).Should(ConsistOf(RunOn("big", 4)))
		Expect(chargedGPUs(ctx)).To(BeEquivalentTo(4))
		Expect(Box.Kaiwo(ctx, "explain", "notebook/lab").Run()).To(HaveField("Stdout", ContainSubstring("It was given 4 ×")))
	})
})
