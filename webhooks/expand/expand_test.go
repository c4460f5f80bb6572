package expand

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"pgregory.net/rapid"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	_ "github.com/kaiwo-scheduling/kaiwo/test/seeded"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

func in(key, value string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
}

var choice = kaiwo.Choice{
	Vendor: kaiwo.AMD, Kind: kaiwo.Partitioned, Resource: "amd.com/gpu", Count: 4,
	Affinity: []corev1.NodeSelectorRequirement{in(keys.NodeVendor, "amd"), in(keys.NodePartitioned, "true")},
}

// drawTemplate generates a pod template whose containers request some of the resources, with random tolerations and node affinity.
func drawTemplate(t *rapid.T, resources ...corev1.ResourceName) *corev1.PodTemplateSpec {
	container := rapid.Custom(func(t *rapid.T) corev1.Container {
		list := rapid.MapOf(rapid.SampledFrom(resources), rapid.Just(resource.MustParse("4")))
		return corev1.Container{Resources: corev1.ResourceRequirements{Requests: list.Draw(t, "requests"), Limits: list.Draw(t, "limits")}}
	})
	toleration := rapid.SampledFrom(append(podspec.Tolerations(kaiwo.AMD, kaiwo.Whole, false), corev1.Toleration{Key: "team"}))
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		Containers:     rapid.SliceOfN(container, 1, 3).Draw(t, "containers"),
		InitContainers: rapid.SliceOfN(container, 0, 2).Draw(t, "initContainers"),
		Tolerations:    rapid.SliceOfN(toleration, 0, 2).Draw(t, "tolerations"),
	}}
	if rapid.Bool().Draw(t, "has a claim of its own") {
		template.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "nic", ResourceClaimName: new("nic")}}
		template.Spec.Containers[0].Resources.Claims = []corev1.ResourceClaim{{Name: "nic"}}
	}
	requirement := rapid.SampledFrom([]corev1.NodeSelectorRequirement{
		in("zone", "a"), in("rack", "a"), in(keys.NodeVendor, "amd"), in(keys.NodeVendor, "a"),
	})
	var selector corev1.NodeSelector
	for _, expressions := range rapid.SliceOfN(rapid.SliceOfN(requirement, 0, 2), 0, 3).Draw(t, "terms") {
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchExpressions: expressions})
	}
	if len(selector.NodeSelectorTerms) > 0 {
		template.Spec.Affinity = &corev1.Affinity{
			NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &selector},
		}
	}
	return template
}

// expanded returns a copy of the template with a random variant of choice applied, and the record that is read back from it.
func expanded(t *rapid.T, template *corev1.PodTemplateSpec) (*corev1.PodTemplateSpec, Record) {
	result, tuning := template.DeepCopy(), rapid.SampledFrom([]string{"", "fast"}).Draw(t, "tuning")
	choice := choice
	if rapid.Bool().Draw(t, "claimed") {
		choice.Resource, choice.DeviceClass = "gpu.amd.com/dra", "gpu.amd.com"
	}
	if err := Apply(result, NewRecord(template, vram.Request{Kind: kaiwo.Partitioned, Count: 4, Tuning: tuning}, choice)); err != nil {
		t.Fatal(err)
	}
	record, found := RecordOf(result)
	if !found {
		t.Fatal("the record cannot be read back")
	}
	return result, record
}

func TestAReplicaHoldsExactlyTheCountHoweverOftenItIsExpanded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		once, record := expanded(t, drawTemplate(t, "cpu", "amd.com/gpu", "amd.com/cpx_nps4", "nvidia.com/gpu", "amd.com/nic"))
		devices, _ := podspec.Requests(&once.Spec)
		if diff := cmp.Diff(corev1.ResourceList{record.Resource: resource.MustParse("4")}, devices); diff != "" {
			t.Fatal(diff)
		}
		twice := once.DeepCopy()
		if err := Apply(twice, record); err != nil || !cmp.Equal(once, twice) {
			t.Fatalf("error %v, difference:\n%s", err, cmp.Diff(once, twice))
		}
	})
}

func TestBothTheUsersAffinityAndOursBind(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		template := drawTemplate(t, "cpu")
		result, record := expanded(t, template)
		for range 20 {
			labels := map[string]string{}
			for _, key := range []string{"zone", "rack", keys.NodeVendor, keys.NodePartitioned} {
				labels[key] = rapid.SampledFrom([]string{"a", "amd", "true"}).Draw(t, key)
			}
			const older, newer = "skyhook.nvidia.com/status_fast", "nodewright.nvidia.com/status_fast"
			maps.Copy(labels, rapid.MapOf(rapid.SampledFrom([]string{older, newer}), rapid.SampledFrom([]string{"complete", "erroring"})).
				Draw(t, "statuses"))
			tuned := record.Request.Tuning == "" || labels[newer] == "complete" || labels[newer] == "" && labels[older] == "complete"
			allows := func(template *corev1.PodTemplateSpec) bool {
				allowed, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: template.Spec}).
					Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels}})
				return allowed
			}
			want := allows(template) && tuned && labels[keys.NodeVendor] == "amd" && labels[keys.NodePartitioned] == "true"
			if allows(result) != want {
				t.Fatalf("node %v allowed: want %t", labels, want)
			}
		}
	})
}

func TestRemoveUndoesApply(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		template := drawTemplate(t, "cpu", "amd.com/nic")
		result, record := expanded(t, template)
		Remove(result, record)
		if len(record.Had.Affinity) > 0 && len(podspec.RequiredTerms(&template.Spec)) > 1 {
			// What one term had of ours stays in all of them.
			result.Spec.Affinity = template.Spec.Affinity
		}
		if diff := cmp.Diff(template, result, cmpopts.EquateEmpty()); diff != "" {
			t.Fatal(diff)
		}
	})
}

// Objects in clusters carry this text. It must keep its meaning, and be written back as it is or their pods roll.
func TestAStoredRecordIsWrittenBackUnchanged(t *testing.T) {
	const stored = `{"vendor":"amd","kind":"whole","resource":"amd.com/gpu","count":2,"vramPerGpu":"128Gi","waste":"26Gi",` +
		`"flavors":["a"],` +
		`"affinity":[{"key":"k","operator":"In","values":["v"]}],"defaults":{"cpu":"8"},` +
		`"request":{"kind":"whole","vendor":"amd","count":2,"totalBytes":9,"minBytes":1,"models":["m"],` +
		`"allowedCounts":[2],"container":"c"},` +
		`"had":{"affinity":["k"],"tolerations":["t"]}}`
	record, found := RecordOf(&corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{keys.GPUChoice: stored}},
	})
	if !found || record.encode() != stored {
		t.Errorf("got %s", record.encode())
	}
}
