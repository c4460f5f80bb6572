package flavors

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func defaultQueueOf(c *Cluster) *kueue.ClusterQueue {
	return &c.Queues[slices.IndexFunc(c.Queues, func(queue kueue.ClusterQueue) bool { return queue.Name == "kaiwo" })]
}

func TestWhoTheDefaultQueueAdmits(t *testing.T) {
	const open, closed, edited = "<none>", "kaiwo.silogen.ai/default-queue=true", "team=a"
	with := func(access settings.Access) func(*Cluster) {
		return func(c *Cluster) {
			s := settings.Default()
			s.Access = access
			*c, _ = Preview(s, *c)
		}
	}
	start := with(settings.Auto)
	othersHave := func(gpus string) func(*Cluster) {
		return func(c *Cluster) { c.Queues = append(c.Queues, adminsQueue("other", "theirs", gpus)) }
	}
	deleteQueues := func(c *Cluster) { c.Queues = nil }
	deleteTopology := func(c *Cluster) { c.Topologies = nil }
	edit := func(c *Cluster) {
		defaultQueueOf(c).Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "a"}}
	}
	asReleased := func(c *Cluster) { c.Topologies[0].Annotations, defaultQueueOf(c).Annotations = nil, nil }

	type steps = []func(*Cluster)
	for name, tc := range map[string]struct {
		steps steps
		want  string
	}{
		"a new cluster":                   {steps{start}, open},
		"another queue has GPUs":          {steps{othersHave("8"), start}, closed},
		"another queue has none":          {steps{othersHave("0"), start}, open},
		"another queue comes later":       {steps{start, othersHave("8"), start}, open},
		"an upgrade beside another queue": {steps{start, asReleased, othersHave("8"), start}, open},
		"all queues are deleted":          {steps{othersHave("8"), start, deleteQueues, start}, closed},
		"the Topology, and then they":     {steps{othersHave("8"), start, deleteTopology, start, deleteQueues, start}, closed},
		"the setting opens it":            {steps{othersHave("8"), start, with(settings.Open)}, open},
		"the setting closes it for good":  {steps{start, with(settings.Closed), start}, closed},
		"an admin's selector stays":       {steps{start, edit, with(settings.Closed), with(settings.Open)}, edited},
		"and comes back":                  {steps{start, edit, start, deleteQueues, start}, edited},
	} {
		c := clusterOf(fleet.MI300X("a"))
		for _, step := range tc.steps {
			step(&c)
		}
		expect(t, name, metav1.FormatLabelSelector(defaultQueueOf(&c).Spec.NamespaceSelector), tc.want)
	}
}

func TestAQueueThatIsEditedAndDeletedBetweenTwoPassesComesBackAsItWas(t *testing.T) {
	c, p := settled(clusterOf(fleet.MI300X("a"))), newPlanner(settings.Default())
	rule := func(name kueue.AdmissionCheckReference, on ...kueue.ResourceFlavorReference) kueue.AdmissionCheckStrategyRule {
		return kueue.AdmissionCheckStrategyRule{Name: name, OnFlavors: on}
	}
	edited := c.Queues[0].DeepCopy()
	edited.Spec.QueueingStrategy = kueue.StrictFIFO
	edited.Spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{
		AdmissionChecks: []kueue.AdmissionCheckStrategyRule{rule("all"), rule("some", wholeFlavor, "retired"), rule("none", "retired")},
	}
	p.lastSeen.see(edited)
	c.Queues = nil
	made := p.nextWrites(c).queues[0].to.Spec
	expect(t, "strategy", made.QueueingStrategy, kueue.StrictFIFO)
	expect(t, "checks", made.AdmissionChecksStrategy.AdmissionChecks,
		[]kueue.AdmissionCheckStrategyRule{rule("all"), rule("some", wholeFlavor)})
}
