package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// theirKueue is a set-up from before Kaiwo, in which a LocalQueue is what grants access.
const theirKueue = `# YAML
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: theirs}, spec: {nodeLabels: {rack: gpu}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: research}, spec: {namespaceSelector: {}, resourceGroups: [
  {coveredResources: [cpu, memory, amd.com/gpu], flavors: [{name: theirs, resources: [
    {name: cpu, nominalQuota: 512}, {name: memory, nominalQuota: 6Ti}, {name: amd.com/gpu, nominalQuota: 32}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: default}, spec: {clusterQueue: research}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: old, labels: {kueue.x-k8s.io/queue-name: default}}, spec: {template: {spec: {
  restartPolicy: Never, containers: [{name: main, image: main, resources: {limits: {amd.com/gpu: 8}}}]}}}}`

// previewed is the part of the JSON of `kaiwo preview` that the spec reads.
type previewed struct {
	Access  string
	Gains   []any
	Changes []struct {
		Action, Kind, Name string
		Object             json.RawMessage
	}
	Nodes []struct {
		Name   string
		Labels map[string]string
	}
}

var _ = Describe("Installing beside an existing Kueue", DependsOnKueue, func() {
	const flavor = "mi300x-8x192gi-128c-1536gi"

	queue := func(name string) *kueue.ClusterQueue {
		return &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	haveSixteenGPUs := WithTransform(func(queue *kueue.ClusterQueue) int64 {
		return new(NominalQuota(queue, flavor, fleet.GPU)).Value()
	}, BeEquivalentTo(16))
	preview := func(ctx context.Context) (report previewed) {
		GinkgoHelper()
		output, err := Box.Kaiwo(ctx, "preview", "-o", "json").Run()
		Expect(err).NotTo(HaveOccurred())
		Expect(json.Unmarshal([]byte(output.Stdout), &report)).To(Succeed())
		return report
	}
	// expectWritten compares the cluster with a preview. The API server adds defaults to what is written.
	expectWritten := func(ctx context.Context, report previewed) {
		GinkgoHelper()
		for _, change := range report.Changes {
			Expect(change.Action).To(Equal("create"))
			Eventually(func() error {
				_, err := Box.Kubectl(ctx, "get", change.Kind, change.Name).Run()
				return err
			}).Should(Succeed())
			if change.Kind != "Topology" {
				Eventually(func() (sandbox.Output, error) {
					return Box.Kubectl(ctx, "diff", "--server-side", "--filename", "-").Stdin(string(change.Object)).Run()
				}).Should(HaveField("Stdout", BeEmpty()))
			}
		}
		for _, labelled := range report.Nodes {
			for key, value := range labelled.Labels {
				Eventually(ctx, Latest(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: labelled.Name}})).
					Should(HaveField("Labels", HaveKeyWithValue(key, value)))
			}
		}
	}
	var savedFiles string
	BeforeEach(func() { savedFiles = GinkgoT().TempDir() })
	// follow runs the commands of one section of the admin's guide.
	follow := func(ctx context.Context, section string) (stdout string) {
		GinkgoHelper()
		guide, err := os.ReadFile("../../docs/admin.md")
		Expect(err).NotTo(HaveOccurred())
		_, text, _ := strings.Cut(string(guide), "\n## "+section+"\n")
		text, _, _ = strings.Cut(text, "\n## ")
		blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1)
		Expect(blocks).NotTo(BeEmpty())
		for _, block := range blocks {
			output, err := Box.Shell(ctx, "cd '"+savedFiles+"'\n"+block[1]).Run()
			Expect(err).NotTo(HaveOccurred())
			stdout += output.Stdout
		}
		return stdout
	}

	It("writes what the preview said, lets nobody in, and follows the admin's guide from there", Slow, func(ctx context.Context) {
		UseOwnSandbox(ctx, sandbox.Options{})
		Eventually(ctx, Latest(ctx, queue(DefaultQueue))).Should(HaveField("Name", DefaultQueue))
		Expect(Box.StopOperator(ctx)).To(Succeed())
		Kubectl(ctx, "delete", "clusterqueues,topologies", "--all")
		for i := range 6 {
			Expect(K8s.Create(ctx, fleet.MI300X(fmt.Sprint("gpu-", i)).Label("rack", "gpu").Node())).To(Succeed())
		}
		Kubectl(ctx, "create", "namespace", "sandbox")
		ApplyYAML(ctx, theirKueue)
		Eventually(ctx, RunningPods).Should(Equal(1))
		Kubectl(ctx, "wait", "--for=jsonpath={.status.reservingWorkloads}=1", "clusterqueue/research")
		old := LivePods(ctx, nil)[0].UID

		Expect(follow(ctx, "Before you install")).To(And(ContainSubstring("No namespace gains"), ContainSubstring("The flavor theirs")))
		report := preview(ctx)
		Expect(report).To(And(HaveField("Access", "Closed"), HaveField("Gains", BeEmpty()), HaveField("Changes", HaveLen(3)),
			HaveField("Nodes", HaveLen(6))))
		Expect(Box.StartOperator(ctx, "")).To(Succeed())
		expectWritten(ctx, report)
		Eventually(ctx, preview).Should(And(HaveField("Changes", BeEmpty()), HaveField("Nodes", BeEmpty())))
		Expect(follow(ctx, "A new cluster")).To(MatchRegexp("sharing +warning +The flavor theirs"))

		By("serving a namespace through its own queue, and no other through any")
		job := RunJob(ctx, "train", "gpuResources: {totalVram: 230Gi}")
		Expect(Kubectl(ctx, "get", "job", "train", "--show-labels")).To(ContainSubstring(keys.KueueQueue + "=default"))
		Namespace = "sandbox"
		outsider := SubmitJob(ctx, "train", "gpus: 1")
		Eventually(ctx, Latest(ctx, outsider)).Should(BeIn(kaiwo.StateError, "QueueClosed", keys.DefaultQueue))
		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "sneak", "gpus: 1, clusterQueue: research"))).
			Should(BeIn(kaiwo.StateError, "QueueClosed", "no LocalQueue"))
		Kubectl(ctx, "delete", "kaiwojob", "sneak")
		ApplyYAML(ctx, strings.Replace(theirKueue[strings.LastIndex(theirKueue, "---"):], "name: default", "name: research", 1))
		Eventually(func() string { return Kubectl(ctx, "get", "workloads") }).Should(ContainSubstring("research"))
		Consistently(func() string { return Kubectl(ctx, "get", "localqueues", "-o", "name") }).Should(BeEmpty())
		Kubectl(ctx, "delete", "job", "old")

		By("moving their queue once its work has ended")
		Expect(follow(ctx, "A cluster that has Kueue already")).To(ContainSubstring("replace the quota in theirs"))
		Eventually(ctx, Latest(ctx, outsider)).Should(BeRunning())
		Namespace = metav1.NamespaceDefault
		Eventually(ctx, Latest(ctx, queue("research"))).
			Should(HaveField("Annotations",
				HaveKeyWithValue(keys.Problem, ContainSubstring("running work holds quota in the flavor theirs"))))
		Expect(LivePods(ctx, nil)).To(ContainElement(HaveField("UID", old)))
		EndPodsWith(ctx, "0")
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateComplete, "Complete"))
		Eventually(ctx, Latest(ctx, queue("research"))).Should(haveSixteenGPUs)
		moved := queue("research")
		Expect(Latest(ctx, moved)()).NotTo(BeNil())
		Eventually(ctx, EventsOf(ctx, moved)).Should(ContainElement(MatchRegexp(`^QuotaReplaced: .*theirs \(512 cpu`)))

		By("leaving the queue alone while work holds the flavor that an old manifest has put back")
		Expect(Box.StopOperator(ctx)).To(Succeed())
		Kubectl(ctx, "delete", "job", "old")
		ApplyYAML(ctx, theirKueue)
		Kubectl(ctx, "wait", "--for=jsonpath={.status.flavorsReservation[0].name}=theirs", "clusterqueue/research")
		Kubectl(ctx, "wait", "--for=jsonpath={.status.reservingWorkloads}=1", "clusterqueue/research")
		Expect(Box.StartOperator(ctx, "")).To(Succeed())
		Eventually(ctx, Latest(ctx, queue("research"))).Should(And(Not(haveSixteenGPUs),
			HaveField("Annotations", HaveKeyWithValue(keys.Problem, ContainSubstring("running work holds quota")))))
		Kubectl(ctx, "delete", "job", "old")
		Eventually(ctx, Latest(ctx, queue("research"))).Should(haveSixteenGPUs)

		By("letting no other namespace into the moved queue")
		Namespace = "sandbox"
		ApplyYAML(ctx, strings.Replace(theirKueue[strings.LastIndex(theirKueue, "---"):], "name: default", "name: research", 1))
		Eventually(func() string { return Kubectl(ctx, "get", "workloads") }).Should(ContainSubstring("research"))
		Consistently(func() string { return Kubectl(ctx, "get", "localqueues", "-o", "name") }).ShouldNot(ContainSubstring("research"))
		Kubectl(ctx, "delete", "job", "old")
		Namespace = metav1.NamespaceDefault

		By("applying a team's queue twice")
		follow(ctx, "Teams")
		Eventually(ctx, Latest(ctx, queue("vision"))).Should(haveSixteenGPUs)
		for _, section := range []string{"Teams", "Fair sharing", "Upgrading nodes"} {
			follow(ctx, section)
		}
		Eventually(ctx, Latest(ctx, queue(DefaultQueue))).Should(haveSixteenGPUs)
		Kubectl(ctx, "annotate", "clusterqueue/vision", keys.QuotaLend+"=50%", keys.QuotaFlavors+"=mi300x-*")
		follow(ctx, "Backing out")
		Eventually(ctx, Latest(ctx, queue("vision"))).Should(And(haveSixteenGPUs,
			HaveField("Annotations", Not(HaveKey(HavePrefix(keys.Prefix))))))
		Expect(Kubectl(ctx, "get", "clusterqueue/research", "-o", "jsonpath={.spec..flavors[*].name}")).To(Equal("theirs"))

		By("bringing a deleted default queue back as it was")
		Expect(K8s.Delete(ctx, outsider, client.PropagationPolicy(metav1.DeletePropagationForeground))).To(Succeed())
		edited := queue(DefaultQueue)
		Edit(ctx, edited, func() { edited.Spec.NamespaceSelector.MatchLabels["tier"] = "gold" })
		Expect(K8s.Delete(ctx, edited)).To(Succeed())
		Eventually(ctx, Latest(ctx, queue(DefaultQueue))).
			Should(And(HaveField("UID", Not(Equal(edited.UID))), HaveField("Spec.NamespaceSelector", Equal(edited.Spec.NamespaceSelector))))
	})
})
