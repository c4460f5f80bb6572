package profile

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// Another hash for the same profile would re-partition every node after an upgrade.
func TestHashesNeverChange(t *testing.T) {
	expecting := func(count string) corev1.ResourceList {
		return corev1.ResourceList{fleet.GPU: resource.MustParse(count)}
	}
	for _, tc := range []struct {
		spec infra.ProfileSpec
		want string
	}{
		{infra.ProfileSpec{ProfileName: "cpx"}, "a1b5b4de37b6"},
		{infra.ProfileSpec{DCMProfileName: "cpx", DisplayName: "a", Description: "b"}, "a1b5b4de37b6"},
		{infra.ProfileSpec{ProfileName: "cpx", TargetSelector: &metav1.LabelSelector{}}, "a1b5b4de37b6"},
		{infra.ProfileSpec{ProfileName: "cpx", ExpectedResources: expecting("64")}, "bdecec3036a4"},
		{infra.ProfileSpec{ProfileName: "cpx", ExpectedResources: expecting("64000m")}, "bdecec3036a4"},
		{infra.ProfileSpec{AMD: &infra.AMDLayout{Compute: "CPX", Memory: "NPS4"}}, "26123a4e3f6f"},
	} {
		if got := Hash(tc.spec); got != tc.want {
			t.Errorf("Hash(%+v) = %s, want %s", tc.spec, got, tc.want)
		}
	}
}
