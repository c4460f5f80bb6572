package render

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

const (
	// FetchContainer runs kaiwo-fetch in a download's pod.
	FetchContainer = "fetch"
	// downloadRetries is how many pods may follow one that was killed or found its server down. Each resumes.
	downloadRetries = 4
	// downloadTTL is how many seconds a finished download is kept, for its log.
	downloadTTL = 3600
	// neverReady is a readiness gate that nothing opens. It keeps a download out of any Service that selects the workload's labels.
	neverReady = keys.Prefix + "never-ready"
)

// DownloadSpecHash is the annotation keys.SpecHash of a download that is made from a parent as it is now. It leaves out the replicas, or
// a download would start again whenever an autoscaler sets them.
func DownloadSpecHash(p *parent.Parent) string {
	return parent.Hash(p.SpecHashAtAnyScale(), p.Attempt)
}

// DownloadRevision is its annotation keys.Revision, which changes only with spec.version.
func DownloadRevision(p *parent.Parent) string {
	return parent.Hash(p.Spec.Version)
}

// RenderDownload returns the Job that fills the parent's volumes, in an image that has kaiwo-fetch. Its pod takes after the one that
// the solution gives the workload. It names no queue. It takes the place of Render.
func (d *Draft) RenderDownload(solution inventory.Solution, image string) (*batchv1.Job, error) {
	rendered, err := d.Render(solution)
	if err != nil {
		return nil, err
	}
	// A Ray cluster may have nothing but its head.
	model := slices.MinFunc(rendered.PodSets(), func(a, b child.PodSet) int { return cmp.Compare(a.Role, b.Role) })
	ours := nonEmpty(map[string]string{
		keys.Name: d.GetName(), keys.Type: string(d.Type), keys.RunID: d.DownloadRunID(), keys.User: userLabel(d.Spec.User),
	})
	// Network policies and cost reports go by the workload's labels.
	labels, podLabels := withoutKueues(merged(d.inheritedLabels, ours)), withoutKueues(merged(model.Template.Labels, ours))
	annotations := withoutKueues(merged(d.inheritedAnnotations))
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Name: d.DownloadName(), Namespace: d.GetNamespace(), Labels: labels,
			OwnerReferences: []metav1.OwnerReference{d.OwnerReference()},
			Annotations: merged(annotations,
				map[string]string{keys.SpecHash: DownloadSpecHash(d.Parent), keys.Revision: DownloadRevision(d.Parent)}),
		},
		Spec: batchv1.JobSpec{
			BackoffLimit: new(int32(downloadRetries)), TTLSecondsAfterFinished: new(int32(downloadTTL)),
			PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{child.IgnoreDisruptions(), {
				Action: batchv1.PodFailurePolicyActionFailJob,
				OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{
					ContainerName: new(FetchContainer), Operator: batchv1.PodFailurePolicyOnExitCodesOpIn,
					Values: []int32{download.ExitRefused},
				},
			}}},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: podLabels, Annotations: annotations},
				Spec:       d.downloadPod(&model.Template.Spec, d.mainContainer(model), image),
			},
		},
	}, nil
}

// withoutKueues drops the labels or annotations that are meant for the workload's place in a queue.
func withoutKueues(all map[string]string) map[string]string {
	maps.DeleteFunc(all, func(key, _ string) bool { return strings.HasPrefix(key, "kueue.x-k8s.io/") })
	return all
}

// downloadPod returns a pod that has the identity, the environment and the credentials of the workload's, and none of its devices.
func (d *Draft) downloadPod(model *corev1.PodSpec, main *corev1.Container, image string) corev1.PodSpec {
	fetch := corev1.Container{
		Name: FetchContainer, Image: image, Command: []string{"/kaiwo-fetch"}, Env: d.downloadEnv(main), EnvFrom: main.EnvFrom,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError, SecurityContext: withoutPrivileges(),
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("250m"), corev1.ResourceMemory: resource.MustParse("256Mi"),
			},
			// Cloning a history of millions of objects takes the most.
			Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("2Gi")},
		},
	}
	if request := fetch.Resources.Requests[corev1.ResourceMemory]; d.rules.NeedsLimit(corev1.ResourceMemory, request) {
		fetch.Resources.Limits[corev1.ResourceMemory] = request // A higher one may take more of a quota than is left.
	}
	d.fitResources(&fetch.Resources, true)
	pod := corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, ServiceAccountName: model.ServiceAccountName, AutomountServiceAccountToken: new(false),
		ImagePullSecrets: model.ImagePullSecrets, HostAliases: model.HostAliases, DNSPolicy: model.DNSPolicy, DNSConfig: model.DNSConfig,
		SecurityContext: d.downloadUser(model, main), Affinity: d.near(model), Tolerations: model.Tolerations,
		NodeSelector:   map[string]string{corev1.LabelOSStable: "linux"},
		ReadinessGates: []corev1.PodReadinessGate{{ConditionType: neverReady}},
	}
	fetch.SecurityContext.ReadOnlyRootFilesystem, fetch.SecurityContext.RunAsNonRoot = new(true), new(*pod.SecurityContext.RunAsUser != 0)
	for _, volume := range model.Volumes {
		mounts := slices.DeleteFunc(slices.Clone(main.VolumeMounts), func(m corev1.VolumeMount) bool { return m.Name != volume.Name })
		if len(mounts) > 0 && d.isForDownload(volume) {
			pod.Volumes, fetch.VolumeMounts = append(pod.Volumes, volume), append(fetch.VolumeMounts, mounts...)
		}
	}
	pod.Containers = []corev1.Container{fetch}
	return pod
}

// isForDownload says whether a volume is one to fill, or may hold a credential or a certificate.
func (d *Draft) isForDownload(volume corev1.Volume) bool {
	if plan, claim := d.downloads, volume.PersistentVolumeClaim; claim != nil {
		return claim.ClaimName == plan.Data.Claim && !plan.Sources.Empty() || claim.ClaimName == plan.Cache.Claim && len(plan.Repos) > 0
	}
	return volume.Secret != nil || volume.ConfigMap != nil || volume.Projected != nil || volume.CSI != nil
}

func (d *Draft) downloadEnv(main *corev1.Container) []corev1.EnvVar {
	ours := []corev1.EnvVar{{Name: download.PlanVariable, Value: d.downloads.encoded()}}
	for _, secret := range d.downloads.secrets {
		ours = append(ours, corev1.EnvVar{Name: secret.Variable(), ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: secret.SecretName}, Key: secret.SecretKey,
		}}})
	}
	// These two sources name a container or a volume that this pod lacks.
	return append(slices.DeleteFunc(without(main.Env, ours), func(variable corev1.EnvVar) bool {
		return variable.ValueFrom != nil && (variable.ValueFrom.ResourceFieldRef != nil || variable.ValueFrom.FileKeyRef != nil)
	}), ours...)
}

// downloadUser returns the workload's user and groups, as far as its pod states them, so that it owns what is fetched.
func (d *Draft) downloadUser(model *corev1.PodSpec, main *corev1.Container) *corev1.PodSecurityContext {
	pod := ptr.Deref(model.SecurityContext, corev1.PodSecurityContext{})
	container := ptr.Deref(main.SecurityContext, corev1.SecurityContext{})
	ordinary := cmp.Or(d.rules.UID, new(defaultID))
	group := cmp.Or(container.RunAsGroup, pod.RunAsGroup, ordinary)
	if d.Spec.Dangerous && !d.rules.Restricted && d.rules.UID == nil {
		ordinary = new(int64(0)) // The image's own user is usually root, in whose folders no other could write.
	}
	return &corev1.PodSecurityContext{
		RunAsUser: cmp.Or(container.RunAsUser, pod.RunAsUser, ordinary), RunAsGroup: group, SupplementalGroups: pod.SupplementalGroups,
		FSGroup: cmp.Or(pod.FSGroup, d.rules.Group, group), FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
		SELinuxOptions: cmp.Or(container.SELinuxOptions, pod.SELinuxOptions),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

// near prefers the nodes of the workload's own pods, and those on which it could run. The first pod to use a volume may decide its zone or
// its node. Requiring them would have an autoscaler start a GPU node for a download.
func (d *Draft) near(model *corev1.PodSpec) *corev1.Affinity {
	const weight = 100
	var selected []corev1.NodeSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(model.NodeSelector)) {
		selected = append(selected,
			corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{model.NodeSelector[key]}})
	}
	terms := []corev1.NodeSelectorTerm{{}}
	if own := model.Affinity; own != nil && own.NodeAffinity != nil &&
		own.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		terms = own.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	nodes := &corev1.NodeAffinity{}
	for _, term := range terms {
		if term.MatchExpressions = slices.Concat(term.MatchExpressions, selected); len(term.MatchExpressions)+len(term.MatchFields) > 0 {
			nodes.PreferredDuringSchedulingIgnoredDuringExecution = append(nodes.PreferredDuringSchedulingIgnoredDuringExecution,
				corev1.PreferredSchedulingTerm{Weight: weight, Preference: term})
		}
	}
	beside := corev1.PodAffinityTerm{
		TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{keys.RunID: d.RunID()}},
	}
	return &corev1.Affinity{NodeAffinity: nodes, PodAffinity: &corev1.PodAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: weight, PodAffinityTerm: beside}},
	}}
}

// LocalQueue returns the queue of a parent without GPUs, which is where its download goes in a cluster that queues every Job.
func (d *Draft) LocalQueue() string {
	return d.localQueue
}
