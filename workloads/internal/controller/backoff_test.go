package controller

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

func waitsIn(reason string) corev1.PodStatus {
	return corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{
		Name: "workload", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: "as it says"}},
	}}}
}

func (f *fixture) findsNoNode() corev1.PodStatus {
	return corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{
		Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: "0/1 nodes", LastTransitionTime: f.now(),
	}}}
}

// send adds an Event about the objects of a name, which is repeated for some time from now.
func (f *fixture) send(name, typ, reason, message string, repeatedFor time.Duration) {
	f.must(f.api.Create(f.ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, Name: string(uuid.NewUUID())},
		InvolvedObject: corev1.ObjectReference{Name: name},
		Type:           typ, Reason: reason, Message: message,
		FirstTimestamp: f.now(), LastTimestamp: metav1.NewTime(f.now().Add(repeatedFor)),
	}))
}

func (f *fixture) hasChild(name string) bool {
	err := f.api.Get(f.ctx, client.ObjectKey{Namespace: namespace, Name: name}, &batchv1.Job{})
	f.must(client.IgnoreNotFound(err))
	return err == nil
}

// keepsChildFor runs the passes that the controller asks for, and returns how long the child lasted. It stops after an hour.
func (f *fixture) keepsChildFor(name string) time.Duration {
	start := f.clock.Now()
	for next := f.pass(name); f.hasChild(name); next = f.pass(name) {
		if next == 0 || f.clock.Since(start) >= time.Hour {
			return time.Hour
		}
		f.clock.Step(next)
	}
	f.dropPod(name)
	f.dropWorkload(name)
	return f.clock.Since(start)
}

func TestWorkThatCannotStartGivesItsQuotaBack(t *testing.T) {
	const warning, normal = corev1.EventTypeWarning, corev1.EventTypeNormal
	type steps = []func(*fixture)
	pod := func(reason string) func(*fixture) {
		return func(f *fixture) { f.addPod("job", "node", waitsIn(reason)) }
	}
	event := func(typ, reason, message string, repeatedFor time.Duration) func(*fixture) {
		return func(f *fixture) { f.send("job", typ, reason, message, repeatedFor) }
	}
	noNode := func(f *fixture) { f.addPod("job", "", f.findsNoNode()) }
	for name, c := range map[string]struct {
		spec  string
		steps steps
		after time.Duration
		cause string
	}{
		"a bad image":      {"", steps{pod("ImagePullBackOff")}, time.Minute, "ImagePullBackOff. as it says"},
		"a missing Secret": {"", steps{pod("CreateContainerConfigError")}, time.Minute, "CreateContainerConfigError"},
		"a volume that does not mount": {"", steps{pod("ContainerCreating"), event(warning, "FailedMount", "no such", time.Minute)},
			time.Minute, "cannot start (FailedMount): no such"},
		"no node": {"", steps{noNode}, 2 * time.Minute, "finds no node: 0/1 nodes"},
		"no node, while one is on its way": {"", steps{noNode, event(normal, "TriggeredScaleUp", "", 0)},
			20 * time.Minute, "finds no node"},
		"a refused pod": {"", steps{event(warning, "FailedCreate", `serviceaccount "x" not found`, time.Second)},
			10 * time.Second, `could not be created: serviceaccount "x" not found.`},
		"a refused user": {"", steps{event(warning, "FailedCreate", "runAsUser is wrong", time.Second)},
			10 * time.Second, "dangerous: true"},
		"another controller": {"job: {spec: {managedBy: example.com/other}}", nil, time.Minute, "example.com/other"},

		"another scheduler": {"job: {spec: {template: {spec: {schedulerName: nope}}}}",
			steps{func(f *fixture) { f.addPod("job", "", corev1.PodStatus{Phase: corev1.PodPending}) }},
			2 * time.Minute, "the scheduler nope"},

		"a slow pull": {"", steps{pod("ContainerCreating"), event(normal, "Pulling", "", 0)}, time.Hour, ""},
		"a slow pull after a failed one": {"", steps{
			pod("ImagePullBackOff"), event(warning, "Failed", "", 0), event(normal, "Pulling", "", time.Second),
		}, time.Hour, ""},
		"a mount that failed once": {"", steps{pod("ContainerCreating"), event(warning, "FailedMount", "", 0)}, time.Hour, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, fleet.MI300X("node"))
			f.submit("job", "gpus: 8, "+c.spec)
			f.admit("job", "node")
			for _, step := range c.steps {
				step(f)
			}
			f.Expect(f.keepsChildFor("job")).To(Equal(c.after))
			if c.cause != "" {
				f.Expect(f.job("job")).To(beIn(kaiwo.StateError, reasonPodsNotStarting, "given its quota back", c.cause))
			}
		})
	}
}

// failToStart takes a job that has a child through one attempt with a bad image, and returns how long it then waits.
func (f *fixture) failToStart(name string) time.Duration {
	f.admit(name, "node")
	f.addPod(name, "node", waitsIn("ErrImagePull"))
	f.keepsChildFor(name)
	return f.pass(name)
}

func TestTheBackOffGrowsOutlivesARestartAndEndsWithARun(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.submit("job", "gpus: 8")
	for _, seconds := range []int{15, 30, 60, 120, 240, 300, 300} {
		pause := time.Duration(seconds) * time.Second
		f.Expect(f.failToStart("job")).To(Equal(pause))
		f.restart()
		f.clock.Step(pause - time.Second)
		f.pass("job")
		f.Expect(f.hasChild("job")).To(BeFalse())
		f.clock.Step(time.Second)
		f.pass("job")
	}
	f.admit("job", "node")
	f.addPod("job", "node", corev1.PodStatus{Phase: corev1.PodRunning})
	f.pass("job")
	f.Expect(f.job("job")).To(And(beIn(kaiwo.StateRunning, reasonRunning), HaveField("Status.Retry", BeNil())))
}

func TestNothingIsEndedForWorkWhosePodsDidNotStart(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.submit("blocked", "gpus: 8")
	pause := f.failToStart("blocked")
	f.run("old", "node", "gpus: 8, duration: 1s")
	f.clock.Step(pause)
	f.pass("blocked")
	f.queue("blocked", turnedAway)
	f.pass("blocked")
	f.pass("old")
	f.Expect(f.job("old")).To(beIn(kaiwo.StateRunning, reasonRunning))

	f.submitToWait("healthy", "gpus: 8")
	f.dropWorkload("blocked")
	f.pass("old")
	f.Expect(f.job("old")).To(beIn(kaiwo.StateTerminating, reasonYielded))
}

func TestARayJobWhoseOnlyWorkerIsRefusedGivesItsQuotaBack(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.submit("job", "gpus: 8, ray: true, entrypoint: a")
	edit(f, "job", &rayv1.RayJob{}, func(job *rayv1.RayJob) {
		job.Spec.Suspend, job.Status.RayClusterName = false, "cluster"
		job.Status.JobDeploymentStatus, job.Status.JobStatus = rayv1.JobDeploymentStatusRunning, rayv1.JobStatusRunning
	})
	cluster := get(f, "job", &rayv1.RayJob{}).Spec.RayClusterSpec
	for name, template := range map[string]corev1.PodTemplateSpec{
		"head": cluster.HeadGroupSpec.Template, "worker": cluster.WorkerGroupSpecs[0].Template,
	} {
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec, Status: corev1.PodStatus{Phase: corev1.PodRunning}}
		pod.Namespace, pod.Name, pod.Spec.NodeName = namespace, name, "node"
		f.must(f.api.Create(f.ctx, pod))
	}
	f.pass("job")
	f.Expect(f.job("job")).To(beIn(kaiwo.StateRunning, reasonRunning))

	f.dropPod("worker")
	f.clock.Step(time.Minute)
	f.send("cluster", corev1.EventTypeWarning, "FailedToCreateWorkerPod", "exceeded quota", 0)
	f.clock.Step(f.pass("job"))
	f.Expect(f.job("job")).To(beIn(kaiwo.StateRunning, reasonPodsNotStarting, "1 of 2", "exceeded quota"))
	f.pass("job")
	f.Expect(f.job("job")).To(beIn(kaiwo.StateError, reasonPodsNotStarting, "given its quota back"))
}

func TestAnEditMendsAJobThatCannotStart(t *testing.T) {
	for name, block := range map[string]func(*fixture){
		"while it backs off": func(f *fixture) { f.failToStart("job") },
		"while it is stuck": func(f *fixture) {
			f.admit("job", "node")
			f.addPod("job", "node", waitsIn("ErrImagePull"))
			f.pass("job")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, fleet.MI300X("node"))
			f.submit("job", "gpus: 8, image: typo")
			block(f)
			edit(f, "job", &kaiwo.KaiwoJob{}, func(job *kaiwo.KaiwoJob) { job.Spec.Image, job.Generation = "right", 2 })
			f.pass("job")
			f.dropPod("job")
			f.dropWorkload("job")
			f.pass("job")
			f.Expect(f.childOf("job").Spec.Template.Spec.Containers[0].Image).To(Equal("right"))
		})
	}
}

func TestAJobWithFinishedPodsIsPausedAndNotMadeAgain(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.submit("job", "gpuResources: {count: 8}, job: {spec: {completions: 5}}")
	f.admit("job", "node")
	f.addPod("job", "node", waitsIn("ErrImagePull"))
	edit(f, "job", &batchv1.Job{}, func(job *batchv1.Job) { job.Status.Succeeded = 3 })
	first := f.childOf("job").UID

	f.clock.Step(f.pass("job"))
	pause := f.pass("job")
	f.Expect(f.job("job")).To(beIn(kaiwo.StateError, reasonPodsNotStarting))
	f.Expect(get(f, "job", &kueue.Workload{}).Spec.Active).To(HaveValue(BeFalse()))

	f.dropPod("job")
	f.clock.Step(pause)
	f.pass("job")
	f.Expect(get(f, "job", &kueue.Workload{}).Spec.Active).To(HaveValue(BeTrue()))
	f.Expect(f.childOf("job").UID).To(Equal(first))
}

func TestOnlyARefusalSinceTheLastPodCounts(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.submit("job", "gpuResources: {count: 8}, job: {spec: {completions: 2}}")
	f.admit("job", "node")
	f.send("job", corev1.EventTypeWarning, "FailedCreate", "long ago", time.Second)
	f.clock.Step(2 * time.Second)
	f.addPod("job", "node", corev1.PodStatus{Phase: corev1.PodSucceeded})
	edit(f, "job", &batchv1.Job{}, func(job *batchv1.Job) { job.Status.Active, job.Status.Succeeded = 0, 1 })
	f.clock.Step(time.Minute)
	f.pass("job")
	f.Expect(f.job("job").Status.Retry).To(BeNil())

	f.send("job", corev1.EventTypeWarning, "FailedCreate", "exceeded quota", 0)
	f.clock.Step(f.pass("job"))
	f.pass("job")
	f.Expect(f.job("job")).To(beIn(kaiwo.StateError, reasonPodsNotStarting, "exceeded quota"))
}

func TestPodsThatWorkAreNotEndedForOneThatIsStuck(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.run("job", "node", "gpus: 8")
	stuck := get(f, "job", &corev1.Pod{})
	stuck.Name, stuck.ResourceVersion, stuck.Status = "other", "", waitsIn("ErrImagePull")
	f.must(f.api.Create(f.ctx, stuck))
	f.Expect(f.keepsChildFor("job")).To(Equal(time.Hour))
}

func TestAServiceThatKeepsCrashing(t *testing.T) {
	for name, othersServe := range map[string]bool{"loses only that pod while others serve": true, "else gives all its quota back": false} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, fleet.MI300X("node"))
			service := &kaiwo.KaiwoService{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "service"}}
			service.Spec.GPUsPerReplica, service.Spec.Replicas = 1, new(int32(2))
			f.must(f.api.Create(f.ctx, service))
			pass := func() time.Duration {
				result, err := f.Reconcile(f.ctx, keyOf(parent.Of(service)))
				f.must(err)
				return result.RequeueAfter
			}
			pass()
			template := get(f, "service", &appsv1.Deployment{}).Spec.Template
			addPod := func(name string, status corev1.PodStatus) {
				pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec, Status: status}
				pod.Namespace, pod.Name, pod.Spec.NodeName = namespace, name, "node"
				f.must(f.api.Create(f.ctx, pod))
			}
			crashing := waitsIn(crashLoop)
			crashing.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Message: "no model"}
			addPod("crashing", crashing)
			if othersServe {
				addPod("serving", corev1.PodStatus{Phase: corev1.PodRunning})
			}

			f.Expect(pass()).To(Equal(2 * time.Minute))
			f.Expect(readyOf(&get(f, "service", service).Status.WorkloadStatus).message).To(HaveSuffix("Its last output:\nno model"))
			f.clock.Step(2 * time.Minute)
			pass()
			var deployments appsv1.DeploymentList
			var pods corev1.PodList
			f.must(errors.Join(f.api.List(f.ctx, &deployments), f.api.List(f.ctx, &pods)))
			if othersServe {
				f.Expect(pods.Items).To(ConsistOf(HaveField("Name", "serving")))
				f.Expect(deployments.Items).To(HaveLen(1))
			} else {
				f.Expect(deployments.Items).To(BeEmpty())
			}
		})
	}
}

// failWith fails a running job, whose pod ends with a status.
func (f *fixture) failWith(name string, status corev1.PodStatus) {
	status.Phase = corev1.PodFailed
	edit(f, name, &corev1.Pod{}, func(pod *corev1.Pod) { pod.Status = status })
	edit(f, name, &batchv1.Job{}, func(job *batchv1.Job) {
		job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionTrue, Message: "No retries"}}
	})
	f.pass(name)
}

func TestAPodThatTheKubeletRejectsDoesNotFailItsJob(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.submit("job", "gpus: 8")
	f.admit("job", "node")
	f.addPod("job", "node", corev1.PodStatus{})
	f.failWith("job", corev1.PodStatus{Reason: "UnexpectedAdmissionError", Message: "Pod was rejected: no healthy devices"})
	f.Expect(f.job("job")).To(beIn(kaiwo.StateError, reasonPodsNotStarting, "tries again", "no healthy devices"))
	f.Expect(f.hasChild("job")).To(BeFalse())
}

func TestAFailureSaysHowTheContainerEnded(t *testing.T) {
	var log strings.Builder
	for line := range 30 {
		fmt.Fprintln(&log, "line", line)
	}
	type terminated = corev1.ContainerStateTerminated
	for _, c := range []struct {
		ended terminated
		want  string
	}{
		{terminated{ExitCode: 3, Reason: "Error", Message: log.String()}, "code 3 (Error). No retries. Its last output:\nline 20\n"},
		{terminated{ExitCode: 1, Message: "50%\r\x1b[31mred\x1b[0m\x1b]0;title\a"}, "output:\n50%\nred]0;title"},
		{terminated{ExitCode: 128, Reason: "StartError", Message: "no sh"}, "could not start (StartError): no sh. No retries."},
		{terminated{ExitCode: 137, Reason: "OOMKilled"}, "at its limit of 256Gi. Files in /dev/shm count too. Raise spec.resources.limits"},
	} {
		f := newFixture(t, fleet.MI300X("node"))
		f.run("job", "node", "gpus: 8")
		f.failWith("job", corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
			{Name: "workload", State: corev1.ContainerState{Terminated: &c.ended}},
		}})
		f.Expect(f.job("job")).To(beIn(kaiwo.StateFailed, reasonFailed, c.want))
	}
}

func TestARayJobThatKubeRayFindsInvalidIsDeleted(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.submit("job", "gpus: 8, ray: true, entrypoint: a")
	edit(f, "job", &rayv1.RayJob{}, func(job *rayv1.RayJob) {
		job.Status.JobDeploymentStatus, job.Status.Message = rayv1.JobDeploymentStatusValidationFailed, "The spec is invalid"
	})
	f.pass("job")
	f.pass("job")
	f.Expect(f.job("job")).To(beIn(kaiwo.StateFailed, reasonFailed, "The spec is invalid"))
	var left rayv1.RayJobList
	f.must(f.api.List(f.ctx, &left))
	f.Expect(left.Items).To(BeEmpty())
}

func TestAWaitingChildGetsNewDefaultsWhenItsOwnNoLongerFit(t *testing.T) {
	f := newFixture(t, fleet.MI210("node").GPUs(1).CPUs("4"))
	f.submitToWait("job", "gpus: 1")
	daemon := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "agent", OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}},
		Spec:       corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{}}},
	}
	daemon.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	f.must(f.api.Create(f.ctx, daemon))
	f.inventoryChanged()
	f.dropWorkload("job")
	f.pass("job")
	f.Expect(f.childOf("job").Spec.Template.Spec.Containers[0].Resources.Requests.Cpu().String()).To(Equal("2700m"))
}
