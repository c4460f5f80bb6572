package expand

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

var fourPartitions = vram.Request{Kind: kaiwo.Partitioned, Count: 4}

func parse(t *testing.T, text string) *corev1.PodTemplateSpec {
	t.Helper()
	var template corev1.PodTemplateSpec
	NewWithT(t).Expect(yaml.UnmarshalStrict([]byte(text), &template)).To(Succeed())
	return &template
}

func TestTheWorkloadContainerGetsTheGPUsAndTheirCount(t *testing.T) {
	const (
		gpu     = "resources: {limits: {amd.com/gpu: 1}}"
		prefers = "metadata: {annotations: {kubectl.kubernetes.io/default-container: b}}\n"
	)
	for name, c := range map[string]struct{ template, named, want string }{
		"the named one":          {"spec: {containers: [{name: a, " + gpu + "}, {name: b}]}", "b", "b"},
		"the only one that asks": {prefers + "spec: {containers: [{name: a}, {name: b}, {name: c, " + gpu + "}]}", "", "c"},
		"the default, if two ask": {
			prefers + "spec: {containers: [{name: a, " + gpu + "}, {name: b}, {name: c, " + gpu + "}]}", "", "b",
		},
		"not a missing default": {prefers + "spec: {containers: [{name: a}, {name: c}]}", "", "a"},
		"no sidecar":            {"spec: {containers: [{name: istio-proxy}, {name: linkerd-proxy}, {name: wait}, {name: d}]}", "", "d"},
		"a lone sidecar":        {"spec: {containers: [{name: wait}]}", "", "wait"},
	} {
		t.Run(name, func(t *testing.T) {
			g, template, request := NewWithT(t), parse(t, c.template), fourPartitions
			request.Container = c.named
			g.Expect(Apply(template, NewRecord(template, request, choice))).To(Succeed())
			for _, container := range template.Spec.Containers {
				g.Expect(asksForGPUs(container)).To(Equal(container.Name == c.want), container.Name)
				hasCount := len(container.Env) == 1
				g.Expect(hasCount).To(Equal(container.Name == c.want), container.Name)
			}
		})
	}
}

func TestTheCountComesFirstUnlessTheUserSetsIt(t *testing.T) {
	for env, want := range map[string][]corev1.EnvVar{
		"{name: A}": {countVariable(4), {Name: "A"}},
		"{name: A}, {name: NUM_GPUS_PER_REPLICA, value: '4'}": {{Name: "A"}, countVariable(4)},
		"{name: NUM_GPUS_PER_REPLICA, value: '9'}":            {countVariable(9)},
	} {
		g, template := NewWithT(t), parse(t, "spec: {containers: [{name: a, env: ["+env+"]}]}")
		before, record := template.DeepCopy(), NewRecord(template, fourPartitions, choice)
		g.Expect(Apply(template, record)).To(Succeed())
		g.Expect(template.Spec.Containers[0].Env).To(Equal(want))
		Remove(template, record)
		g.Expect(template.Spec.Containers[0].Env).To(Equal(before.Spec.Containers[0].Env))
	}
}

func TestOwnDevicesAreToleratedAsAChoiceOfThemIs(t *testing.T) {
	for resource, want := range map[string][]string{
		"cpu":            nil,
		"nvidia.com/gpu": {keys.TaintGPU + ":NoSchedule", "nvidia.com/gpu:"},
		"amd.com/cpx_nps4": {
			keys.TaintGPU + ":NoSchedule", "amd.com/gpu:", keys.TaintPartitioned + ":NoSchedule", keys.TaintShared + ":NoSchedule",
		},
	} {
		spec := &parse(t, "spec: {containers: [{name: a, resources: {limits: {"+resource+": 1}}}]}").Spec
		TolerateOwnDevices(spec)
		TolerateOwnDevices(spec)
		var got []string
		for _, toleration := range spec.Tolerations {
			got = append(got, toleration.Key+":"+string(toleration.Effect))
		}
		NewWithT(t).Expect(got).To(Equal(want), resource)
	}
}
