package inspect

import (
	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// This is all that a new vendor takes. TestAVendorTakesOneFile shows that the rest of Kaiwo follows.
var _ = register(vendor{
	name: "acme", resource: "acme.example/card",
	brands:          []string{"acme"},
	models:          func(settings.Models) []string { return []string{"z1"} },
	isGPU:           func(name corev1.ResourceName) bool { return name == "acme.example/card" },
	isPresenceLabel: func(key, _ string) bool { return key == "acme.example/model" },
	read: func(e nodeInfo) ([]Devices, error) {
		if len(e.offers) == 0 {
			return nil, offersNone("Acme")
		}
		return []Devices{{Count: e.offers[0].capacity, Device: vram.Device{
			Vendor: "acme", Model: e.labels["acme.example/model"], Kind: kaiwo.Whole, Resource: e.offers[0].resource, GiB: 96, PerGPU: 1,
		}}}, nil
	},
})
