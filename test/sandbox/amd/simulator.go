// Package amd simulates AMD's Device Config Manager (DCM), device plugin and node labeller in a sandbox.
// They are real DaemonSets, so taints and drains act on their pods; a Simulator plays their containers.
// The model follows AMD's source and documentation, and has not been compared with real GPUs.
package amd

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

// Simulator plays AMD's containers on every node that has NodeLabel.
type Simulator struct {
	cluster cluster
	cancel  context.CancelFunc
	running sync.WaitGroup

	mutex    sync.Mutex
	machines map[string]*machine
}

type cluster struct {
	live  client.Client
	cache cache.Cache
}

// Start installs AMD's stack and plays it until Stop. The context bounds only the start.
func Start(ctx context.Context, config *rest.Config, options Options) (*Simulator, error) {
	live, err := client.New(config, client.Options{})
	if err != nil {
		return nil, err
	}
	if err := install(ctx, live, options); err != nil {
		return nil, fmt.Errorf("installing AMD's DaemonSets: %w", err)
	}
	watched, err := cache.New(config, cache.Options{DefaultNamespaces: map[string]cache.Config{Namespace: {}}})
	if err != nil {
		return nil, err
	}
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s := &Simulator{cluster: cluster{live, watched}, cancel: cancel, machines: map[string]*machine{}}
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
func (s *Simulator) Stop() {
	s.cancel()
	s.running.Wait()
}

// Record returns what has happened on a node, also after it was deleted.
func (s *Simulator) Record(node string) Record {
	if m := s.machine(node); m != nil {
		return m.snapshot()
	}
	return Record{}
}

func (s *Simulator) machine(node string) *machine {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.machines[node]
}

func (s *Simulator) watch(ctx context.Context) error {
	for _, kind := range []client.Object{&corev1.Node{}, &corev1.Pod{}, &corev1.ConfigMap{}} {
		informer, err := s.cluster.cache.GetInformer(ctx, kind)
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

func (s *Simulator) changed(ctx context.Context, object any) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch object := object.(type) {
	case *corev1.Node:
		if m := s.machines[object.Name]; m != nil && m.latest().UID == object.UID {
			m.observe(object)
		} else if gpus, known := readHardware(object); known && object.Labels[NodeLabel] == "true" {
			life, powerOff := context.WithCancel(ctx)
			m := newMachine(s.cluster, object, gpus, powerOff)
			s.machines[object.Name] = m
			s.running.Go(func() { m.run(life) })
		}
	case *corev1.Pod:
		if m := s.machines[object.Spec.NodeName]; m != nil {
			m.wake()
		}
	case *corev1.ConfigMap:
		for _, m := range s.machines {
			m.wake()
		}
	}
}

func (s *Simulator) deleted(ctx context.Context, object any) {
	if missed, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	node, isNode := object.(*corev1.Node)
	if !isNode {
		s.changed(ctx, object)
	} else if m := s.machine(node.Name); m != nil {
		m.powerOff()
	}
}
