package workloads

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

const twoImages = "images: {amd: for-a, nvidia: for-n}, "

func TestWorkGetsTheImageOfItsVendor(t *testing.T) {
	const (
		ray       = "ray: true, entrypoint: a, "
		submitter = ".spec.submitterPodTemplate.spec.containers[0].image"
	)
	withHead := func(container string) string {
		return "entrypoint: a, rayJob: {spec: {rayClusterSpec: {headGroupSpec: {template: {spec: {containers: [" + container + "]}}}}}}, "
	}
	for name, c := range map[string]struct {
		spec string
		want map[string]string
	}{
		"the least waste is NVIDIA's": {"gpuResources: {totalVram: 150Gi}", map[string]string{
			"MAIN.image": "for-n", `MAIN.resources.limits.nvidia\.com/gpu`: "2", `MAIN.resources.limits.amd\.com/gpu`: "",
		}},
		"the least waste is AMD's": {"gpuResources: {totalVram: 190Gi}", map[string]string{
			"MAIN.image": "for-a", `MAIN.resources.limits.amd\.com/gpu`: "1",
		}},
		"vendor picks one":      {"gpuResources: {totalVram: 150Gi, vendor: amd}", map[string]string{"MAIN.image": "for-a"}},
		"a model picks one":     {"gpuResources: {totalVram: 190Gi, models: [h100]}", map[string]string{"MAIN.image": "for-n"}},
		"models of two vendors": {"gpuResources: {totalVram: 150Gi, models: [mi300x, h100]}", map[string]string{"MAIN.image": "for-n"}},
		"the older fields":      {"gpus: 2, gpuVendor: nvidia", map[string]string{"MAIN.image": "for-n"}},
		"a GPU limit picks one": {"resources: {limits: {nvidia.com/gpu: 1}}", map[string]string{"MAIN.image": "for-n"}},
		"other containers": {
			"gpuResources: {totalVram: 80Gi}, " + withPod("initContainers: [{name: a}], containers: [{name: b}, {name: c, image: own}]"),
			map[string]string{"POD.initContainers[*].image": "for-n", "POD.containers[*].image": "for-n own"},
		},
		"on Ray": {ray + "gpuResources: {totalVram: 80Gi}", map[string]string{
			"WORKERS.template.spec.containers[0].image": "for-n", "HEAD.template.spec.containers[0].image": "for-n", submitter: "for-n",
		}},
		"a head with an image of its own": {withHead("{name: h, image: own}") + "gpuResources: {totalVram: 80Gi}", map[string]string{
			"WORKERS.template.spec.containers[0].image": "for-n", "HEAD.template.spec.containers[0].image": "own", submitter: "own",
		}},
		"a head with GPUs of its own": {
			withHead("{name: h, resources: {limits: {amd.com/gpu: 1}}}") + "gpuResources: {totalVram: 80Gi}",
			map[string]string{"WORKERS.template.spec.containers[0].image": "for-n", "HEAD.template.spec.containers[0].image": "for-a"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, plan := NewWithT(t), explainAmong(t, nil, "", twoImages+c.spec)
			g.Expect(plan.Refusal).To(BeNil())
			for path, want := range c.want {
				g.Expect(query(t, plan.Child, path)).To(Equal(want), path)
			}
		})
	}
}

func TestWorkerGroupsNeverGetTwoVendors(t *testing.T) {
	// By itself the first group would take the H100, and the second fits only the MI300X.
	const groups = "entrypoint: a, gpuResources: {totalVram: 80Gi}, rayJob: {spec: {rayClusterSpec: {workerGroupSpecs: [" +
		"{groupName: a}, {groupName: b, template: {spec: {nodeSelector: {kubernetes.io/hostname: %s}}}}]}}}"
	g := NewWithT(t)
	plan := explainAmong(t, nil, "", twoImages+strings.Replace(groups, "%s", "amd", 1))
	g.Expect(query(t, plan.Child, "WORKERS.template.spec.containers[0].image")).To(Equal("for-a for-a"))

	apart := strings.NewReplacer("%s", "amd", "a},", "a, template: {spec: {nodeSelector: {kubernetes.io/hostname: nvidia}}}},")
	g.Expect(explainAmong(t, nil, "", twoImages+apart.Replace(groups)).Refusal).To(HaveField("Reason", BeEquivalentTo("NodesExcluded")))
}

func TestAVendorWithoutAnImageNeverStandsIn(t *testing.T) {
	for spec, want := range map[string]string{
		"images: {amd: a, intel: i}, gpus: 1":  "The cluster has no amd or intel GPUs, only nvidia. Add an image for nvidia to images.",
		twoImages + "gpus: 1, gpuVendor: amd":  "The cluster has no amd GPUs, only nvidia. Leave the vendor out to use nvidia.",
		twoImages + "gpus: 1, gpuModels: [l4]": "The cluster has no l4; its nvidia models are h100.",
	} {
		NewWithT(t).Expect(explainAmong(t, []fleet.Builder{fleet.H100("a")}, "", spec).Refusal).To(HaveField("Message", want), spec)
	}
}

func TestImagesThatWouldBeIgnoredAreRefused(t *testing.T) {
	for _, c := range []struct{ spec, want string }{
		{twoImages + "gpus: 1, image: x", "spec.image: Forbidden: cannot stand beside images"},
		{twoImages + "user: a", "spec.images: Forbidden: goes by the GPUs that Kaiwo chooses"},
		{twoImages + "gpuResources: {count: 0}", "spec.images: Forbidden: goes by the GPUs that Kaiwo chooses"},
		{twoImages + "gpuResources: {vendor: intel}", `spec.gpuResources.vendor: Invalid value: "intel": has no image`},
		{twoImages + "gpus: 1, gpuVendor: intel", `spec.gpuVendor: Invalid value: "intel": has no image`},
		{twoImages + "gpuResources: {vendor: amd, models: [mi210, l4]}", "are made by amd and nvidia, but vendor is amd"},
		{"images: {amd: a}, gpuResources: {models: [mi300x, h100]}", "include one made by nvidia, for which images has no image"},
		{"images: {amd: a}, resources: {limits: {nvidia.com/gpu: 1}}", "spec.images[nvidia]: Required value"},
		{"images: {amd: a}, gpus: 1, resources: {limits: {nvidia.com/gpu: 1}}", "spec.images[nvidia]: Required value"},
		{"images: {cuda: a}, gpus: 1", `spec.images: Unsupported value: "cuda": supported values: "amd"`},
		{"images: {amd: ''}, gpus: 1", "spec.images[amd]: Required value"},
		{"images: {amd: 'a b'}, gpus: 1", "must not hold spaces"},
		{"gpus: 1, images: {amd: " + strings.Repeat("a", 1025) + "}", "spec.images[amd]: Too long"},
		{twoImages + "gpus: 1, " + withPod("containers: [{name: main, image: own}]"), `would not reach the container "main"`},
	} {
		_, err := Explain(snapshot, settings.Default(), manifest(t, parent.Job, c.spec))
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(c.want)), c.spec)
	}
}

func TestAnImageUnderTheWrongVendorGetsAWarning(t *testing.T) {
	plan := explainAmong(t, nil, "", "gpus: 1, images: {amd: rocm/pytorch, nvidia: rocm/vllm}")
	NewWithT(t).Expect(plan.Warnings).To(ConsistOf("spec.images[nvidia] seems to be an image for amd GPUs"))
}

func TestOnlyWorkWithImagesHasThemInItsSpecHash(t *testing.T) {
	g := NewWithT(t)
	hash := func(spec string) string { return parent.Of(manifest(t, parent.Job, spec)).SpecHash() }
	// This is the whole spec as a release without the field encoded it.
	g.Expect(hash("gpus: 1")).To(Equal(parent.Hash(map[string]int{"gpus": 1}, nil)))
	g.Expect(hash("gpus: 1, images: {amd: a}")).NotTo(Equal(hash("gpus: 1, images: {amd: b}")))
}
