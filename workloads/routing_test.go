package workloads

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

func TestRouting(t *testing.T) {
	const two, four = "dra-b60-2x24gi-64c-256gi", "dra-b60-4x24gi-64c-256gi"
	// A result is a refusal, or the queue, the claim, the flavors that are ruled out, and whether the pod tolerates shared ones.
	for name, c := range map[string]struct{ spec, closed, want string }{
		"no GPUs":                  {want: "kaiwo NoSchedule"},
		"a plugin's devices":       {spec: "gpuResources: {models: [mi300a]}", want: "kaiwo"},
		"claimed ones":             {spec: "gpuResources: {vendor: intel, totalVram: 40Gi}", want: "kaiwo-dra kaiwo-2-gpu.intel.com"},
		"a tie":                    {spec: "gpuResources: {count: 2}", want: "kaiwo"},
		"less waste":               {spec: "gpuResources: {totalVram: 190Gi}", want: "kaiwo-dra kaiwo-1-gpu.amd.com"},
		"a queue that is named":    {spec: "clusterQueue: kaiwo, gpuResources: {totalVram: 190Gi}", want: "kaiwo"},
		"and lacks the devices":    {spec: "clusterQueue: kaiwo, gpuResources: {vendor: intel}", want: "NotInQueue"},
		"the nearer refusal":       {spec: "gpuResources: {vendor: intel, count: 5}", want: "TooFewDevices"},
		"the usual queue closed":   {spec: "gpuResources: {models: [mi300a]}", closed: "kaiwo", want: "QueueClosed"},
		"the other closed":         {spec: "gpuResources: {vendor: intel}", closed: "kaiwo-dra", want: "QueueClosed"},
		"but of no use":            {spec: "gpuResources: {vendor: nvidia}", closed: "kaiwo-dra", want: "VendorNotFound"},
		"off nodes that are small": {spec: "gpuResources: {vendor: intel, count: 4}", want: "kaiwo-dra kaiwo-4-gpu.intel.com " + two},
		"or untuned":               {spec: "gpuResources: {vendor: intel, tuning: fast}", want: "kaiwo-dra kaiwo-1-gpu.intel.com " + four},
	} {
		t.Run(name, func(t *testing.T) {
			tuned := func(name string) fleet.Builder {
				return fleet.CPU(name).Label("skyhook.nvidia.com/status_fast", "complete")
			}
			objects := offline.Claimable(
				[]fleet.Slice{
					fleet.PublishedB60s("a", 2), fleet.PublishedB60s("b", 2), fleet.PublishedB60s("c", 4), fleet.PublishedMI300Xs("d", 2),
				},
				tuned("a"), tuned("b"), fleet.CPU("c"), fleet.CPU("d"), fleet.MI300A("plugin"))
			objects.Namespaces = []corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: "team"}}}
			for i := range objects.Queues {
				if objects.Queues[i].Name == c.closed {
					objects.Queues[i].Spec.NamespaceSelector = nil
				}
			}
			plan, err := Explain(inventory.NewSnapshot(settings.Default(), objects), settings.Default(), manifest(t, parent.Job, c.spec))
			if err != nil {
				t.Fatal(err)
			}
			var got string
			if plan.Refusal != nil {
				got = string(plan.Refusal.Reason)
			} else {
				got = strings.Join(strings.Fields(fmt.Sprintln(
					query(t, plan.Child, `.metadata.labels.kueue\.x-k8s\.io/queue-name`),
					query(t, plan.Child, "POD.resourceClaims[*].resourceClaimTemplateName"),
					query(t, plan.Child,
						`POD.affinity.nodeAffinity.*.nodeSelectorTerms[0].matchExpressions[?(@.operator=="NotIn")].values[*]`),
					query(t, plan.Child, `POD.tolerations[?(@.key=="kaiwo.silogen.ai/shared")].effect`))), " ")
			}
			if got != c.want {
				t.Errorf("\n got %s\nwant %s", got, c.want)
			}
		})
	}
}
