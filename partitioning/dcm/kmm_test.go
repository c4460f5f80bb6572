package dcm

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestTheDriverStaysIfItsModuleToleratesTheChange(t *testing.T) {
	const forDCM, forCordon = `{"key": "amd-dcm", "value": "up"}`, `{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}`
	s := daemonSets{manager: running("dcm", ""), plugin: running("plugin", "")}
	s.plugin.Spec.Template.Spec.NodeSelector = map[string]string{"kmm.node.kubernetes.io/amd.gpus.v2.ready": ""}
	node := fleet.MI300X("n").Label("node.openshift.io/os_id", "rhcos").Node()
	for tolerations, want := range map[string]OmegaMatcher{
		forDCM + "," + forCordon: Succeed(),
		`{"operator": "Exists"}`: Succeed(),
		forDCM: MatchError(
			ContainSubstring("Add {key: node.kubernetes.io/unschedulable, operator: Exists} to spec.driver")),
		forCordon: MatchError(ContainSubstring("amd/gpus.v2 does not tolerate the taint amd-dcm")),
	} {
		g, module := NewWithT(t), &unstructured.Unstructured{}
		g.Expect(module.UnmarshalJSON([]byte(`{"apiVersion": "kmm.sigs.x-k8s.io/v1beta1", "kind": "Module",
			"metadata": {"namespace": "amd", "name": "gpus.v2"}, "spec": {"tolerations": [` + tolerations + `]}}`))).To(Succeed())
		api := fake.NewClientBuilder().WithObjects(module).Build()
		warnings, err := newDriver(api, api, settings.Default()).checkDriverStays(t.Context(), s, node)
		g.Expect(err).To(want, tolerations)
		g.Expect(warnings).To(BeEmpty())
	}
}

func TestAMissingLabellerIsWarnedOf(t *testing.T) {
	NewWithT(t).Expect(daemonSets{plugin: running("plugin", "")}.warnings()).To(ConsistOf(ContainSubstring("node labeller")))
}
