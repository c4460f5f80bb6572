package amd

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// Record is what has happened on a node.
type Record struct {
	// Modes has the true mode of each GPU, such as CPX/NPS4.
	Modes []string
	// Runs has the profile of each of DCM's runs, whatever started it.
	Runs []string
	// Reasons has the reason of each event that DCM has sent.
	Reasons []string
	// TriggeredBeside names the GPU pods, terminating or not, that were on the node when its profile label was set.
	TriggeredBeside []string
	// TriggeredUntainted says whether that label was ever set while the node lacked DCM's taint.
	TriggeredUntainted bool
}

// machine is one node: its GPUs, and the containers that run on it.
type machine struct {
	cluster
	name     string
	powerOff context.CancelFunc
	woken    chan struct{}
	// containers are by DaemonSet, and belong to the goroutine of run.
	containers map[string]*container

	mutex  sync.Mutex
	node   *corev1.Node
	gpus   hardware
	record Record
	// relabelled has the node as it was at each setting of the profile label that DCM has yet to hear of.
	relabelled []*corev1.Node
}

type container struct {
	pod    types.UID
	cancel context.CancelFunc
	done   sync.WaitGroup
	// dcm is nil in the other containers.
	dcm *dcm
}

func newMachine(c cluster, node *corev1.Node, gpus hardware, powerOff context.CancelFunc) *machine {
	return &machine{
		cluster: c, name: node.Name, powerOff: powerOff, node: node, gpus: gpus,
		woken: make(chan struct{}, 1), containers: map[string]*container{},
	}
}

func (m *machine) locked(access func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	access()
}

func (m *machine) latest() (node *corev1.Node) {
	m.locked(func() { node = m.node })
	return node
}

func (m *machine) hardware() (gpus hardware) {
	m.locked(func() { gpus = m.gpus })
	return gpus
}

func (m *machine) snapshot() (record Record) {
	m.locked(func() { record = m.record })
	for _, gpu := range m.hardware().modes {
		record.Modes = append(record.Modes, gpu.compute+"/"+gpu.memory)
	}
	return record
}

// observe is given every version of the node, so a label that is removed and set again is noticed.
func (m *machine) observe(node *corev1.Node) {
	m.locked(func() {
		if profile := node.Labels[ProfileLabel]; profile != "" && profile != m.node.Labels[ProfileLabel] {
			m.relabelled = append(m.relabelled, node)
		}
		m.node = node
	})
	m.wake()
}

func (m *machine) wake() {
	select {
	case m.woken <- struct{}{}:
	default:
	}
}

func (m *machine) run(ctx context.Context) {
	for ctx.Err() == nil {
		m.persist(ctx, func() error { return m.sync(ctx) })
		select {
		case <-m.woken:
		case <-ctx.Done():
		}
	}
	for _, c := range m.containers {
		c.done.Wait()
	}
}

func (m *machine) sync(ctx context.Context) error {
	var list corev1.PodList
	if err := m.cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	pods := map[string]*corev1.Pod{}
	for _, pod := range list.Items {
		ended := pod.DeletionTimestamp != nil || finished(&pod)
		if owner := metav1.GetControllerOf(&pod); owner != nil && pod.Spec.NodeName == m.name && !ended {
			pods[owner.Name] = pod.DeepCopy()
		}
	}
	if _, wanted := m.latest().Annotations[RebootAnnotation]; wanted {
		return m.reboot(ctx, pods)
	}
	m.passTriggers(ctx)
	for _, set := range []string{DCM, Plugin, Labeller} {
		if err := m.syncContainer(ctx, set, pods[set]); err != nil {
			return err
		}
	}
	if c := m.containers[DCM]; c != nil {
		return c.dcm.followConfigMap(ctx)
	}
	return nil
}

func (m *machine) syncContainer(ctx context.Context, set string, pod *corev1.Pod) error {
	if c := m.containers[set]; c != nil && (pod == nil || pod.UID != c.pod) {
		m.stop(ctx, set)
	}
	if pod == nil || m.containers[set] == nil && !m.start(ctx, set, pod) {
		return nil
	}
	// Until kwok has marked the pod as waiting, that write could land after its next and leave the pod unready.
	if _, held := pod.Annotations[sandbox.StuckAnnotation]; !held || len(pod.Status.ContainerStatuses) == 0 {
		return nil
	}
	return client.IgnoreNotFound(m.live.Patch(ctx, pod, metadataPatch("annotations", map[string]any{sandbox.StuckAnnotation: nil})))
}

// start says whether the container could start. The plugin and the labeller look at the GPUs now, and never again.
func (m *machine) start(ctx context.Context, set string, pod *corev1.Pod) bool {
	c := &container{pod: pod.UID}
	args := pod.Spec.Containers[0].Args
	var play func(context.Context)
	switch {
	case set == DCM && !m.has(DCMNeverStarts):
		c.dcm = newDCM(m, pod)
		play = c.dcm.run
	case set == Plugin && !m.has(PluginNeverStarts):
		play = m.devicePlugin(slices.Contains(args, mixedNamingFlag))
	case set == Labeller:
		play = m.labeller(slices.Contains(args, partitionLabelArg))
	}
	if play == nil {
		return false
	}
	ctx, c.cancel = context.WithCancel(ctx)
	c.done.Go(func() { play(ctx) })
	m.containers[set] = c
	return true
}

func (m *machine) stop(ctx context.Context, set string) {
	m.containers[set].cancel()
	m.containers[set].done.Wait()
	delete(m.containers, set)
	if set == Plugin {
		m.offer(ctx, nil, "allocatable")
	}
}

func (m *machine) reboot(ctx context.Context, pods map[string]*corev1.Pod) error {
	for set := range m.containers {
		m.stop(ctx, set)
	}
	m.locked(func() { m.gpus.modes = slices.Repeat([]mode{whole}, len(m.gpus.modes)) })
	for _, pod := range pods {
		if err := m.live.Delete(ctx, pod, client.GracePeriodSeconds(0)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return m.live.Patch(ctx, m.reference(), metadataPatch("annotations", map[string]any{RebootAnnotation: nil}))
}

func (m *machine) reference() *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.name}}
}

// persist repeats a call to the API server until it works or the context ends.
func (m *machine) persist(ctx context.Context, call func() error) {
	for err := call(); err != nil && pause(ctx, 200*time.Millisecond); err = call() {
		log.FromContext(ctx).Error(err, "Simulating AMD's stack", "node", m.name)
	}
}

// pause says whether the time has passed with the context still alive.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func metadataPatch(field string, entries map[string]any) client.Patch {
	return mergePatch(map[string]any{"metadata": map[string]any{field: entries}})
}

func mergePatch(content map[string]any) client.Patch {
	data, _ := json.Marshal(content) // Maps of strings and numbers always encode.
	return client.RawPatch(types.MergePatchType, data)
}
