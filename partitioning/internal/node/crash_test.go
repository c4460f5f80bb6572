package node_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

// crashCase is a plan for nodes that each run a bare Pod on a GPU, and how it must end, wherever the controllers crash.
type crashCase struct {
	addNode  func(c *Cluster, name string) *corev1.Node
	resource corev1.ResourceName
	profile  infra.ProfileSpec
	drain    infra.Drain
	// leastWrites keeps an interceptor that sees nothing from passing for a safe controller.
	leastWrites int

	planPhase infra.PlanPhase
	phase     infra.NodePhase
	ready     OmegaMatcher
	flavor    string
	devices   int64
	runs      int
	podsStay  bool
}

func crashCases() map[string]crashCase {
	addAMD := func(c *Cluster, name string) *corev1.Node { return c.AddAMDNode(fleet.MI300X(name)) }
	// The GPUs are whole. If the label names the wanted config already, the manager has failed to apply it and must be restarted.
	addNVIDIA := func(labelled string) func(*Cluster, string) *corev1.Node {
		return func(c *Cluster, name string) *corev1.Node {
			node := c.AddNVIDIANode(fleet.H100(name).Label(nvidia.ConfigLabel, labelled), nvidia.Busy)
			c.SetFaults(node)
			return node
		}
	}
	slice := crashCase{
		addNode: addNVIDIA("all-disabled"), resource: fleet.NVIDIAGPU, profile: NVIDIALayout("all-1g.10gb", ""),
		drain: infra.Drain{Force: true}, leastWrites: 14,
		planPhase: infra.PlanCompleted, phase: infra.NodeSucceeded, ready: HaveReason("Partitioned", "56 nvidia.com/gpu"),
		flavor: "h100-56x10gi-128c-1536gi", devices: 56, runs: 1,
	}
	sliceAgain := slice
	sliceAgain.addNode = addNVIDIA("all-1g.10gb")
	return map[string]crashCase{
		"DCM splits a node": {
			addNode: addAMD, resource: fleet.GPU, profile: AMDLayout("CPX", "NPS4"), drain: infra.Drain{Force: true}, leastWrites: 18,
			planPhase: infra.PlanCompleted, phase: infra.NodeSucceeded, ready: HaveReason("Partitioned", "64 amd.com/gpu"),
			flavor: "mi300x-64x24gi-128c-1536gi", devices: 64, runs: 1,
		},
		// The deadline has passed before the wait is first saved, as after a long outage.
		"the drain times out": {
			addNode: addAMD, resource: fleet.GPU, profile: AMDLayout("CPX", "NPS4"), drain: infra.Drain{Timeout: "0s"}, leastWrites: 9,
			planPhase: infra.PlanDegraded, phase: infra.NodeFailed, ready: HaveReason("DrainBlocked", "has no controller"),
			flavor: "mi300x-8x192gi-128c-1536gi", devices: 8, podsStay: true,
		},
		"the MIG manager slices a node": slice,
		"the MIG manager must restart":  sliceAgain,
	}
}

// crasher makes the controllers crash once at each write that isFatal picks.
type crasher struct {
	isFatal func(write) bool
	// lands says whether the fatal write still reaches the cluster, although the controllers never hear of that.
	lands bool

	landed, crashes []write
}

var crashModes = map[string]bool{"is lost": false, "lands unheard": true}

// write describes a request in terms that are the same in every run.
type write struct {
	// step says what it does, and reason tells apart the statuses of one step.
	step, reason, object string
}

// patchedKey matches a key that a merge patch sets or removes.
var patchedKey = regexp.MustCompile(`"([\w.-]+/)?[\w.-]+":(null)?`)

func describe(r Request) write {
	w := write{step: strings.TrimSpace(r.Method + " " + r.Resource + " " + r.Subresource), object: r.Name}
	var object struct{ Status infra.NodeStatus }
	if r.Method == http.MethodPatch {
		w.step += " " + strings.Join(patchedKey.FindAllString(string(r.Body), -1), "")
	} else if r.Subresource == "status" && json.Unmarshal(r.Body, &object) == nil {
		w.step += " " + string(object.Status.Phase)
		if meta.IsStatusConditionTrue(object.Status.Conditions, infra.ConditionVerified) {
			w.step += " verified"
		}
		w.reason = meta.FindStatusCondition(object.Status.Conditions, infra.ConditionReady).Reason
	}
	return w
}

func (k *crasher) intercept(r Request, carryOut func() error) error {
	if bytes.Contains(r.Body, []byte(`"dryRun":["All"]`)) {
		return carryOut()
	}
	w := describe(r)
	fatal := k.isFatal(w) && !slices.Contains(k.crashes, w)
	if !fatal || k.lands {
		if err := carryOut(); err != nil {
			return err
		}
		k.landed = append(k.landed, w)
	}
	if !fatal {
		return nil
	}
	k.crashes = append(k.crashes, w)
	return ErrCrash
}

// play runs the case on so many nodes, and checks how it ends.
func (tc crashCase) play(c *Cluster, k *crasher, nodeCount int) {
	var nodes []*corev1.Node
	for i := range nodeCount {
		node := tc.addNode(c, fmt.Sprint("gpu-", i))
		c.Create(NewPod(node.Name, node, "", tc.resource))
		nodes = append(nodes, node)
	}
	plan := NewPlan("plan", tc.profile)
	plan.Spec.Drain = tc.drain
	c.Intercept(k.intercept)
	c.Start(plan)
	c.Wait(time.Duration(nodeCount-1) * time.Minute)
	c.Intercept(nil)

	c.Expect(c.Get(plan)).To(BePhase(tc.planPhase))
	c.Expect(c.MostOutOfService()).To(Equal(1))
	for _, node := range nodes {
		c.Expect(c.NodePartitioning(node)).To(And(
			BePhase(tc.phase), tc.ready, HaveField("Finalizers", BeEmpty()), Not(HaveCondition(infra.ConditionNodeCordoned, "Held")),
		))
		c.Expect(c.Get(node)).To(And(Serve(tc.resource, tc.devices), HaveField("Labels", HaveKeyWithValue(keys.NodePool, tc.flavor))))
		c.Expect(slices.Contains(c.Pods(), node.Name)).To(Equal(tc.podsStay))
		if c.AMD != nil {
			c.Expect(c.AMD.Record(node.Name)).To(And(BeSafelyTriggered(), HaveField("Runs", HaveLen(tc.runs))))
			c.Expect(strings.Count(c.DCMConfig().Data[amd.ConfigKey], "kaiwo-cpx-nps4-8")).To(Equal(1))
		} else {
			// One more run is the manager's own, at its first start.
			c.Expect(c.NVIDIA.Record(node.Name)).To(And(
				BeSafelySelected(), HaveField("Runs", HaveLen(1+tc.runs)), HaveField("Changes", tc.runs),
			))
		}
	}
}

func TestACrashAtAnyOneWriteChangesNothing(t *testing.T) {
	t.Parallel()
	cases := crashCases()
	delete(cases, "the MIG manager must restart")
	for name := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			undisturbed := &crasher{isFatal: func(write) bool { return false }}
			// This subtest returns only when the parallel one inside it has ended.
			t.Run("first", func(t *testing.T) {
				t.Run("without a crash", func(t *testing.T) { Run(t, func(c *Cluster) { crashCases()[name].play(c, undisturbed, 1) }) })
			})
			steps := sets.New[string]()
			for _, w := range undisturbed.landed {
				steps.Insert(w.step)
			}
			// Whether a node is ever seen to wait for its slot is up to timing. The next test crashes there too.
			steps.Delete("PUT nodepartitionings status Pending")
			NewWithT(t).Expect(steps.Len()).To(BeNumerically(">=", cases[name].leastWrites), "%q", sets.List(steps))

			for step := range steps {
				t.Run(step, func(t *testing.T) {
					RunEach(t, crashModes, func(c *Cluster, lands bool) {
						once := &crasher{lands: lands}
						once.isFatal = func(w write) bool { return w.step == step && len(once.crashes) == 0 }
						crashCases()[name].play(c, once, 1)
						c.Expect(once.crashes).To(HaveLen(1))
					})
				})
			}
		})
	}
}

func TestACrashAtEveryWriteStillTakesTwoNodesOneAtATime(t *testing.T) {
	t.Parallel()
	for name := range crashCases() {
		t.Run(name, func(t *testing.T) {
			RunEach(t, crashModes, func(c *Cluster, lands bool) {
				tc, always := crashCases()[name], &crasher{lands: lands, isFatal: func(write) bool { return true }}
				tc.play(c, always, 2)
				c.Expect(len(always.crashes)).To(BeNumerically(">", tc.leastWrites))
			})
		})
	}
}
