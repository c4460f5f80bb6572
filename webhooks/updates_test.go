package webhooks

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestTheGPUsOfAQueuedStatefulSetOrLeaderWorkerSetCannotChange(t *testing.T) {
	for _, manifest := range []string{
		queuedApp("StatefulSet", "", "containers: [{name: app}]"),
		`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {labels: {kueue.x-k8s.io/queue-name: kaiwo}},
			spec: {leaderWorkerTemplate: {workerTemplate: {spec: {containers: [{name: app}]}}}}}`,
	} {
		g := NewWithT(t)
		stored := admit(t, onlyBig, object(t, manifest, "totalVram: 230Gi"), nil)
		for _, request := range []string{"totalVram: 100Gi", ""} {
			g.Expect(Expand(onlyBig, requesting(stored, request), stored)).Error().
				To(MatchError(ContainSubstring("of a queued %s change, even at 0 replicas; delete it", stored.GetKind())))
		}
		g.Expect(limitsOf(t, admit(t, onlyBig, requesting(stored, "totalVram: 240Gi"), stored))).To(Equal("app:amd.com/gpu=2"))

		stored.SetLabels(nil)
		g.Expect(limitsOf(t, admit(t, onlyBig, requesting(stored, "totalVram: 100Gi"), stored))).To(Equal("app:amd.com/gpu=1"))
	}
}

func TestADeploymentThatCouldNotRollGetsAWarning(t *testing.T) {
	const warning = "maxSurge: 0"
	for _, c := range []struct{ spec, request, want string }{
		{"replicas: 2,", "count: 4", warning},
		{"", "count: 8", warning},
		{"replicas: 4, strategy: {rollingUpdate: {maxUnavailable: 0}},", "count: 2", warning},
		{"replicas: 2,", "count: 2", ""},
		{"replicas: 4,", "count: 2", ""},
		{"replicas: 0,", "count: 8", ""},
		{"replicas: 2, strategy: {type: Recreate},", "count: 4", ""},
		{"replicas: 2, strategy: {rollingUpdate: {maxSurge: 0}},", "count: 4", ""},
		{"replicas: 2, strategy: {rollingUpdate: {maxUnavailable: 1}},", "count: 4", ""},
	} {
		got := warningsFor(t, onlyBig, object(t, queuedApp("Deployment", c.spec, "containers: [{name: app}]"), c.request))
		NewWithT(t).Expect(got).To(sayOrBeEmpty(c.want), "%s %s", c.spec, c.request)
	}
}
