package controller

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// newModel completes the spec of an edit that must wait for a download.
const newModel = ", storage: {storageEnabled: true, huggingFace: {storageSize: 1Gi, preCacheRepos: [{repoId: new}]}}"

func TestScalingAServiceDoesNotRestartItsDownload(t *testing.T) {
	for _, spec := range []string{"gpus: 2", "gpuResources: {count: 1}", "gpus: 2, ray: true, serveConfigV2: 'applications: [{name: a}]'"} {
		t.Run(spec, func(t *testing.T) {
			f := newService(t)
			f.setSpec(spec + newModel)
			first := f.childOf("serve-download").UID
			f.setSpec(spec + newModel + ", replicas: 2")
			f.reconcile()
			f.Expect(f.childOf("serve-download").UID).To(Equal(first))

			f.setSpec(spec + newModel + ", replicas: 2, env: [{name: HF_TOKEN, value: corrected}]")
			f.reconcile()
			f.Expect(f.childOf("serve-download").UID).NotTo(Equal(first))
		})
	}
}

func TestOldPodsAreScaledWhileAnEditWaitsForItsData(t *testing.T) {
	for _, c := range []struct {
		before, after string
		replicas      int32
	}{
		{"gpuResources: {count: 2}", "gpuResources: {count: 2}, replicas: 3", 3},
		{"gpus: 1", "gpus: 1, replicas: 2", 2},
		{"image: cpu", "image: cpu, replicas: 2", 2},
		{"gpuResources: {count: 2}, replicas: 2", "gpuResources: {count: 1}, replicas: 0", 0},
		// More old pods would have more GPUs than either spec asks for.
		{"gpuResources: {count: 4}", "gpuResources: {count: 1}, replicas: 4", 1},
		{"gpus: 4", "gpus: 4, replicas: 2", 1},
		{"gpuResources: {count: 4}", "image: cpu, replicas: 2", 1},
	} {
		t.Run(fmt.Sprint(c.before, " to ", c.after), func(t *testing.T) {
			f := newService(t)
			f.editService(c.before)
			old := f.deployment().Spec.Template
			f.setSpec(c.after + newModel)
			f.reconcile()
			f.Expect(f.deployment().Spec).To(And(HaveField("Replicas", HaveValue(Equal(c.replicas))), HaveField("Template", old)))
		})
	}
}

func TestAServiceKeepsItsPortsUntilAnEditHasItsData(t *testing.T) {
	f := runService(t, "gpus: 1, ports: [{containerPort: 80}]", "old")
	ports := func() []corev1.ServicePort { return get(f.fixture, "serve", &corev1.Service{}).Spec.Ports }
	f.setSpec("gpus: 1, ports: [{containerPort: 8000}]" + newModel)
	f.Expect(f.reconcile()).To(HavePrefix("RUNNING Downloading"))
	f.Expect(ports()).To(ConsistOf(HaveField("Port", int32(80))))

	f.finish("serve-download", batchv1.JobComplete)
	f.reconcile()
	f.Expect(ports()).To(ConsistOf(HaveField("Port", int32(8000))))
}

func TestRayGetsNoApplicationBeforeItsData(t *testing.T) {
	const spec = "ray: true, gpuResources: {count: 1}, serveConfigV2: 'applications: [{name: %s}]'"
	f := newService(t)
	applications := func() string { return get(f.fixture, "serve", &rayv1.RayService{}).Spec.ServeConfigV2 }
	f.setSpec(fmt.Sprintf(spec, "old"))
	f.setSpec(fmt.Sprintf(spec, "new") + newModel)
	f.reconcile()
	f.Expect(applications()).To(ContainSubstring("old"))

	f.finish("serve-download", batchv1.JobComplete)
	f.reconcile()
	f.Expect(applications()).To(ContainSubstring("new"))
}
