package e2e

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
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

var _ = Describe("Through outages", Slow, func() {
	It("a stream of jobs loses none and runs none twice, and every object is repaired", func(ctx context.Context) {
		const flavor = "mi300a-8x128gi-128c-1536gi"
		AddNodes(ctx, fleet.MI300A("small").Node(), fleet.MI300X("big").Node())
		jobs := StartJobStream(ctx)
		jobs.AwaitProgress(ctx)

		By("rotating the certificate")
		old, err := ServedCertificate(ctx)
		Expect(err).NotTo(HaveOccurred())
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: OperatorNamespace, Name: "kaiwo-webhook-server-cert"}}
		Edit(ctx, secret, func() { delete(secret.Data, corev1.TLSCertKey) })
		Eventually(ctx, Latest(ctx, secret)).Should(HaveField("Data", HaveKey(corev1.TLSCertKey)))
		jobs.AwaitProgress(ctx)
		Expect(Box.RemountCertificate(ctx)).To(Succeed())
		Eventually(ctx, ServedCertificate).ShouldNot(Equal(old))

		By("admitting through a replica that does not lead")
		Expect(Box.StartStandby(ctx)).To(Succeed())
		jobs.AwaitProgress(ctx)
		By("killing the leader")
		Expect(Box.KillOperator(ctx)).To(Succeed())
		Box.PromoteStandby()
		jobs.AwaitProgress(ctx)
		Expect(jobs.Refused.Load()).To(BeZero(), "no admission should have failed so far")

		By("restarting Kueue")
		Expect(Box.RestartKueue(ctx)).To(Succeed())
		jobs.AwaitProgress(ctx)

		By("restarting the API server")
		Expect(Box.RestartAPIServer(ctx)).To(Succeed())
		Expect(Box.StartOperator(ctx, "")).To(Succeed()) // As a kubelet would, if it lost its lease meanwhile.
		jobs.AwaitProgress(ctx)

		By("deleting a flavor and the default queue")
		queue := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: DefaultQueue}}
		deleted := []client.Object{&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: flavor}}, queue}
		for _, object := range deleted {
			Expect(K8s.Delete(ctx, object)).To(Succeed())
			jobs.AwaitProgress(ctx)
		}
		jobs.Stop()
		// Kueue keeps a deleted flavor, and it keeps working, for as long as work holds it.
		for _, object := range deleted {
			Eventually(ctx, Latest(ctx, object)).Should(WithTransform(client.Object.GetDeletionTimestamp, BeNil()))
		}

		total := int(jobs.Accepted.Load())
		Eventually(func() ([]kaiwo.KaiwoJob, error) {
			var list kaiwo.KaiwoJobList
			err := K8s.List(ctx, &list, client.InNamespace(Namespace))
			return list.Items, err
		}).WithTimeout(3 * time.Minute).Should(And(HaveLen(total), HaveEach(HaveField("Status.Status", kaiwo.StateComplete))))
		var children batchv1.JobList
		Expect(K8s.List(ctx, &children, client.InNamespace(Namespace))).To(Succeed())
		Expect(children.Items).To(And(HaveLen(total), HaveEach(HaveField("Status.Succeeded", int32(1)))))
		Expect(LivePods(ctx, client.MatchingLabels{keys.Type: "job"})).To(HaveLen(total))
		Expect(PodsEverMade(ctx)).To(HaveEach(1))
		Eventually(ctx, Latest(ctx, queue)).Should(WithTransform(func(queue *kueue.ClusterQueue) int64 {
			quota := NominalQuota(queue, flavor, fleet.GPU)
			return quota.Value()
		}, BeEquivalentTo(8)))
	})

	It("the operator waits for Kueue, says so, and starts when it comes", func(ctx context.Context) {
		bare, err := sandbox.Start(ctx,
			sandbox.Options{Dir: GinkgoT().TempDir(), Fleet: "../fleet/demo.yaml", WithoutKueue: true, SingleThreaded: true})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(bare.Stop)
		Eventually(ctx, Fetch).WithArguments(bare.OperatorURL("readyz")).Should(HavePrefix("503 waiting for Kueue"))
		Expect(Fetch(ctx, bare.OperatorURL("healthz"))).To(HavePrefix("200"))
		Eventually(bare.OperatorLogTail).Should(ContainSubstring("Waiting for Kueue"))
		output, _ := bare.Kaiwo(ctx, "doctor").Run()
		Expect(output).To(And(HaveField("ExitCode", 1), HaveField("Stdout", MatchRegexp("kueue +failed +Install Kueue"))))

		Expect(bare.InstallKueue(ctx)).To(Succeed())
		Eventually(ctx, func(ctx context.Context) error {
			_, err := bare.Kubectl(ctx, "get", "clusterqueue", DefaultQueue).Run()
			return err
		}).Should(Succeed())
	})
})
