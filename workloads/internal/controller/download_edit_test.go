package controller

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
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
		{"gpuResources: {count: 2}", "gpuResources: {count: 1}, replicas: 0", 0},
		// More old pods would have more GPUs than either spec asks for.
		{"gpuResources: {count: 4}", "gpuResources: {count: 1}, replicas: 4", 1},
		{"gpus: 4", "gpus: 4, replicas: 2", 1},
		{"gpuResources: {count: 4}", "image: cpu, replicas: 2", 1},
	} {
		t.Run(fmt.Sprint(c.before, " to ", c.after), func(t *testing.T) {
			f := runService(t, c.before+", replicas: 1", "old")
			old := f.deployment().Spec.Template
			f.setSpec(c.after + newModel)
			f.Expect(f.reconcile()).To(WithTransform(func(status string) bool { return strings.Contains(status, "replicas wait too") },
				Equal(c.replicas == 1)))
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
	f.setSpec("gpus: 1" + newModel)
	f.Expect(ports()).To(ConsistOf(HaveField("Port", int32(80))), "The Service stays, although the edit has no ports.")
	f.setSpec("gpus: 1, ports: [{containerPort: 8000}]" + newModel)
	f.reconcile()

	f.finish("serve-download", batchv1.JobComplete)
	f.reconcile()
	f.Expect(ports()).To(ConsistOf(HaveField("Port", int32(8000))))
}

func TestRayGetsNoApplicationBeforeItsData(t *testing.T) {
	const spec = "ray: true, gpuResources: {count: 1}, serveConfigV2: 'applications: [{name: %s}]'"
	f := newService(t)
	applications := func() string { return get(f.fixture, "serve", &rayv1.RayService{}).Spec.ServeConfigV2 }
	f.setSpec(fmt.Sprintf(spec, "old"))
	edit(f.fixture, "serve", &rayv1.RayService{}, func(s *rayv1.RayService) { s.Spec.RayClusterSpec.Suspend = new(false) })
	f.setSpec(fmt.Sprintf(spec, "new") + newModel + ", replicas: 0")
	f.Expect(f.reconcile()).To(ContainSubstring("Its replicas wait too; `kaiwo suspend` gives the GPUs back."))
	f.Expect(applications()).To(ContainSubstring("old"))
}

func TestAServiceThatServesNobodyLeavesItsQueueForADownload(t *testing.T) {
	for _, before := range []string{"gpuResources: {count: 8}", "gpuResources: {count: 8}, replicas: 0"} {
		f := newService(t)
		f.editService(before)
		f.setSpec("gpuResources: {count: 8}, image: new, replicas: 1" + newModel)
		f.Expect(f.reconcile()).To(HavePrefix("DOWNLOADING"), before)
		var all appsv1.DeploymentList
		f.must(f.api.List(f.ctx, &all))
		f.Expect(all.Items).To(BeEmpty())

		f.finish("serve-download", batchv1.JobComplete)
		f.reconcile()
		f.Expect(f.deployment().Spec.Template.Spec.Containers).To(ConsistOf(HaveField("Image", "new")))
	}
}

func TestAnOldPodThatIsEvictedDuringADownloadComesBack(t *testing.T) {
	for edited, reason := range map[string]string{"gpus: 1": reasonDownloading, "gpuResources: {count: 99}": reasonEditBlocked} {
		f := runService(t, "gpus: 1", "old")
		f.setSpec(edited + newModel)
		f.dropPod("old")
		f.addReplica("again", 1)
		f.reconcile()
		f.Expect(f.reconcile()).To(HavePrefix("PENDING " + reason))
		f.Expect(f.deployment().DeletionTimestamp).To(BeNil())
	}
}

func TestARolloutGoesOnDuringTheNextEditsDownload(t *testing.T) {
	f := runService(t, "gpuResources: {count: 8}, image: one", "old")
	f.editService("gpuResources: {count: 8}, image: two")
	f.setSpec("gpuResources: {count: 8}, image: three" + newModel)
	f.addReplica("new", 2)
	f.Expect(f.reconcile()).To(HavePrefix("RUNNING Downloading"))
	f.Expect(f.holders()).To(ConsistOf("old", "new"))
}

func TestAnEditsFailedDownloadIsReportedUntilTheVersionChanges(t *testing.T) {
	f := runService(t, "gpuResources: {count: 1}", "old")
	f.setSpec("gpuResources: {count: 1}" + newModel)
	f.setSpec("gpuResources: {count: 1}, replicas: 2" + newModel)
	f.finish("serve-download", batchv1.JobFailed)
	f.Expect(f.reconcile()).To(And(HavePrefix("RUNNING EditBlocked"), ContainSubstring("spec.version")))
	f.setSpec("gpuResources: {count: 1}, replicas: 3" + newModel)
	f.Expect(f.reconcile()).To(HavePrefix("RUNNING EditBlocked"))
	f.setSpec("gpuResources: {count: 1}, replicas: 3, version: again" + newModel)
	f.Expect(f.reconcile()).To(HavePrefix("RUNNING Downloading"))
}

func TestTakingAnEditBackFetchesAgainOnlyIfItsDownloadHadAPod(t *testing.T) {
	for _, hadPod := range []bool{false, true} {
		f := newService(t)
		f.setSpec(withModel)
		f.finish("serve-download", batchv1.JobComplete)
		f.editService(withModel)
		f.addReplica("old", 1)
		f.admitReplica("old")
		f.startReplica("old")
		f.setSpec("gpus: 1" + newModel)
		f.Expect(f.reconcile()).To(HavePrefix("RUNNING Downloading"))
		if hadPod {
			f.addPod("serve-download", "gpu", corev1.PodStatus{Phase: corev1.PodRunning}) // No pass sees it before the edit is taken back.
		}

		f.setSpec(withModel)
		if hadPod {
			f.Expect(f.reconcile()).To(HavePrefix("RUNNING Downloading"))
			continue
		}
		f.Expect(f.reconcile()).To(HavePrefix("RUNNING Running"))
		f.Expect(f.jobNames()).To(BeEmpty())
		conditions := get(f.fixture, "serve", &kaiwo.KaiwoService{}).Status.Conditions
		f.Expect(meta.IsStatusConditionTrue(conditions, kaiwo.ConditionDownloaded)).To(BeTrue())
	}
}
