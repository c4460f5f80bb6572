package harness

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// StartPolicy chooses between the profiles whole and split, with hardly any delays.
func StartPolicy(ctx context.Context, whole, split infra.ProfileSpec, change func(*infra.PolicySpec)) *infra.PartitioningPolicy {
	GinkgoHelper()
	policy := &infra.PartitioningPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: "follow"}, Spec: infra.PolicySpec{DemandFor: "1s", IdleFor: "1s", Cooldown: "1s"},
	}
	for _, profile := range []*infra.PartitioningProfile{NewProfile("whole", whole), NewProfile("split", split)} {
		Expect(K8s.Create(ctx, profile)).To(Succeed())
		policy.Spec.Profiles = append(policy.Spec.Profiles, infra.PolicyProfile{ProfileRef: infra.Reference{Name: profile.Name}})
	}
	change(&policy.Spec)
	Expect(K8s.Create(ctx, policy)).To(Succeed())
	Eventually(ctx, Latest(ctx, policy)).Should(HaveField("Status.Prospects", ConsistOf(HaveField("Layouts", HaveLen(2)))))
	return policy
}

// StartAMDPolicy also adds idle, whole MI300X nodes, called gpu-0 and so on.
func StartAMDPolicy(ctx context.Context, count int, change func(*infra.PolicySpec)) (*infra.PartitioningPolicy, []*corev1.Node) {
	GinkgoHelper()
	StartAMD(ctx, amd.Options{})
	nodes := make([]*corev1.Node, count)
	for i := range nodes {
		nodes[i] = AMDNode(fleet.MI300X(fmt.Sprint("gpu-", i)))
	}
	AddAMDNodes(ctx, nodes...)
	return StartPolicy(ctx, DCMProfile("default"), DCMProfile("cpx_nps4_all"), change), nodes
}

// AsIs is the change for StartPolicy that changes nothing.
func AsIs(*infra.PolicySpec) {}

// DecisionsOf gives each decision as node>profile:outcome.
func DecisionsOf(ctx context.Context, policy *infra.PartitioningPolicy) (decisions []string, err error) {
	fresh := &infra.PartitioningPolicy{}
	err = K8s.Get(ctx, client.ObjectKeyFromObject(policy), fresh)
	for _, d := range fresh.Status.Decisions {
		decisions = append(decisions, fmt.Sprintf("%s>%s:%s", d.Node, d.To, d.Outcome))
	}
	return decisions, err
}
