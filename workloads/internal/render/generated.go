package render

import (
	"cmp"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
)

const (
	// defaultID is the user and the group of a generated pod, unless OpenShift has given the namespace others.
	defaultID int64 = 1000
	// home is the writable home of a generated pod, and user the name that goes with it.
	home, user = "/home/kaiwo", "kaiwo"
	shm        = "/dev/shm"
)

// generatePod gives a pod without containers one of the given name, in a form that the namespace's Pod Security level accepts.
// It runs as an ordinary user unless dangerous is set.
func (d *Draft) generatePod(pod *corev1.PodSpec, name string, role child.Role) {
	d.generated = append(d.generated, pod)
	pod.Containers = []corev1.Container{{Name: name}}
	container := &pod.Containers[0]
	// The parent's own mounts may have one for shared memory. If they do not, fillPod adds it.
	if role != child.Submitter && len(d.Spec.VolumeMounts) == 0 {
		addSharedMemory(pod, container)
	}
	// A submitter has the head's image, and so runs as the head does if it may.
	if !d.Spec.Dangerous && pod.SecurityContext == nil && (role != child.Submitter || d.rules.Restricted) {
		uid := ptr.Deref(d.rules.UID, defaultID)
		pod.SecurityContext = &corev1.PodSecurityContext{RunAsUser: &uid, RunAsGroup: new(uid), FSGroup: new(ptr.Deref(d.rules.Group, uid))}
	}
	if !d.rules.Restricted {
		return
	}
	// This is not the default, because the seccomp profile forbids the NUMA calls that GPU libraries make.
	container.SecurityContext = withoutPrivileges()
	if pod.SecurityContext == nil || pod.SecurityContext.SeccompProfile == nil {
		container.SecurityContext.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	}
}

func withoutPrivileges() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
}

// isGenerated says whether Kaiwo wrote a pod's container, and so may change it freely.
func (d *Draft) isGenerated(pod *corev1.PodSpec) bool {
	return slices.Contains(d.generated, pod)
}

// addHome gives a generated pod a writable home if it runs under a user ID of which its image may know nothing. Such a user has / for a
// home, where pip, PyTorch and Hugging Face cannot keep their caches, and no name, which Python asks for.
func (d *Draft) addHome(pod *corev1.PodSpec) {
	container := &pod.Containers[0]
	uid := cmp.Or(ptr.Deref(pod.SecurityContext, corev1.PodSecurityContext{}).RunAsUser, d.rules.UID)
	if ptr.Deref(uid, 0) == 0 {
		return
	}
	if !slices.ContainsFunc(container.Env, func(own corev1.EnvVar) bool { return own.Name == "HOME" }) {
		mountEmptyDir(pod, container, "home", home, corev1.StorageMediumDefault)
	}
	variables := []corev1.EnvVar{{Name: "HOME", Value: home}, {Name: "USER", Value: user}}
	container.Env = append(container.Env, without(variables, container.Env)...)
}

// addSharedMemory gives a container more than the usual 64Mi of /dev/shm, which is too little for data loaders and RCCL.
func addSharedMemory(pod *corev1.PodSpec, container *corev1.Container) {
	if !pod.HostIPC && !isMounted(container, path.Dir(shm)) {
		mountEmptyDir(pod, container, "dshm", shm, corev1.StorageMediumMemory)
	}
}

// mountEmptyDir mounts a new volume, unless the container has one at that path already.
func mountEmptyDir(pod *corev1.PodSpec, container *corev1.Container, name, at string, medium corev1.StorageMedium) {
	if isMounted(container, at) {
		return
	}
	for hasVolume(pod, name) {
		name = "kaiwo-" + name
	}
	source := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium}}
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: at})
}

func isMounted(container *corev1.Container, at string) bool {
	return slices.ContainsFunc(container.VolumeMounts, func(own corev1.VolumeMount) bool {
		return path.Clean(own.MountPath) == path.Clean(at)
	})
}

func hasVolume(pod *corev1.PodSpec, name string) bool {
	return slices.ContainsFunc(pod.Volumes, func(volume corev1.Volume) bool { return volume.Name == name })
}
