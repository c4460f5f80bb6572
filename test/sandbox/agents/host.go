package agents

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// Host is one simulated node. It starts and stops the vendor's simulated containers as its kubelet would.
type Host struct {
	// Live talks to the API server. Cache holds the Nodes, and the Pods and ConfigMaps of the vendor's namespace.
	Live  client.Client
	Cache cache.Cache
	Name  string

	woken chan struct{}
	// containers holds the running containers by the name of their DaemonSet. Only the goroutine that calls Sync uses it.
	containers map[string]*runningContainer
	// bootedAt is the time of the last reboot. Only that goroutine uses it.
	bootedAt time.Time

	mutex sync.Mutex
	node  *corev1.Node
}

// Container is the simulated behaviour of one pod.
type Container struct {
	// Play is the container's process. Its context ends when the container is stopped. If it is nil, the container cannot start.
	Play func(context.Context)
	// Stopped, if set, is called once Play has returned.
	Stopped func(context.Context)
}

// runningContainer is a Container that was started for one pod.
type runningContainer struct {
	Container

	pod    types.UID
	cancel context.CancelFunc
	done   sync.WaitGroup
}

// Locked runs access under the host's lock, which guards the state that a Machine shares with its containers.
func (h *Host) Locked(access func()) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	access()
}

// Latest returns the newest version of the Node that the simulator has seen.
func (h *Host) Latest() (node *corev1.Node) {
	h.Locked(func() { node = h.node })
	return node
}

// observe stores a new version of the Node, shows both versions to compare, and wakes the host.
func (h *Host) observe(node *corev1.Node, compare func(before, after *corev1.Node)) {
	h.Locked(func() {
		compare(h.node, node)
		h.node = node
	})
	h.Wake()
}

// Wake asks for the Machine's Sync to be called soon. It does not block.
func (h *Host) Wake() {
	select {
	case h.woken <- struct{}{}:
	default:
	}
}

// run calls sync with the node's live DaemonSet pods each time the host is woken, until the context ends.
func (h *Host) run(ctx context.Context, sync func(context.Context, map[string]*corev1.Pod) error) {
	for ctx.Err() == nil {
		h.Persist(ctx, func() error {
			var list corev1.PodList
			if err := h.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
				return err
			}
			pods := map[string]*corev1.Pod{}
			for _, pod := range list.Items {
				ended := pod.DeletionTimestamp != nil || finished(&pod)
				if owner := metav1.GetControllerOf(&pod); owner != nil && pod.Spec.NodeName == h.Name && !ended {
					pods[owner.Name] = pod.DeepCopy()
				}
			}
			return sync(ctx, pods)
		})
		select {
		case <-h.woken:
		case <-ctx.Done():
		}
	}
	for _, c := range h.containers {
		c.done.Wait()
	}
}

// SyncContainer keeps one container running for the pod of the DaemonSet named set. It stops the container if the pod
// is nil or was replaced, and calls create for a new pod. Once the container runs, it lets the pod become Ready.
func (h *Host) SyncContainer(ctx context.Context, set string, pod *corev1.Pod, create func(*corev1.Pod) Container) error {
	if c := h.containers[set]; c != nil && (pod == nil || pod.UID != c.pod) {
		h.Stop(ctx, set)
	}
	if pod == nil {
		return nil
	}
	if h.containers[set] == nil {
		if left := time.Until(h.startTime(set)); left > 0 {
			time.AfterFunc(left, h.Wake)
			return nil
		}
		c := &runningContainer{Container: create(pod), pod: pod.UID}
		if c.Play == nil {
			return nil
		}
		life, cancel := context.WithCancel(ctx)
		c.cancel, h.containers[set] = cancel, c
		c.done.Go(func() { c.Play(life) })
	}
	// Removing the annotation lets kwok make the pod Ready. Do so only after kwok has marked the pod as waiting, or
	// that write could land after the next one and leave the pod unready.
	if _, held := pod.Annotations[sandbox.StuckAnnotation]; !held || len(pod.Status.ContainerStatuses) == 0 {
		return nil
	}
	return client.IgnoreNotFound(h.Live.Patch(ctx, pod, MetadataPatch("annotations", map[string]any{sandbox.StuckAnnotation: nil})))
}

// startTime returns when, after the last reboot, it is the turn of a DaemonSet's container to start.
func (h *Host) startTime(set string) time.Time {
	const interval = 2 * time.Second
	turn := slices.Index(strings.Split(h.Latest().Annotations[StartOrderAnnotation], ","), set)
	return h.bootedAt.Add(time.Duration(turn) * interval)
}

// Stop ends a DaemonSet's container, if it runs.
func (h *Host) Stop(ctx context.Context, set string) {
	c := h.containers[set]
	if c == nil {
		return
	}
	c.cancel()
	c.done.Wait()
	delete(h.containers, set)
	if c.Stopped != nil {
		c.Stopped(ctx)
	}
}

// Reboot stops every container and deletes the pods, so that their DaemonSets replace them. The Node gets a new boot ID.
func (h *Host) Reboot(ctx context.Context, pods map[string]*corev1.Pod) error {
	for set := range h.containers {
		h.Stop(ctx, set)
	}
	h.bootedAt = time.Now()
	status := map[string]any{"nodeInfo": map[string]any{"bootID": uuid.NewUUID()}}
	if err := h.Live.Status().Patch(ctx, h.Reference(), mergePatch(map[string]any{"status": status})); err != nil {
		return err
	}
	for _, pod := range pods {
		if err := h.Live.Delete(ctx, pod, client.GracePeriodSeconds(0)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// Persist repeats a call to the API server until it works or the context ends.
func (h *Host) Persist(ctx context.Context, call func() error) {
	for err := call(); err != nil && Pause(ctx, 200*time.Millisecond); err = call() {
		log.FromContext(ctx).Error(err, "Simulating a vendor's agents", "node", h.Name)
	}
}
