package child

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// scaffoldPod gives a Job's or a Deployment's pod a container, unless the user has embedded one.
func scaffoldPod(pod *corev1.PodSpec, p *parent.Parent) {
	if len(pod.Containers) == 0 {
		generatePod(pod, "workload", p.Spec.Dangerous)
	}
}

// generatePod gives a pod without containers one of the given name, which runs as an ordinary user unless dangerous is set.
func generatePod(pod *corev1.PodSpec, name string, dangerous bool) {
	// The 64Mi of /dev/shm that a container gets by default is too little for data loaders and RCCL.
	const shm = "dshm"
	pod.Containers = []corev1.Container{{Name: name, VolumeMounts: []corev1.VolumeMount{{Name: shm, MountPath: "/dev/shm"}}}}
	pod.Volumes = append(pod.Volumes, corev1.Volume{
		Name: shm, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}},
	})
	if !dangerous && pod.SecurityContext == nil {
		const id int64 = 1000
		pod.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(id), RunAsGroup: new(id), FSGroup: new(id)}
	}
}
