package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/uuid"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	ctrlevent "sigs.k8s.io/controller-runtime/pkg/event"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

const namespace = "team"

// fixture is the controller on a fake API server and a fake clock. The test plays Kueue, the Job controller and the kubelet.
type fixture struct {
	*WithT
	*controller

	ctx   context.Context
	api   client.WithWatch
	clock *clocktesting.FakeClock
	// cluster has the nodes, flavors and queues of the snapshots, whose pods and Workloads come from the API server.
	cluster inventory.Objects
	latest  *inventory.Snapshot
	changed chan struct{}

	recorder *events.FakeRecorder
	// woken are the parents that the controller has asked to reconcile, in order.
	woken []key
	// writes, passes and turns count the controller's writes, its passes and its calls of Decide.
	writes, passes, turns int
	// beforeDelete, if set, runs just before the controller's deletions reach the API server.
	beforeDelete func()
	// refuse may fail the controller's creations, its deletions and its writes of a status.
	refuse func(client.Object) error
}

func newFixture(t *testing.T, nodes ...fleet.Builder) *fixture {
	t.Helper()
	f := &fixture{
		WithT: NewWithT(t), ctx: t.Context(), cluster: offline.Objects(nodes...), changed: make(chan struct{}),
		clock: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)), recorder: events.NewFakeRecorder(10_000),
		refuse: func(client.Object) error { return nil },
	}
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, kueue.AddToScheme, kaiwo.AddToScheme, rayv1.AddToScheme)
	f.must(kinds.AddToScheme(scheme))
	// The plain tracker keeps no managed fields, which makes it many times quicker.
	tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
	builder := fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(tracker).
		WithStatusSubresource(&kaiwo.KaiwoJob{}, &kaiwo.KaiwoService{})
	for _, index := range indexes {
		builder = builder.WithIndex(index.kind, index.name, index.values)
	}
	builder = builder.WithIndex(&corev1.Event{}, byInvolvedName, func(object client.Object) []string {
		event, _ := object.(*corev1.Event)
		return []string{event.InvolvedObject.Name}
	})
	builder = builder.WithIndex(&corev1.Event{}, byEventType, func(object client.Object) []string {
		event, _ := object.(*corev1.Event)
		return []string{event.Type}
	})
	builder = builder.WithIndex(&corev1.Pod{}, podsNode, func(object client.Object) []string {
		pod, _ := object.(*corev1.Pod)
		return []string{pod.Spec.NodeName}
	})
	f.api = builder.WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, api client.WithWatch, object client.Object, options ...client.CreateOption) error {
			object.SetUID(uuid.NewUUID())
			object.SetCreationTimestamp(metav1.NewTime(f.clock.Now()))
			return api.Create(ctx, object, options...)
		},
	}).Build()
	f.restart()
	return f
}

// restart replaces the controller by one that remembers nothing.
func (f *fixture) restart() {
	cached := interceptor.NewClient(f.api, interceptor.Funcs{
		List: func(ctx context.Context, api client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			f.must(api.List(ctx, list, options...))
			return offline.StripAll(list)
		},
		Create: func(ctx context.Context, api client.WithWatch, object client.Object, options ...client.CreateOption) error {
			f.writes++
			if err := f.refuse(object); err != nil {
				return err
			}
			return api.Create(ctx, object, options...)
		},
		Delete: func(ctx context.Context, api client.WithWatch, object client.Object, options ...client.DeleteOption) error {
			f.writes++
			if f.beforeDelete != nil {
				f.beforeDelete()
			}
			if err := f.refuse(object); err != nil {
				return err
			}
			return api.Delete(ctx, object, options...)
		},
		SubResourceUpdate: func(
			ctx context.Context, api client.Client, name string, o client.Object, options ...client.SubResourceUpdateOption,
		) error {
			f.writes++
			if err := f.refuse(o); err != nil {
				return err
			}
			return api.SubResource(name).Update(ctx, o, options...)
		},
	})
	f.controller = newController(Dependencies{
		Client: cached, Live: f.api, Recorder: f.recorder, Inventory: fakeInventory{f}, Templates: noTemplates{},
		Settings: settings.Default(), Clock: f.clock,
	})
	f.Settings.DownloadImage = "kaiwo:test"
	f.watchKind = func(child.Kind) (bool, error) { return true, nil }
	f.waiting.wakeThrough(func(k key) { f.woken = append(f.woken, k) })
}

func (f *fixture) must(err error) {
	f.THelper()
	f.Expect(err).NotTo(HaveOccurred())
}

// fakeInventory makes a snapshot when one is asked for and the test has changed something. It reserves nothing.
type fakeInventory struct{ f *fixture }

func (i fakeInventory) Snapshot(ctx context.Context) (*inventory.Snapshot, error) {
	if f := i.f; f.latest == nil {
		var pods corev1.PodList
		var workloads kueue.WorkloadList
		f.must(f.Client.List(ctx, &pods))
		f.must(f.Client.List(ctx, &workloads))
		f.cluster.Pods, f.cluster.Workloads = pods.Items, workloads.Items
		f.latest = inventory.NewSnapshot(settings.Default(), f.cluster)
	}
	return i.f.latest, nil
}

func (i fakeInventory) Decide(ctx context.Context, run string, decide func(*inventory.Snapshot) *inventory.Decision) error {
	i.f.turns++
	snapshot, err := i.Snapshot(ctx)
	decide(snapshot.Without(run))
	return err
}

func (fakeInventory) Withdraw(string)            {}
func (i fakeInventory) Changed() <-chan struct{} { return i.f.changed }

type noTemplates struct{}

func (noTemplates) Prepare(context.Context, string, []*corev1.PodSpec) error { return nil }

func jobKey(name string) key {
	return key{client.ObjectKey{Namespace: namespace, Name: name}, parent.Job}
}

// pass reconciles a KaiwoJob once, and returns when the controller wants to look again.
func (f *fixture) pass(name string) time.Duration {
	f.THelper()
	f.passes++
	result, err := f.Reconcile(f.ctx, jobKey(name))
	f.must(err)
	return result.RequeueAfter
}

// inventoryChanged does what the controller does for a new snapshot: it reconciles the oldest of each group, and whoever that wakes.
func (f *fixture) inventoryChanged() {
	f.THelper()
	f.latest = nil
	for _, w := range f.waiting.oldestOfEachGroup() {
		f.woken = append(f.woken, w.key)
	}
	for len(f.woken) > 0 {
		next := f.woken[0]
		f.woken = slices.DeleteFunc(f.woken, func(k key) bool { return k == next })
		f.pass(next.Name)
	}
}

// get reads an object of a name into an empty one, and returns that.
func get[T client.Object](f *fixture, name string, object T) T {
	f.THelper()
	f.must(f.api.Get(f.ctx, client.ObjectKey{Namespace: namespace, Name: name}, object))
	return object
}

// edit changes an object of a name, its status included.
func edit[T client.Object](f *fixture, name string, object T, change func(T)) {
	f.THelper()
	change(get(f, name, object))
	f.must(f.api.Update(f.ctx, object))
	change(object)
	f.must(client.IgnoreNotFound(f.api.Status().Update(f.ctx, object)))
	f.latest = nil
}

func (f *fixture) job(name string) *kaiwo.KaiwoJob {
	f.THelper()
	return get(f, name, &kaiwo.KaiwoJob{})
}

func (f *fixture) childOf(name string) *batchv1.Job {
	f.THelper()
	return get(f, name, &batchv1.Job{})
}

// submit creates a KaiwoJob, a second later than the last, and lets the controller make its child.
func (f *fixture) submit(name, spec string) {
	f.THelper()
	f.store(name, spec)
	f.pass(name)
}

func (f *fixture) store(name, spec string) {
	f.THelper()
	f.clock.Step(time.Second)
	job := &kaiwo.KaiwoJob{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	f.must(yaml.UnmarshalStrict([]byte("{"+spec+"}"), &job.Spec))
	f.must(f.api.Create(f.ctx, job))
}

// queue gives a KaiwoJob's child a new Workload, as Kueue does, with any further edits.
func (f *fixture) queue(name string, edits ...func(*kueue.Workload)) {
	f.THelper()
	f.dropWorkload(name)
	job, workload := f.childOf(name), kueuetest.Workload(name, 1, 0).Build()
	workload.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	workload.Spec.PodSets[0].Template = job.Spec.Template
	for _, edit := range edits {
		edit(&workload)
	}
	f.must(f.api.Create(f.ctx, &workload))
}

func (f *fixture) dropWorkload(name string) {
	f.must(client.IgnoreNotFound(f.api.Delete(f.ctx, &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}})))
	f.latest = nil
}

func withCondition(typ string, status metav1.ConditionStatus, reason, message string) func(*kueue.Workload) {
	return func(w *kueue.Workload) {
		meta.SetStatusCondition(&w.Status.Conditions, metav1.Condition{Type: typ, Status: status, Reason: reason, Message: message})
	}
}

var turnedAway = withCondition(kueue.WorkloadQuotaReserved, metav1.ConditionFalse, "Pending", kueuetest.NoRoom)

// submitToWait submits a KaiwoJob for which Kueue finds no room.
func (f *fixture) submitToWait(name, spec string) {
	f.THelper()
	f.submit(name, spec)
	f.queue(name, turnedAway)
	f.pass(name)
}

func (f *fixture) flavorOf(node string) string {
	return f.cluster.Nodes[slices.IndexFunc(f.cluster.Nodes, func(n corev1.Node) bool { return n.Name == node })].Labels[keys.NodePool]
}

// admit has Kueue admit a KaiwoJob's child to a node and resume it.
func (f *fixture) admit(name, node string) {
	f.THelper()
	f.queue(name, func(w *kueue.Workload) {
		kueuetest.Admit(w, "kaiwo", f.flavorOf(node), node)
		meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadAdmitted).LastTransitionTime = f.now()
	})
	edit(f, name, &batchv1.Job{}, func(job *batchv1.Job) { job.Spec.Suspend = new(false) })
}

// addPod gives an admitted child its pod, which has the KaiwoJob's name.
func (f *fixture) addPod(name, node string, status corev1.PodStatus) {
	f.THelper()
	job := f.childOf(name)
	pod := &corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec, Status: status}
	pod.Namespace, pod.Name, pod.Spec.NodeName = namespace, name, node
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, kueue.WorkloadAnnotation, name)
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	f.must(f.api.Create(f.ctx, pod))
	edit(f, name, job, func(job *batchv1.Job) {
		job.Status.Active = 1
		if status.Phase == corev1.PodRunning {
			job.Status.Ready = new(int32(1))
		}
	})
}

// run submits a KaiwoJob and takes it to RUNNING on a node.
func (f *fixture) run(name, node, spec string) {
	f.THelper()
	f.submit(name, spec)
	f.admit(name, node)
	f.addPod(name, node, corev1.PodStatus{Phase: corev1.PodRunning})
	f.pass(name)
	f.Expect(f.job(name)).To(beIn(kaiwo.StateRunning, reasonRunning))
}

// finish ends a child with a Job's condition, and frees its GPUs.
func (f *fixture) finish(name string, outcome batchv1.JobConditionType) {
	f.THelper()
	edit(f, name, &batchv1.Job{}, func(job *batchv1.Job) {
		job.Status.Active, job.Status.Ready = 0, nil
		job.Status.Conditions = []batchv1.JobCondition{{Type: outcome, Status: corev1.ConditionTrue, LastTransitionTime: f.now()}}
	})
	f.dropPod(name)
	f.dropWorkload(name)
}

// cleanUp deletes a finished child as its TTL would, and tells the controller.
func (f *fixture) cleanUp(name string) {
	f.THelper()
	deleted := f.childOf(name)
	f.must(f.api.Delete(f.ctx, deleted))
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[key]())
	defer queue.ShutDown()
	f.onChild(child.Kinds[0]).Delete(f.ctx, ctrlevent.DeleteEvent{Object: deleted}, queue)
}

func (f *fixture) dropPod(name string) {
	f.must(client.IgnoreNotFound(f.api.Delete(f.ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}})))
	f.latest = nil
}

// takeEvents returns the events since it was last called.
func (f *fixture) takeEvents() []string {
	var sent []string
	for len(f.recorder.Events) > 0 {
		sent = append(sent, <-f.recorder.Events)
	}
	return sent
}

// beIn matches a KaiwoJob by its state and the reason of Ready, whose message must hold any further texts.
func beIn(state kaiwo.State, reason string, texts ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HavePrefix(fmt.Sprintf("%s %s: ", state, reason))}
	for _, text := range texts {
		matchers = append(matchers, ContainSubstring(text))
	}
	return WithTransform(func(job *kaiwo.KaiwoJob) string {
		ready := readyOf(&job.Status)
		return strings.Join([]string{string(job.Status.Status), ready.reason + ":", ready.message}, " ")
	}, And(matchers...))
}
