// Package work reads KaiwoJobs and KaiwoServices by the names that users type, finds their pods, and tells when either changes.
package work

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

// The two kinds.
const (
	JobKind     = "KaiwoJob"
	ServiceKind = "KaiwoService"
)

// spellings has what kubectl takes for each kind.
var spellings = map[string][]string{
	JobKind:     {"kaiwojob", "kaiwojobs", "kwjob"},
	ServiceKind: {"kaiwoservice", "kaiwoservices", "kwsvc"},
}

// Workload is a KaiwoJob or a KaiwoService.
type Workload struct {
	client.Object

	Kind   string
	Spec   *kaiwo.WorkloadSpec
	Status *kaiwo.WorkloadStatus
	// Nodes and Attempt are a KaiwoJob's.
	Nodes, Attempt int32
}

// OfJob wraps a KaiwoJob.
func OfJob(job *kaiwo.KaiwoJob) Workload {
	return Workload{job, JobKind, &job.Spec.WorkloadSpec, &job.Status, job.Spec.Nodes, job.Spec.Attempt}
}

func ofService(service *kaiwo.KaiwoService) Workload {
	return Workload{Object: service, Kind: ServiceKind, Spec: &service.Spec.WorkloadSpec, Status: &service.Status.WorkloadStatus}
}

// String gives, for example, kaiwojob/train.
func (w Workload) String() string {
	return strings.ToLower(w.Kind) + "/" + w.GetName()
}

// Finished says whether it has ended, and is not about to run again.
func (w Workload) Finished() bool {
	return w.Status.Status.Finished() && w.Attempt <= w.Status.Attempt
}

// Ready returns the condition that says how it stands. It is zero until the operator has seen the workload.
func (w Workload) Ready() metav1.Condition {
	if ready := meta.FindStatusCondition(w.Status.Conditions, kaiwo.ConditionReady); ready != nil {
		return *ready
	}
	return metav1.Condition{}
}

// Standing says in a sentence or two how it stands. It names the reason only if that adds to the state.
func (w Workload) Standing() string {
	ready, state := w.Ready(), string(w.Status.Status)
	if ready.Reason == "" {
		return w.String() + " waits for the operator to see it."
	}
	// A workload that runs has the reason Starting whenever a pod is not ready, also if that is because the pod has just ended.
	if !strings.EqualFold(ready.Reason, state) && !strings.EqualFold(ready.Reason, string(kaiwo.StateStarting)) {
		state += " (" + ready.Reason + ")"
	}
	return fmt.Sprintf("%s is %s: %s", w, state, ready.Message)
}

func get(ctx context.Context, api client.Reader, kind string, key client.ObjectKey) (Workload, error) {
	if kind == JobKind {
		job := &kaiwo.KaiwoJob{}
		err := api.Get(ctx, key, job)
		return OfJob(job), err
	}
	service := &kaiwo.KaiwoService{}
	err := api.Get(ctx, key, service)
	return ofService(service), err
}

// Find reads the workload that a user calls NAME or KIND/NAME.
func Find(ctx context.Context, api client.Reader, namespace, typed string) (Workload, error) {
	kinds, name := []string{JobKind, ServiceKind}, typed
	if prefix, rest, qualified := strings.Cut(typed, "/"); qualified {
		prefix, name = strings.TrimSuffix(strings.ToLower(prefix), "."+kaiwo.GroupVersion.Group), rest
		if kinds = slices.DeleteFunc(kinds, func(kind string) bool { return !slices.Contains(spellings[kind], prefix) }); len(kinds) == 0 {
			return Workload{}, fmt.Errorf("%s is not NAME, kaiwojob/NAME or kaiwoservice/NAME", typed)
		}
	}
	var found []Workload
	for _, kind := range kinds {
		if w, err := get(ctx, api, kind, client.ObjectKey{Namespace: namespace, Name: name}); err == nil {
			found = append(found, w)
		} else if !apierrors.IsNotFound(err) {
			return Workload{}, err
		}
	}
	switch len(found) {
	case 0:
		return Workload{}, fmt.Errorf("namespace %s has no %s called %s; see `kaiwo list --all`", namespace, strings.Join(kinds, " or "),
			name)
	case 1:
		return found[0], nil
	}
	return Workload{}, fmt.Errorf("%s is the name of both %s and %s; say which", name, found[0], found[1])
}

// ErrDeleted is what Reread returns for a workload that is gone.
var ErrDeleted = errors.New("it has been deleted")

// Reread returns the workload as it is now.
func (w Workload) Reread(ctx context.Context, api client.Reader) (Workload, error) {
	now, err := get(ctx, api, w.Kind, client.ObjectKeyFromObject(w))
	if apierrors.IsNotFound(err) || err == nil && now.GetUID() != w.GetUID() {
		err = fmt.Errorf("%s: %w", w, ErrDeleted)
	}
	return now, err
}

// pageSize is how many objects are asked for at once.
const pageSize = 500

// List reads the workloads of both kinds.
func List(ctx context.Context, api client.Reader, options ...client.ListOption) ([]Workload, error) {
	var all []Workload
	for _, blank := range emptyLists() {
		for token, more := "", true; more; more = token != "" {
			page, _ := blank.DeepCopyObject().(client.ObjectList)
			if err := api.List(ctx, page, append(slices.Clip(options), client.Limit(pageSize), client.Continue(token))...); err != nil {
				return nil, err
			}
			switch typed := page.(type) {
			case *kaiwo.KaiwoJobList:
				for i := range typed.Items {
					all = append(all, OfJob(&typed.Items[i]))
				}
			case *kaiwo.KaiwoServiceList:
				for i := range typed.Items {
					all = append(all, ofService(&typed.Items[i]))
				}
			}
			token = page.GetContinue()
		}
	}
	return all, nil
}

func emptyLists() []client.ObjectList {
	return []client.ObjectList{&kaiwo.KaiwoJobList{}, &kaiwo.KaiwoServiceList{}}
}

// Pods lists the workload's pods in order of name, which puts rank 0 first.
func (w Workload) Pods(ctx context.Context, api client.Reader) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := api.List(ctx, &pods, w.podOptions()...)
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods.Items, err
}

func (w Workload) podOptions() []client.ListOption {
	return []client.ListOption{client.InNamespace(w.GetNamespace()), client.MatchingLabels{keys.RunID: string(w.GetUID())}}
}

// Container returns the status of a pod's container of some name. The empty name stands for the one that does the work.
func Container(pod *corev1.Pod, name string) (corev1.ContainerStatus, error) {
	if name == "" {
		template := &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
		record, _ := expand.RecordOf(template)
		container, err := expand.WorkloadContainer(template, record.Container)
		if err != nil {
			return corev1.ContainerStatus{}, err
		}
		name = container.Name
	}
	var names []string
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		names = append(names, container.Name)
	}
	if !slices.Contains(names, name) {
		return corev1.ContainerStatus{}, fmt.Errorf("pod %s has no container %s, only %s", pod.Name, name, strings.Join(names, ", "))
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name == name {
			return status, nil
		}
	}
	return corev1.ContainerStatus{Name: name}, nil
}
