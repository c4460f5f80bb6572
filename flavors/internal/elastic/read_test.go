package elastic

import (
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// readWith reads a pool of H100s, with some YAML laid over its spec.
func readWith(t *testing.T, overlay string) (*Pool, error) {
	t.Helper()
	given := fleet.ElasticPool("a", "h100", 2)
	NewWithT(t).Expect(yaml.UnmarshalStrict([]byte(overlay), &given.Spec)).To(Succeed())
	pool, errs := Read(&given, inspect.New(settings.Default()))
	return pool, errs.ToAggregate()
}

func TestAGPUIsReadHoweverItIsWritten(t *testing.T) {
	for gpu, want := range map[string]string{
		"":                                    "8 × whole h100 of 80Gi",
		"model: NVIDIA H100, vendor: NVIDIA":  "8 × whole h100 of 80Gi",
		"vram: 81559Mi":                       "8 × whole h100 of 80Gi",
		"vram: 80GB":                          "8 × whole h100 of 80Gi",
		"model: a100-40gb":                    "8 × whole a100 of 40Gi",
		"model: MI300X, count: 4":             "4 × whole mi300x of 192Gi",
		"model: new, vendor: amd, vram: 48Gi": "8 × whole new of 48Gi",
	} {
		pool, err := readWith(t, "node: {gpu: {"+gpu+"}}")
		g := NewWithT(t)
		g.Expect(err).NotTo(HaveOccurred(), gpu)
		g.Expect(describe(pool.Shape().Devices)).To(Equal(want), gpu)
	}
}

func TestABadPoolIsRefusedByItsField(t *testing.T) {
	for overlay, want := range map[string]string{
		"maxNodes: 0":      "spec.maxNodes",
		"startTimeout: 0s": "spec.startTimeout",
		"nodeLabels: {kaiwo.silogen.ai/node.pool: a}":   "only after it has joined",
		"nodeLabels: {'a b': c}":                        "spec.nodeLabels",
		"node: {cpu: 94m}":                              "spec.node.cpu",
		"node: {gpu: {vram: 640Gi}}":                    "that of one GPU",
		"node: {gpu: {model: h1000}}":                   "spec.node.gpu.model",
		"node: {cpu: many}":                             "spec.node.cpu",
		"node: {cpu: 1e999999999}":                      "spec.node.cpu",
		"node: {memory: 64}":                            "spec.node.memory",
		"node: {resources: {nvidia.com/gpu: 8}}":        "use the fields cpu, memory and gpu",
		"node: {gpu: {model: a100}}":                    "spec.node.gpu.vram: Required",
		"node: {gpu: {model: <fill in>}}":               "spec.node.gpu",
		"node: {gpu: {vendor: amd}}":                    "must be nvidia",
		"node: {gpu: {vram: 80}}":                       "spec.node.gpu.vram",
		"node: {taints: [{key: a, effect: Sometimes}]}": "spec.node.taints[0].effect",
	} {
		_, err := readWith(t, overlay)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)), overlay)
	}
}
