// Package agents simulates the containers of a GPU vendor's DaemonSets in a sandbox cluster. The DaemonSets are real,
// so taints, drains and node selectors act on their pods. The packages amd and nvidia supply each vendor's behaviour.
package agents

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Stack describes one vendor's agents: the objects to install, and how to simulate a node. R is the type in which the
// simulation records what has happened on a node, for tests to check.
type Stack[R any] struct {
	Namespace string
	Objects   []client.Object
	// Adopt returns the simulation of a new node, or nil if the node has none of the vendor's GPUs.
	Adopt func(*Host) Machine[R]
}

// Machine simulates one node's GPUs, and the vendor's containers on it.
type Machine[R any] interface {
	// Observe is called for every new version of the Node, with the host locked.
	Observe(before, after *corev1.Node)
	// Sync is called with the node's live pods, by the name of their DaemonSet, whenever something has changed.
	Sync(ctx context.Context, pods map[string]*corev1.Pod) error
	// Record returns what has happened on the node so far.
	Record() R
}

// Simulator runs a vendor's simulated containers on every node that its Stack adopts.
type Simulator[R any] struct {
	stack   Stack[R]
	live    client.Client
	cache   cache.Cache
	cancel  context.CancelFunc
	running sync.WaitGroup

	mutex sync.Mutex
	nodes map[string]*simulatedNode[R]
}

// simulatedNode is a node that the Stack has adopted. Calling powerOff ends its containers.
type simulatedNode[R any] struct {
	host     *Host
	machine  Machine[R]
	powerOff context.CancelFunc
}

// Start installs a stack and simulates it until Stop. The context bounds only the start.
func Start[R any](ctx context.Context, config *rest.Config, stack Stack[R]) (*Simulator[R], error) {
	live, err := client.New(config, client.Options{})
	if err != nil {
		return nil, err
	}
	if err := install(ctx, live, stack.Namespace, stack.Objects); err != nil {
		return nil, fmt.Errorf("installing the DaemonSets of %s: %w", stack.Namespace, err)
	}
	watched, err := cache.New(config, cache.Options{DefaultNamespaces: map[string]cache.Config{stack.Namespace: {}}})
	if err != nil {
		return nil, err
	}
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s := &Simulator[R]{stack: stack, live: live, cache: watched, cancel: cancel, nodes: map[string]*simulatedNode[R]{}}
	if err := s.watch(life); err != nil {
		cancel()
		return nil, err
	}
	s.running.Go(func() {
		if err := watched.Start(life); err != nil {
			log.FromContext(life).Error(err, "Watching the cluster")
		}
	})
	if !watched.WaitForCacheSync(ctx) {
		s.Stop()
		return nil, fmt.Errorf("watching the cluster: %w", ctx.Err())
	}
	return s, nil
}

// Stop ends every simulated container. The DaemonSets and their pods stay.
func (s *Simulator[R]) Stop() {
	s.cancel()
	s.running.Wait()
}

// Record returns what has happened on a node, also after it was deleted.
func (s *Simulator[R]) Record(node string) (record R) {
	if a := s.node(node); a != nil {
		return a.machine.Record()
	}
	return record
}

func (s *Simulator[R]) node(name string) *simulatedNode[R] {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.nodes[name]
}

func (s *Simulator[R]) watch(ctx context.Context) error {
	for _, kind := range []client.Object{&corev1.Node{}, &corev1.Pod{}, &corev1.ConfigMap{}} {
		informer, err := s.cache.GetInformer(ctx, kind)
		if err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { s.changed(ctx, object) },
			UpdateFunc: func(_, object any) { s.changed(ctx, object) },
			DeleteFunc: func(object any) { s.deleted(ctx, object) },
		}); err != nil {
			return err
		}
	}
	return nil
}

// changed handles a new or updated object: it adopts a new Node, and otherwise wakes the hosts that the object concerns.
func (s *Simulator[R]) changed(ctx context.Context, object any) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch object := object.(type) {
	case *corev1.Node:
		if a := s.nodes[object.Name]; a != nil && a.host.Latest().UID == object.UID {
			a.host.observe(object, a.machine.Observe)
			return
		}
		host := &Host{
			Live: s.live, Cache: s.cache, Name: object.Name, node: object, woken: make(chan struct{}, 1),
			containers: map[string]*runningContainer{},
		}
		if machine := s.stack.Adopt(host); machine != nil {
			life, powerOff := context.WithCancel(ctx)
			s.nodes[object.Name] = &simulatedNode[R]{host, machine, powerOff}
			s.running.Go(func() { host.run(life, machine.Sync) })
		}
	case *corev1.Pod:
		if a := s.nodes[object.Spec.NodeName]; a != nil {
			a.host.Wake()
		}
	case *corev1.ConfigMap:
		for _, a := range s.nodes {
			a.host.Wake()
		}
	}
}

// deleted powers off a deleted Node, and treats any other deletion as a change.
func (s *Simulator[R]) deleted(ctx context.Context, object any) {
	if missed, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	node, isNode := object.(*corev1.Node)
	if !isNode {
		s.changed(ctx, object)
	} else if a := s.node(node.Name); a != nil {
		a.powerOff()
	}
}
