package churn

import (
	"fmt"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// step is something that happens to a cluster.
type step struct {
	name string
	// times is how often a round takes it.
	times int
	// take does it, without waiting for what follows, and returns what it chose.
	take func(*churn) string
}

// nothing is what a step returns if it finds nothing to act on.
const nothing = "nothing to do"

// A round ends about as much work as it submits, so a long run does not only fill the queue.
var steps = []step{
	{"submit a KaiwoJob by count", 6, func(c *churn) string { return c.submitJob(request{count: oneOf(c, 1, 2, 4, 8), pods: 1}) }},
	{"submit a KaiwoJob by memory", 4, func(c *churn) string { return c.submitJob(request{gib: oneOf(c, 60, 100, 230, 500), pods: 1}) }},
	{"submit a KaiwoJob for a partition", 3, func(c *churn) string { return c.submitJob(request{gib: 20, partitioned: true, pods: 1}) }},
	{"submit a gang", 3, func(c *churn) string { return c.submitJob(request{count: oneOf(c, 2, 4, 8), pods: oneOf(c, 2, 3)}) }},
	{"submit an annotated Job", 4, (*churn).submitAnnotatedJob},
	{"submit a KaiwoService", 2, (*churn).submitService},
	{"let a job succeed", 12, func(c *churn) string { return c.endJob("0") }},
	{"let a job fail", 2, func(c *churn) string { return c.endJob("1") }},
	{"delete unfinished work", 8, func(c *churn) string { return c.deleteWork(func(s *submission) bool { return s.exitCode == "" }) }},
	{"delete a job that was told to end", 4, func(c *churn) string {
		return c.deleteWork(func(s *submission) bool { return s.exitCode != "" })
	}},

	{"add a node", 1, func(c *churn) string { return c.addNode(oneOf(c, mi300x, mi300x, mi210)) }},
	{"remove a node", 1, func(c *churn) string { return c.removeNode(mi300x, mi210) }},
	{"fail a node", 1, func(c *churn) string { return c.setNodeFailed(true) }},
	{"recover a node", 2, func(c *churn) string { return c.setNodeFailed(false) }},
	{"cordon a node", 1, func(c *churn) string { return c.setNodeCordoned(true) }},
	{"uncordon a node", 2, func(c *churn) string { return c.setNodeCordoned(false) }},

	{"change a team's share", 2, func(c *churn) string { return c.setShare(oneOf(c, teams...), oneOf(c, 0, 10, 25, 50)) }},
	{"apply a plan", 2, (*churn).applyPlan},
	{"delete a plan", 2, (*churn).deletePlan},
	{"apply the policy", 2, (*churn).applyPolicy},
	{"delete the policy", 1, func(c *churn) string {
		c.remove(manifest(infra.GroupVersion.String(), "PartitioningPolicy", policyName, ""))
		return policyName
	}},

	{"kill the leader", 1, func(c *churn) string { return c.crash(sandbox.Leader) }},
	{"kill the follower", 1, func(c *churn) string { return c.crash(sandbox.Follower) }},
	{"move admissions", 4, func(c *churn) string {
		role := oneOf(c, sandbox.Leader, sandbox.Follower)
		c.must(c.box.SendAdmissionsTo(c.ctx, role))
		return "to the " + string(role)
	}},

	{"submit a job that can never fit", 1, func(c *churn) string { return c.submitJob(request{count: 9, pods: 1}) }},
	{"submit a job to a missing queue", 1, func(c *churn) string {
		return c.submit(kaiwoJob(c.newName("no-queue"), "clusterQueue: missing, gpus: 1"), &submission{})
	}},
	{"submit a KaiwoJob with zero requests", 1, func(c *churn) string {
		return c.submit(kaiwoJob(c.newName("zero"), "resources: {requests: {cpu: '0', memory: '0'}}"), &submission{mayBeRefused: true})
	}},
	{"submit a pasted Job", 1, (*churn).submitPastedJob},
	{"add a node with an odd resource name", 1, (*churn).replaceOddNode},
}

// teams are ClusterQueues with a share of the quota. They borrow from each other and from the default queue.
var teams = []string{"research", "serving"}

func (c *churn) setShare(team string, percent int) string {
	c.must(c.apply(manifest("kueue.x-k8s.io/v1beta2", "ClusterQueue", team, `metadata: {annotations: {%s: "%d%%"}},
		spec: {cohortName: kaiwo, namespaceSelector: {}, preemption: {reclaimWithinCohort: Any}}`, keys.QuotaShare, percent)))
	return fmt.Sprintf("%s gets %d%%", team, percent)
}

func (c *churn) crash(role sandbox.Role) string {
	c.must(c.box.CrashReplica(c.ctx, role))
	return "a new replica is ready"
}

// layouts are the PartitioningProfiles, by name.
var layouts = map[string]string{
	"whole": "{compute: SPX, memory: NPS1}", "halves": "{compute: DPX, memory: NPS2}", "eighths": "{compute: CPX, memory: NPS4}",
}

// applyPlan gives one node a layout, by a plan of the node's name.
func (c *churn) applyPlan() string {
	node := anyWhere(c, c.nodes, func(n *nodeIntent) bool { return n.model == mi300x && !n.left })
	if node == nil {
		return nothing
	}
	node.planned = true
	profile := oneOf(c, "whole", "halves", "eighths")
	c.must(c.apply(manifest(infra.GroupVersion.String(), "PartitioningPlan", node.name, `spec: {drain: {force: true},
		rules: [{selector: {matchLabels: {kubernetes.io/hostname: %s}}, profileRef: {name: %s}}]}`, node.name, profile)))
	return node.name + " gets " + profile
}

func (c *churn) deletePlan() string {
	node := anyWhere(c, c.nodes, func(n *nodeIntent) bool { return n.planned })
	if node == nil {
		return nothing
	}
	node.planned = false
	c.remove(manifest(infra.GroupVersion.String(), "PartitioningPlan", node.name, ""))
	return node.name
}

const policyName = "follow"

func (c *churn) applyPolicy() string {
	parallel := oneOf(c, 1, 2)
	c.must(c.apply(manifest(infra.GroupVersion.String(), "PartitioningPolicy", policyName, `spec: {
		selector: {matchLabels: {%s: mi300x}}, profiles: [{profileRef: {name: whole}}, {profileRef: {name: eighths}}],
		demandFor: 1s, idleFor: 1s, cooldown: 1s, maxParallel: %d}`, keys.NodeModel, parallel)))
	return fmt.Sprint("maxParallel ", parallel)
}
