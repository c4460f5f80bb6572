package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// fetch returns the status and body of an answer, such as "200 ok".
func fetch(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, body), err
}

// stream submits KaiwoJobs that end at once, as a user would: each until it is accepted.
type stream struct {
	accepted, refused atomic.Int32
	stop              func()
}

func startStream(ctx context.Context) *stream {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	s := &stream{stop: func() { cancel(); running.Wait() }}
	DeferCleanup(s.stop)
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			job := &kaiwo.KaiwoJob{ObjectMeta: named(fmt.Sprint("job-", s.accepted.Load()))}
			job.Annotations = map[string]string{sandbox.ExitAnnotation: "0"}
			job.Spec.GPUResources = &kaiwo.GPUResources{TotalVRAM: new(intstr.FromString("230Gi"))}
			if client.IgnoreAlreadyExists(k8s.Create(context.WithoutCancel(ctx), job)) == nil {
				s.accepted.Add(1)
			} else {
				s.refused.Add(1)
			}
		}, time.Second)
	})
	return s
}

// goesOn waits until a job that is submitted from now on has completed.
func (s *stream) goesOn(ctx context.Context) {
	GinkgoHelper()
	next := &kaiwo.KaiwoJob{ObjectMeta: named(fmt.Sprint("job-", s.accepted.Load()+1))}
	Eventually(ctx, latest(ctx, next)).WithTimeout(3 * time.Minute).Should(HaveField("Status.Status", kaiwo.StateComplete))
}

func servedCertificate(ctx context.Context) (string, error) {
	// The API server verifies it. This only looks at which one it is.
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}
	connection, err := dialer.DialContext(ctx, "tcp", box.WebhookAddress())
	if err != nil {
		return "", err
	}
	defer connection.Close()
	return string(connection.(*tls.Conn).ConnectionState().PeerCertificates[0].Signature), nil
}

var _ = Describe("Under faults", func() {
	It("a stream of jobs loses none and runs none twice, and every object is repaired", func(ctx context.Context) {
		const flavor = "mi300a-8x128gi-128c-1536gi"
		addNodes(ctx, fleet.MI300A("small").Node(), fleet.MI300X("big").Node())
		jobs := startStream(ctx)
		jobs.goesOn(ctx)

		By("rotating the certificate")
		old, err := servedCertificate(ctx)
		Expect(err).NotTo(HaveOccurred())
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "kaiwo-system", Name: "kaiwo-webhook-server-cert"}}
		edit(ctx, secret, func() { delete(secret.Data, corev1.TLSCertKey) })
		Eventually(ctx, latest(ctx, secret)).Should(HaveField("Data", HaveKey(corev1.TLSCertKey)))
		jobs.goesOn(ctx)
		Expect(box.RemountCertificate(ctx)).To(Succeed())
		Eventually(ctx, servedCertificate).ShouldNot(Equal(old))

		By("admitting through a replica that does not lead")
		Expect(box.StartStandby(ctx)).To(Succeed())
		jobs.goesOn(ctx)
		By("killing the leader")
		Expect(box.KillOperator(ctx)).To(Succeed())
		box.PromoteStandby()
		jobs.goesOn(ctx)
		Expect(jobs.refused.Load()).To(BeZero(), "no admission should have failed so far")

		By("restarting Kueue")
		Expect(box.RestartKueue(ctx)).To(Succeed())
		jobs.goesOn(ctx)

		By("restarting the API server")
		Expect(box.RestartAPIServer(ctx)).To(Succeed())
		Expect(box.StartOperator(ctx, "")).To(Succeed()) // As a kubelet would, if it lost its lease meanwhile.
		jobs.goesOn(ctx)

		By("deleting a flavor and the default queue")
		queue := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: defaultQueue}}
		deleted := []client.Object{&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: flavor}}, queue}
		for _, object := range deleted {
			Expect(k8s.Delete(ctx, object)).To(Succeed())
			jobs.goesOn(ctx)
		}
		jobs.stop()
		// Kueue keeps a deleted flavor, and it keeps working, for as long as work holds it.
		for _, object := range deleted {
			Eventually(ctx, latest(ctx, object)).Should(WithTransform(client.Object.GetDeletionTimestamp, BeNil()))
		}

		total := int(jobs.accepted.Load())
		Eventually(func() ([]kaiwo.KaiwoJob, error) {
			var list kaiwo.KaiwoJobList
			err := k8s.List(ctx, &list, client.InNamespace(namespace))
			return list.Items, err
		}).WithTimeout(3 * time.Minute).Should(And(HaveLen(total), HaveEach(HaveField("Status.Status", kaiwo.StateComplete))))
		var children batchv1.JobList
		Expect(k8s.List(ctx, &children, client.InNamespace(namespace))).To(Succeed())
		Expect(children.Items).To(And(HaveLen(total), HaveEach(HaveField("Status.Succeeded", int32(1)))))
		Expect(livePods(ctx, client.MatchingLabels{keys.Type: "job"})).To(HaveLen(total))
		Expect(podsEverMade(ctx)).To(HaveEach(1))
		Eventually(ctx, latest(ctx, queue)).Should(WithTransform(func(queue *kueue.ClusterQueue) int64 {
			quota := nominalQuota(queue, flavor, fleet.GPU)
			return quota.Value()
		}, BeEquivalentTo(8)))
	})

	It("the operator waits for Kueue, says so, and starts when it comes", func(ctx context.Context) {
		bare, err := sandbox.Start(ctx, sandbox.Options{Dir: GinkgoT().TempDir(), Fleet: "../fleet/demo.yaml", WithoutKueue: true})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(bare.Stop)
		Eventually(ctx, fetch).WithArguments(bare.OperatorURL("readyz")).Should(HavePrefix("503 waiting for Kueue"))
		Expect(fetch(ctx, bare.OperatorURL("healthz"))).To(HavePrefix("200"))
		Expect(bare.OperatorLogTail()).To(ContainSubstring("Waiting for Kueue"))
		output, _ := bare.Kaiwo(ctx, "doctor").Run()
		Expect(output).To(And(HaveField("ExitCode", 1), HaveField("Stdout", MatchRegexp("kueue +failed +Install Kueue"))))

		Expect(bare.InstallKueue(ctx)).To(Succeed())
		Eventually(ctx, func(ctx context.Context) error {
			_, err := bare.Kubectl(ctx, "get", "clusterqueue", defaultQueue).Run()
			return err
		}).Should(Succeed())
	})
})
