package policy_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

func TestADecisionIsActedOnOnceWhereverTheControllerCrashes(t *testing.T) {
	type crash struct {
		method, resource string
		lands            bool
	}
	RunEach(t, map[string]crash{
		"when the decision is lost":               {http.MethodPut, "partitioningpolicies", false},
		"when it is saved unheard":                {http.MethodPut, "partitioningpolicies", true},
		"when its NodePartitioning is lost":       {http.MethodPost, "nodepartitionings", false},
		"when its NodePartitioning lands unheard": {http.MethodPost, "nodepartitionings", true},
	}, func(c *Cluster, at crash) {
		f := newFixture(c, Named("default"), Named("cpx_nps4_all"), c.AddAMDNode(fleet.MI300X("a")), c.AddAMDNode(fleet.MI300X("b")))
		f.policy.Spec.MaxParallel = 2
		f.start()
		crashes := 0
		f.Intercept(func(r Request, write func() error) error {
			if crashes > 0 || r.Method != at.method || r.Resource != at.resource {
				return write()
			}
			crashes++
			if at.lands {
				return errors.Join(write(), ErrCrash)
			}
			return ErrCrash
		})
		f.submit("small", 1, 1, true)
		f.Wait(30 * time.Second)
		f.Intercept(nil)
		f.Expect(crashes).To(Equal(1))
		f.Expect(f.decisions()).To(ConsistOf("a>split:Succeeded"))
		f.Expect(f.AMD.Record("a").Runs).To(HaveLen(1))
	})
}

func TestTheBoundsHoldUnderDemandThatSwings(t *testing.T) {
	run(t, 4, func(f *fixture) {
		spec := &f.policy.Spec
		spec.MaxParallel, spec.Profiles[1].MinNodes, spec.Profiles[1].MaxNodes = 4, 1, new(int32(2))
		f.start()
		f.Expect(f.decisions()).To(ConsistOf("gpu-0>split:Succeeded"))
		for round := range 4 {
			// Each Workload takes a whole node, and there are more of them than the bounds allow.
			partitioned, devices, splitNodes := true, int64(64), int32(2)
			if round%2 == 1 {
				partitioned, devices, splitNodes = false, 8, 1
			}
			var workloads []client.Object
			for i := range 5 {
				workloads = append(workloads, f.submit(fmt.Sprint("job-", i), 1, devices, partitioned))
			}
			f.Wait(30 * time.Second)
			f.Expect(f.Get(f.policy)).To(And(HaveReason("Settled"), HaveField("Status.Profiles", Equal([]infra.ProfileCount{
				{Name: "whole", Nodes: 4 - splitNodes}, {Name: "split", Nodes: splitNodes},
			}))))
			f.Delete(workloads...)
		}
		f.Expect(f.decisions()).To(HaveLen(5))
		f.Expect(f.MostNodes(func(node *corev1.Node) bool { return node.Labels[keys.NodePartitioned] == "true" })).To(Equal(2))
	})
}

func TestABoundThatCannotBeReachedIsNamed(t *testing.T) {
	run(t, 2, func(f *fixture) {
		f.policy.Spec.Profiles[0].MinNodes, f.policy.Spec.Profiles[1].MinNodes = 2, 1
		f.start()
		f.Expect(f.decisions()).To(BeEmpty())
		f.Expect(f.policy).To(HaveReason("Settled", "split has fewer than its minNodes"))
	})
}

func TestAPlansNodeIsLeftAlone(t *testing.T) {
	run(t, 2, func(f *fixture) {
		f.Apply(Named("default"), f.nodes[0])
		f.submit("many", 2, 64, true)
		f.submit("small", 1, 1, true)
		f.start()
		f.Expect(f.decisions()).To(ConsistOf("gpu-1>split:Succeeded"))
		f.Expect(f.policy.Status.Nodes).To(BeEquivalentTo(1))
	})
}

func TestAPodThatUsesGPUsWithoutARequestKeepsItsNodeFromBeingChosen(t *testing.T) {
	seeingAllGPUs := func(node *corev1.Node) *corev1.Pod {
		pod := NewPod("service", node, "ReplicaSet", "")
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "NVIDIA_VISIBLE_DEVICES", Value: "all"}}
		return pod
	}
	t.Run("on an NVIDIA node", func(t *testing.T) {
		Run(t, func(c *Cluster) {
			f := newFixture(c, NVIDIALayout("all-disabled", ""), NVIDIALayout("all-1g.10gb", ""), c.AddNVIDIANode(fleet.H100("gpu")))
			pod := seeingAllGPUs(f.nodes[0])
			f.Create(pod)
			f.submitFor(fleet.NVIDIAGPU, "small", 1, 1, true)
			f.start()
			f.Expect(f.decisions()).To(BeEmpty())
			f.Expect(f.policy).To(HaveReason("WaitingForIdleNodes"))

			f.Delete(pod)
			f.Settle()
			f.Expect(f.decisions()).To(ConsistOf("gpu>split:Succeeded"))
		})
	})
	t.Run("but not on an AMD node, where the variable means nothing", func(t *testing.T) {
		run(t, 1, func(f *fixture) {
			f.Create(seeingAllGPUs(f.nodes[0]))
			f.submit("small", 1, 1, true)
			f.start()
			f.Expect(f.decisions()).To(ConsistOf("gpu-0>split:Succeeded"))
		})
	})
}

func TestAnNVIDIANodeIsSlicedAndJoinedAlsoWhereASliceIsSmallerThanItsName(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := c.AddNVIDIANode(fleet.H100("h200").Labels("nvidia.com/gpu.", "product=NVIDIA-H200 memory=143771"))
		f := newFixture(c, NVIDIALayout("all-disabled", ""), NVIDIALayout("all-1g.18gb", ""))
		small := f.submitFor(fleet.NVIDIAGPU, "small", 1, 1, true)
		f.start()
		f.Expect(f.Get(node)).To(Serve(fleet.NVIDIAGPU, 56))
		f.Expect(f.Get(f.policy)).To(HaveField("Status.Prospects", ConsistOf(HaveField("Layouts", ContainElement(
			HaveField("Devices", ConsistOf(HaveField("VRAMGiB", int64(16)))),
		)))))
		f.Delete(small)
		f.submitFor(fleet.NVIDIAGPU, "large", 1, 8, false)
		f.Wait(30 * time.Second)
		f.Expect(f.decisions()).To(HaveExactElements("h200>split:Succeeded", "h200>whole:Succeeded"))
	})
}

func TestANodeThatDiffersFromItsFlavorIsPassedOver(t *testing.T) {
	run(t, 1, func(f *fixture) {
		f.Create(NewPod("work", f.nodes[0], "ReplicaSet", fleet.GPU))
		f.AddAMDNode(fleet.MI300X("gpu-1"), amd.DCMNeverStarts)
		f.submit("small", 1, 1, true)
		f.start()
		f.Expect(f.decisions()).To(BeEmpty())
		f.Expect(f.policy).To(BePhase(infra.PolicyActive, "Node gpu-1 is passed over", "has no ready pod"))
	})
}

func TestRecommendOnlyCallsOffWhatHasNotStarted(t *testing.T) {
	run(t, 1, func(f *fixture) {
		f.start()
		// While no patch gets through, the node cannot be taken, so its change stays before the start.
		f.Intercept(func(r Request, write func() error) error {
			if r.Method == http.MethodPatch {
				return apierrors.NewServiceUnavailable("not now")
			}
			return write()
		})
		f.submit("small", 1, 1, true)
		f.Settle()
		f.Expect(f.NodePartitionings()).To(HaveLen(1))

		f.Edit(f.policy, func() { f.policy.Spec.RecommendOnly = true })
		f.Settle()
		f.Intercept(nil)
		f.Settle()
		f.Expect(f.NodePartitionings()).To(BeEmpty())
		f.Expect(f.decisions()).To(ConsistOf("gpu-0>split:Withdrawn"))
		f.Expect(f.policy).To(BePhase(infra.PolicyRecommending))
		f.Expect(f.policy.Status.Recommendations).To(ConsistOf(HaveField("To", "split")))
		f.Expect(f.Events(f.policy)).To(ContainElement(
			"ChangeRecommended: Node gpu-0 should get the profile split. It lets team/small start.",
		))
		f.Expect(f.MostOutOfService()).To(BeZero())
	})
}
