//go:build linux

package node_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/node"
)

var _ = Describe("The webhooks", func() {
	// The released operator closes its port as soon as it gets SIGTERM, and no later chart can change a pod that already runs.
	// Going first spares the suite a downgrade.
	It("fail no admission in a helm upgrade from the last release, but those sent to its pods as they stop", SpecPriority(1),
		func(ctx context.Context) {
			install(ctx, node.Released)
			released, err := podsIn(ctx, OperatorNamespace)()
			Expect(err).NotTo(HaveOccurred())
			stream := startAdmissions(ctx)

			Expect(cluster.InstallKaiwo(ctx, node.WorkingTree)).To(Succeed())
			Eventually(ctx, podsIn(ctx, OperatorNamespace)).Should(HaveEach(
				HaveField("Spec.Containers", ConsistOf(HaveField("Image", "kaiwo:dev")))))

			for _, failed := range stream.finish(ctx) {
				Expect(failed.Cause).To(MatchRegexp(`dial tcp|EOF|connection reset|broken pipe|closed idle connection`))
				Expect(stopTimes(ctx, released)).To(ContainElement(BeTemporally("~", failed.Sent, 3*time.Second)), failed.Cause)
			}
		})

	It("fail no admission in a helm upgrade that replaces the working tree's pods", func(ctx context.Context) {
		install(ctx, node.WorkingTree)
		stream := startAdmissions(ctx)

		Expect(cluster.InstallKaiwo(ctx, node.WorkingTree, "priorityClassName=system-cluster-critical")).To(Succeed())
		Eventually(ctx, podsIn(ctx, OperatorNamespace)).Should(HaveEach(HaveField("Spec.PriorityClassName", "system-cluster-critical")))

		Expect(stream.finish(ctx)).To(BeEmpty())
	})

	It("fail no admission while their certificate is renewed", func(ctx context.Context) {
		install(ctx, node.WorkingTree)
		stream := startAdmissions(ctx)

		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: OperatorNamespace, Name: "kaiwo-webhook-server-cert"}}
		var old, ca []byte
		Edit(ctx, secret, func() {
			old, ca = secret.Data[corev1.TLSCertKey], secret.Data["ca.crt"]
			delete(secret.Data, corev1.TLSCertKey)
		})
		Eventually(ctx, Latest(ctx, secret)).Should(HaveField("Data", HaveKeyWithValue(corev1.TLSCertKey, Not(Equal(old)))))
		Eventually(ctx, podsIn(ctx, OperatorNamespace)).Should(HaveEach(WithTransform(
			func(pod corev1.Pod) ([]byte, error) { return servedCertificate(ctx, pod, ca) },
			Equal(secret.Data[corev1.TLSCertKey]))))

		// The API server checks a certificate only as it connects, so a new connection would need these.
		Expect(strings.Fields(Kubectl(ctx, "get", "mutatingwebhookconfigurations,validatingwebhookconfigurations",
			"--selector=app.kubernetes.io/name=kaiwo", "--output=jsonpath={..caBundle}"))).To(
			HaveEach(base64.StdEncoding.EncodeToString(ca)))
		Expect(stream.finish(ctx)).To(BeEmpty())
	})
})

// stopTimes returns when, to the second, the kubelet told each of these pods to stop.
func stopTimes(ctx context.Context, pods []corev1.Pod) (times []time.Time) {
	GinkgoHelper()
	for _, pod := range pods {
		var events corev1.EventList
		Expect(K8s.List(ctx, &events, client.MatchingFields{"involvedObject.uid": string(pod.UID), "reason": "Killing"})).To(Succeed())
		Expect(events.Items).NotTo(BeEmpty())
		times = append(times, events.Items[0].FirstTimestamp.Time)
	}
	return times
}

// servedCertificate returns, as PEM, the certificate that one replica of the operator serves. It must be signed by the CA.
func servedCertificate(ctx context.Context, pod corev1.Pod, ca []byte) ([]byte, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, ServerName: "kaiwo-webhook-service." + OperatorNamespace + ".svc"}}
	connection, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(pod.Status.PodIP, "9443"))
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	served := connection.(*tls.Conn).ConnectionState().PeerCertificates[0]
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: served.Raw}), nil
}

// admitOnce sends, as dry runs, one object through the mutating webhook and one through the validating webhook.
func admitOnce(ctx context.Context) error {
	job := &kaiwo.KaiwoJob{ObjectMeta: Named("admitted")}
	job.Spec.Image, job.Spec.GPUs = node.Busybox, 1
	// The namespace default has no Pod Security for this pod to meet.
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault, Name: "admitted",
			Labels:      map[string]string{"kueue.x-k8s.io/queue-name": DefaultQueue},
			Annotations: map[string]string{"kaiwo.silogen.ai/gpu-resources": "count: 1"},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: node.Busybox}}},
	}
	if err := errors.Join(K8s.Create(ctx, job, client.DryRunAll), K8s.Create(ctx, pod, client.DryRunAll)); err != nil {
		return err
	}
	if _, expanded := pod.Spec.Containers[0].Resources.Limits[fleet.GPU]; !expanded {
		return errors.New("the pod was admitted without its GPU")
	}
	return nil
}

// admissions is a steady stream of calls to both webhooks, none of which is tried again.
type admissions struct {
	sent     atomic.Int32
	stop     func()
	failures []failure // Read only after stop.
}

type failure struct {
	Sent  time.Time
	Cause string
}

// startAdmissions calls admitOnce up to 20 times a second, until finish is called or the spec ends.
func startAdmissions(ctx context.Context) *admissions {
	sending, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	a := &admissions{stop: func() { cancel(); sender.Wait() }}
	DeferCleanup(a.stop)
	sender.Go(func() {
		wait.NonSlidingUntilWithContext(sending, func(context.Context) {
			sent := time.Now()
			if err := admitOnce(ctx); err != nil {
				a.failures = append(a.failures, failure{Sent: sent, Cause: err.Error()})
			}
			a.sent.Add(1)
		}, 50*time.Millisecond)
	})
	return a
}

// finish sends a few more, so that the state at the end is tried too, and returns the failures.
func (a *admissions) finish(ctx context.Context) []failure {
	GinkgoHelper()
	Eventually(ctx, a.sent.Load).Should(BeNumerically(">", a.sent.Load()+20))
	a.stop()
	GinkgoWriter.Printf("%d of %d pairs of admissions failed.\n", len(a.failures), a.sent.Load())
	return a.failures
}
