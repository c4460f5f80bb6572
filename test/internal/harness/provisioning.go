package harness

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	autoscaling "k8s.io/autoscaler/cluster-autoscaler/apis/provisioningrequest/autoscaling.x-k8s.io/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// AddProvisioningCheck makes an active AdmissionCheck that asks Cluster Autoscaler for nodes. After a failure Kueue asks once
// more, a second later, and after another it deactivates the Workload.
func AddProvisioningCheck(ctx context.Context, name string) {
	GinkgoHelper()
	Expect(K8s.Create(ctx, &kueue.ProvisioningRequestConfig{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: kueue.ProvisioningRequestConfigSpec{
			ProvisioningClassName: autoscaling.ProvisioningClassBestEffortAtomicScaleUp,
			RetryStrategy: &kueue.ProvisioningRequestRetryStrategy{
				BackoffLimitCount: new(int32(1)), BackoffBaseSeconds: new(int32(1)),
			},
		},
	})).To(Succeed())
	check := &kueue.AdmissionCheck{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.AdmissionCheckSpec{
		ControllerName: kueue.ProvisioningRequestControllerName,
		Parameters: &kueue.AdmissionCheckParametersReference{
			APIGroup: kueue.GroupVersion.Group, Kind: "ProvisioningRequestConfig", Name: name,
		},
	}}
	Expect(K8s.Create(ctx, check)).To(Succeed())
	Eventually(ctx, Latest(ctx, check)).Should(HaveField("Status.Conditions", ContainElement(And(
		HaveField("Type", kueue.AdmissionCheckActive), HaveField("Status", metav1.ConditionTrue)))))
}

// AwaitProvisioningRequest returns a request in the spec's namespace that has no answer yet.
func AwaitProvisioningRequest(ctx context.Context) *autoscaling.ProvisioningRequest {
	GinkgoHelper()
	var unanswered []autoscaling.ProvisioningRequest
	Eventually(ctx, func() ([]autoscaling.ProvisioningRequest, error) {
		var requests autoscaling.ProvisioningRequestList
		err := K8s.List(ctx, &requests, client.InNamespace(Namespace))
		return requests.Items, err
	}).Should(ContainElement(HaveField("Status.Conditions", BeEmpty()), &unanswered))
	return &unanswered[0]
}

// Provision answers a request as Cluster Autoscaler does when it has scaled up. Without nodes, they are still to come.
func Provision(ctx context.Context, request *autoscaling.ProvisioningRequest, nodes ...*corev1.Node) {
	GinkgoHelper()
	for _, node := range nodes {
		Expect(K8s.Create(ctx, node)).To(Succeed())
	}
	answer(ctx, request, autoscaling.Provisioned, "The nodes were asked for")
}

// FailProvisioning answers that a request will get no nodes.
func FailProvisioning(ctx context.Context, request *autoscaling.ProvisioningRequest) {
	GinkgoHelper()
	answer(ctx, request, autoscaling.Failed, "The cloud has no such nodes")
}

func answer(ctx context.Context, request *autoscaling.ProvisioningRequest, condition, message string) {
	GinkgoHelper()
	patch := client.MergeFrom(request.DeepCopy())
	for _, conditionType := range []string{autoscaling.Accepted, condition} {
		meta.SetStatusCondition(&request.Status.Conditions,
			metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: conditionType, Message: message})
	}
	Expect(K8s.Status().Patch(ctx, request, patch)).To(Succeed())
}
