package workloads

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
)

func scaffoldPod(pod *corev1.PodSpec, w *workload) {
	if len(pod.Containers) == 0 {
		generatePod(pod, "workload", w.spec.Dangerous)
	}
}

// generatePod gives a pod without containers the one that a workload describes.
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

// fillPod adds what the workload's own fields say to the pod.
func (d *draft) fillPod(set podSet, image string) {
	pod, main := &set.template.Spec, d.mainContainer(set)
	for _, secret := range d.spec.ImagePullSecrets {
		if !slices.Contains(pod.ImagePullSecrets, secret) {
			pod.ImagePullSecrets = append(pod.ImagePullSecrets, secret)
		}
	}
	for _, container := range containersOf(pod) {
		container.Image = cmp.Or(container.Image, image)
		container.Env = append(container.Env, without(d.env, container.Env)...)
		if d.spec.Resources != nil && set.role == worker {
			fillResources(container, *d.spec.Resources, container == main)
		}
	}
	if devices, _ := podspec.Requests(pod); !d.requestOf(set).WantsGPUs() && !anyUsualName(devices) {
		// It can get no slice by mistake, and the cluster may have nothing but partitioned nodes.
		pod.Tolerations = append(pod.Tolerations, podspec.AnyKind()...)
	}
	if strings.TrimSpace(d.spec.Entrypoint) != "" && !d.onRay {
		main.Command, main.Args = command(d.spec.Entrypoint), nil
	}
}

// anyUsualName says whether a resource is one that may stand for any kind of device.
func anyUsualName(devices corev1.ResourceList) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(devices)), inspect.Ambiguous)
}

// announceGPUs puts its variables first, so that the container's own can refer to them.
func announceGPUs(pod *corev1.PodSpec, gpus, replicas, perReplica int64) {
	variables := []corev1.EnvVar{
		{Name: "NUM_GPUS", Value: strconv.FormatInt(gpus, 10)},
		{Name: "NUM_REPLICAS", Value: strconv.FormatInt(replicas, 10)},
		{Name: "NUM_GPUS_PER_REPLICA", Value: strconv.FormatInt(perReplica, 10)},
	}
	for _, container := range containersOf(pod) {
		container.Env = append(without(variables, container.Env), container.Env...)
	}
}

func containersOf(pod *corev1.PodSpec) []*corev1.Container {
	var all []*corev1.Container
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			all = append(all, &containers[i])
		}
	}
	return all
}

// without returns the variables that own does not set.
func without(variables, own []corev1.EnvVar) []corev1.EnvVar {
	return slices.DeleteFunc(slices.Clone(variables), func(variable corev1.EnvVar) bool {
		return slices.ContainsFunc(own, func(other corev1.EnvVar) bool { return other.Name == variable.Name })
	})
}

// The kubelet would turn $$ into $, and $(NAME) into a variable's value.
var keepDollars = strings.NewReplacer("$$", "$$$$", "$(", "$$(")

// command runs a script in the interpreter of its shebang line, else in /bin/sh.
func command(script string) []string {
	script = strings.TrimLeft(strings.ReplaceAll(script, "\r\n", "\n"), "\ufeff \t\n")
	interpreter := []string{"/bin/sh"}
	firstLine, _, _ := strings.Cut(script, "\n")
	if shebang, found := strings.CutPrefix(firstLine, "#!"); found && strings.TrimSpace(shebang) != "" {
		interpreter = strings.Fields(shebang)
	}
	flag := "-c"
	if slices.ContainsFunc(interpreter, func(word string) bool {
		return slices.Contains([]string{"perl", "ruby", "node", "julia", "Rscript"}, path.Base(word))
	}) {
		flag = "-e"
	}
	return append(interpreter, flag, keepDollars.Replace(script))
}
