package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("The installation", func() {
	It("has a pod that passes the restricted Pod Security Standard", func(ctx context.Context) {
		var deployment appsv1.Deployment
		Expect(K8s.Get(ctx, client.ObjectKey{Namespace: OperatorNamespace, Name: "kaiwo-operator"}, &deployment)).To(Succeed())
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: OperatorNamespace, Name: "operator"},
			Spec:       deployment.Spec.Template.Spec,
		}
		Expect(K8s.Create(ctx, pod.DeepCopy(), client.DryRunAll)).To(Succeed())

		pod.Spec.SecurityContext = nil
		Expect(K8s.Create(ctx, pod, client.DryRunAll)).To(MatchError(ContainSubstring("violates PodSecurity")))
	})

	It("keeps its certificate and CA bundles when it is applied again", func(ctx context.Context) {
		By("stopping the operator, which would repair any damage")
		Expect(Box.StopOperator(ctx)).To(Succeed())

		Expect(Box.Kubectl(ctx, "apply", "--kustomize", "../../config/default").Run()).Error().NotTo(HaveOccurred())
		// Its pods would land on the nodes of later specs.
		Kubectl(ctx, "scale", "--namespace", OperatorNamespace, "deployment/kaiwo-operator", "--replicas=0")

		var secret corev1.Secret
		Expect(K8s.Get(ctx, client.ObjectKey{Namespace: OperatorNamespace, Name: "kaiwo-webhook-server-cert"}, &secret)).To(Succeed())
		Expect(secret.Data).To(HaveKeyWithValue("ca.crt", Not(BeEmpty())))
		trustTheCA := HaveEach(HaveField("ClientConfig.CABundle", secret.Data["ca.crt"]))
		var mutating admissionv1.MutatingWebhookConfiguration
		Expect(K8s.Get(ctx, client.ObjectKey{Name: "kaiwo-mutating-webhook-configuration"}, &mutating)).To(Succeed())
		Expect(mutating.Webhooks).To(trustTheCA)
		var validating admissionv1.ValidatingWebhookConfiguration
		Expect(K8s.Get(ctx, client.ObjectKey{Name: "kaiwo-validating-webhook-configuration"}, &validating)).To(Succeed())
		Expect(validating.Webhooks).To(trustTheCA)
	})

	It("is removed without its CRDs, and so without its workloads", func(ctx context.Context) {
		output, err := Box.Kubectl(ctx, "delete", "--kustomize", "../../config/operator", "--dry-run=server", "--output=name").Run()
		Expect(err).NotTo(HaveOccurred())
		Expect(output.Stdout).To(And(
			ContainSubstring("deployment.apps/kaiwo-operator"), ContainSubstring("kaiwo-mutating-webhook-configuration"),
			Not(ContainSubstring("customresourcedefinition")),
		))
	})

	It("does not let the operator read other namespaces' Secrets", func(ctx context.Context) {
		_, err := Box.Kubectl(ctx, "get", "secrets", "--namespace", Namespace,
			"--as", "system:serviceaccount:"+OperatorNamespace+":kaiwo-operator").Run()
		Expect(err).To(MatchError(ContainSubstring("Forbidden")))
	})
})
