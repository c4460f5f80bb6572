package inventory_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

func TestADeviceThatClaimsShareIsInUseOnce(t *testing.T) {
	objects := offline.Claimable([]fleet.Slice{fleet.PublishedB60s("node", 4)}, fleet.CPU("node"))
	for i, device := range []string{"gpu-0", "gpu-0", "gpu-0", "gpu-1"} {
		objects.Claims = append(objects.Claims, decode[resourcev1.ResourceClaim](t, fmt.Sprintf(`{metadata: {name: claim-%d},
			status: {allocation: {nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, values: [node]}]}]},
			devices: {results: [{driver: gpu.intel.com, pool: node, device: %s, shareID: share-%[1]d}]}}}}`, i, device)))
	}
	NewWithT(t).Expect(inventory.NewSnapshot(settings.Default(), objects).Stock()).To(ConsistOf(HaveField("Free", BeEquivalentTo(2))))
}
