package expand_test

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

func TestBatchPodsAreProtectedOnlyInElasticPools(t *testing.T) {
	const karpenters, others = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"
	for label, safeToEvict := range map[string]string{"karpenter.sh/nodepool": "false", keys.NodePool: ""} {
		g := NewWithT(t)
		template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a"}}}}
		template.Annotations = map[string]string{karpenters: "8h"}
		choice := kaiwo.Choice{Resource: "amd.com/gpu", Count: 1, Affinity: []corev1.NodeSelectorRequirement{vram.In(label, "a")}}
		record := expand.NewRecord(template, vram.Request{Count: 1}, choice).ForBatch(template)
		g.Expect(expand.Apply(template, record)).To(Succeed())
		g.Expect(template.Annotations[others]).To(Equal(safeToEvict), label)
		g.Expect(template.Annotations).To(HaveKeyWithValue(karpenters, "8h"))
		expand.Remove(template, record)
		g.Expect(template.Annotations).To(Equal(map[string]string{karpenters: "8h"}))
	}
}
