package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/manifest"
)

// maxObjects bounds the kinds whose objects are compared with each other, or with all of another kind. Each bound is several times what
// Kubernetes or Kueue is made for.
var maxObjects = map[string]int{"Node": 20_000, "ResourceFlavor": 2_000, "ClusterQueue": 10_000, "Cohort": 10_000, "ElasticPool": 500}

// FromFiles builds the state of a cluster from saved objects. It notes what it has to assume about those that are missing.
func FromFiles(objects []manifest.Object, s settings.Settings, mentions Mentions) (*State, error) {
	state := &State{Settings: s}
	core := corev1.SchemeGroupVersion
	if err := errors.Join(
		collect(state, objects, core, &state.Nodes),
		collect(state, objects, core, &state.Pods),
		collect(state, objects, core, &state.Namespaces),
		collect(state, objects, core, &state.LimitRanges),
		collect(state, objects, core, &state.ResourceQuotas),
		collect(state, objects, nodev1.SchemeGroupVersion, &state.RuntimeClasses),
		collect(state, objects, schedulingv1.SchemeGroupVersion, &state.PodPriorities),
		collect(state, objects, kueue.GroupVersion, &state.Flavors),
		collect(state, objects, kueue.GroupVersion, &state.Topologies),
		collect(state, objects, kueue.GroupVersion, &state.Queues),
		collect(state, objects, kueue.GroupVersion, &state.Cohorts),
		collect(state, objects, kueue.GroupVersion, &state.LocalQueues),
		collect(state, objects, kueue.GroupVersion, &state.Priorities),
		collect(state, objects, kueue.GroupVersion, &state.Workloads),
		collect(state, objects, infra.GroupVersion, &state.Policies),
		collect(state, objects, infra.GroupVersion, &state.ElasticPools),
		collect(state, objects, resourcev1.SchemeGroupVersion, &state.Slices),
		collect(state, objects, resourcev1.SchemeGroupVersion, &state.Claims),
	); err != nil {
		return nil, err
	}
	state.ElasticPoolsUnknown = len(state.ElasticPools) == 0
	state.completeHandWritten()
	state.completeRules(mentions)
	usesDRA := func(node corev1.Node) bool { return node.Annotations[keys.Claimable] != "" }
	if len(state.Slices) == 0 && slices.ContainsFunc(state.Nodes, usesDRA) {
		state.note("without ResourceSlices, nodes with DRA seem to have no GPUs; save both with `kubectl get nodes,resourceslices -o yaml`")
	}
	if len(state.Priorities) == 0 {
		state.assumePriorities(mentions.Priorities)
	}
	state.settle()
	return state, nil
}

// collect decodes the objects of the kind that T is named after. Of two with one name, the later counts.
func collect[T any, P interface {
	*T
	client.Object
}](state *State, objects []manifest.Object, version schema.GroupVersion, into *[]T) error {
	kind := version.WithKind(reflect.TypeFor[T]().Name())
	places := map[client.ObjectKey]int{}
	for _, object := range objects {
		given := object.GroupVersionKind()
		if given.GroupKind() != kind.GroupKind() {
			continue
		}
		if given != kind {
			return fmt.Errorf("%s: a %s is read only as %s; save it with `kubectl get %s.%s.%s -o yaml`",
				object.Origin, kind.Kind, version, strings.ToLower(kind.Kind), version.Version, version.Group)
		}
		var decoded T
		err := object.Decode(P(&decoded))
		// A pool that has never been stored is an admin's draft, in which `gpus:` would silently make one of CPU nodes.
		if err == nil && kind.Kind == "ElasticPool" && P(&decoded).GetUID() == "" {
			err = object.DecodeStrictly(P(&decoded))
		}
		if err != nil {
			return fmt.Errorf("%s: %s: %w", object.Origin, kind.Kind, err)
		}
		key := client.ObjectKeyFromObject(P(&decoded))
		place, repeated := places[key]
		switch {
		case key.Name == "":
			return fmt.Errorf("%s: the %s needs a metadata.name", object.Origin, kind.Kind)
		case !repeated && maxObjects[kind.Kind] > 0 && len(*into) == maxObjects[kind.Kind]:
			return fmt.Errorf("%s: the files hold more than %d of the kind %s, which is the limit", object.Origin, len(*into), kind.Kind)
		case !repeated:
			places[key], *into = len(*into), append(*into, decoded)
		case !reflect.DeepEqual((*into)[place], decoded):
			state.note("%s %s is given twice; using the later one, in %s", kind.Kind, key.Name, object.Origin)
			(*into)[place] = decoded
		}
	}
	return nil
}

// completeHandWritten fills in the fields that an API server and a kubelet would have set on hand-written objects.
func (s *State) completeHandWritten() {
	for i := range s.Namespaces {
		metav1.SetMetaDataLabel(&s.Namespaces[i].ObjectMeta, corev1.LabelMetadataName, s.Namespaces[i].Name)
	}
	assumedReady := false
	for i := range s.Nodes {
		status := &s.Nodes[i].Status
		if status.Allocatable == nil {
			status.Allocatable = status.Capacity
		}
		if len(status.Conditions) == 0 {
			status.Conditions, assumedReady = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}, true
		}
	}
	if assumedReady {
		s.note("assuming that the nodes without status.conditions are Ready")
	}
}

// completeRules does the same for LimitRanges and ResourceQuotas. One without a namespace goes where the workloads to explain do.
func (s *State) completeRules(mentions Mentions) {
	namespace := metav1.NamespaceDefault
	if len(mentions.Namespaces) == 1 {
		namespace = mentions.Namespaces[0]
	}
	for i := range s.ResourceQuotas {
		s.ResourceQuotas[i].Namespace = cmp.Or(s.ResourceQuotas[i].Namespace, namespace)
	}
	for i := range s.LimitRanges {
		limits := &s.LimitRanges[i]
		limits.Namespace = cmp.Or(limits.Namespace, namespace)
		for j := range limits.Spec.Limits {
			if item := &limits.Spec.Limits[j]; item.Type == corev1.LimitTypeContainer {
				item.Default = firstOfEach(item.Default, item.Max)
				item.DefaultRequest = firstOfEach(item.DefaultRequest, item.Default, item.Min)
			}
		}
	}
}

// firstOfEach takes each resource from the first list that has it.
func firstOfEach(lists ...corev1.ResourceList) corev1.ResourceList {
	all := corev1.ResourceList{}
	for _, list := range slices.Backward(lists) {
		maps.Copy(all, list)
	}
	return all
}
