package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// masterPort is where the first pod of a job with nodes listens for the others. It is PyTorch's default.
const masterPort = "29500"

// ServiceOf returns the Service of a parent with nodes or ports, and nil for any other.
func ServiceOf(p *parent.Parent) *child.Companion {
	if p.Nodes == 0 && len(p.Ports) == 0 {
		return nil
	}
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Name: p.GetName(), Namespace: p.GetNamespace(),
			Labels: map[string]string{keys.Name: p.GetName(), keys.Type: string(p.Type), keys.RunID: p.RunID()},
		},
		Spec: corev1.ServiceSpec{Selector: map[string]string{keys.RunID: p.RunID()}},
	}
	if p.Nodes > 0 {
		// The pods must find each other before any of them is ready.
		service.Spec.ClusterIP, service.Spec.PublishNotReadyAddresses = corev1.ClusterIPNone, true
	}
	for _, port := range p.Ports {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
			Name: cmp.Or(port.Name, portID(port)), Protocol: protocolOf(port),
			Port: port.ContainerPort, TargetPort: intstr.FromInt32(port.ContainerPort),
		})
	}
	return new(child.NewCompanion("Service", service, func(existing *corev1.Service) {
		// Someone may have made it a NodePort or a LoadBalancer.
		ports := slices.Clone(service.Spec.Ports)
		for i := range ports {
			isSame := func(own corev1.ServicePort) bool { return own.Name == ports[i].Name }
			if at := slices.IndexFunc(existing.Spec.Ports, isSame); at >= 0 {
				ports[i].NodePort = existing.Spec.Ports[at].NodePort
			}
		}
		existing.Spec.Ports = ports
	}))
}

func protocolOf(port corev1.ContainerPort) corev1.Protocol {
	return cmp.Or(port.Protocol, corev1.ProtocolTCP)
}

// portID gives, for example, tcp-8000.
func portID(port corev1.ContainerPort) string {
	return fmt.Sprintf("%s-%d", strings.ToLower(string(protocolOf(port))), port.ContainerPort)
}

// readNetwork checks nodes, ports and readinessProbe, and adds the Service.
func (d *Draft) readNetwork() field.ErrorList {
	var errs field.ErrorList
	path := field.NewPath("spec")
	for name, given := range map[string]bool{"nodes": d.Nodes != 0, "ports": len(d.Ports) > 0, "readinessProbe": d.ReadinessProbe != nil} {
		if given && d.OnRay {
			errs = append(errs, field.Forbidden(path.Child(name), "is of no use on Ray, which has replicas and Services of its own"))
		}
	}
	seen := map[string]bool{}
	for i, port := range d.Ports {
		if at := path.Child("ports").Index(i).Child("containerPort"); len(validation.IsValidPortNum(int(port.ContainerPort))) > 0 {
			errs = append(errs, field.Invalid(at, port.ContainerPort, "must be from 1 to 65535"))
		} else if seen[portID(port)] {
			errs = append(errs, field.Duplicate(at, port.ContainerPort))
		}
		seen[portID(port)] = true
	}
	service := ServiceOf(d.Parent)
	if service == nil {
		return errs
	}
	d.Companions = append(d.Companions, *service)
	longest := d.GetName()
	if d.Nodes > 0 {
		longest = d.hostOf(d.Nodes - 1)
	}
	if d.GetName() != "" && len(validation.IsDNS1035Label(longest)) > 0 {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), d.GetName(), fmt.Sprintf(
			"becomes a host name, so it must start with a letter, have no '.', and be at most %d characters",
			validation.DNS1035LabelMaxLength-len(longest)+len(d.GetName()))))
	}
	return errs
}

// hostOf is the host name that Kubernetes gives a pod of an indexed Job.
func (d *Draft) hostOf(rank int32) string {
	return fmt.Sprintf("%s-%d", d.GetName(), rank)
}

// connect tells the pods of a job with nodes where their peers are, and gives those of a service their ports and their probe.
func (d *Draft) connect(pod *corev1.PodSpec, main *corev1.Container) {
	if d.Nodes > 0 {
		pod.Subdomain = d.GetName()
		main.Env = append(without(d.peerVariables(), main.Env), main.Env...)
	}
	for _, port := range d.Ports {
		if !slices.ContainsFunc(main.Ports, func(own corev1.ContainerPort) bool { return portID(own) == portID(port) }) {
			main.Ports = append(main.Ports, port)
		}
	}
	main.ReadinessProbe = cmp.Or(d.ReadinessProbe.DeepCopy(), main.ReadinessProbe)
	first := slices.IndexFunc(d.Ports, func(port corev1.ContainerPort) bool { return protocolOf(port) == corev1.ProtocolTCP })
	if main.ReadinessProbe == nil && first >= 0 {
		listens := &corev1.TCPSocketAction{Port: intstr.FromInt32(d.Ports[first].ContainerPort)}
		main.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: listens}}
	}
}

// peerVariables returns those that torch.distributed reads, each also under the name by which torchrun takes it as an option.
// A value of the user's own stands for both.
func (d *Draft) peerVariables() []corev1.EnvVar {
	rank := &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.annotations['" + batchv1.JobCompletionIndexAnnotation + "']"}
	variables := []corev1.EnvVar{
		{Name: "MASTER_ADDR", Value: d.hostOf(0) + "." + d.GetName()},
		{Name: "MASTER_PORT", Value: masterPort},
		{Name: "NNODES", Value: strconv.Itoa(int(d.Nodes))},
		{Name: "NODE_RANK", ValueFrom: &corev1.EnvVarSource{FieldRef: rank}},
	}
	for _, variable := range slices.Clone(variables) {
		if at := slices.IndexFunc(d.env, func(own corev1.EnvVar) bool { return own.Name == variable.Name }); at >= 0 {
			variable = *d.env[at].DeepCopy()
		}
		variable.Name = "PET_" + variable.Name
		variables = append(variables, variable)
	}
	if d.Request.WantsGPUs() {
		variables = append(variables, corev1.EnvVar{Name: "PET_NPROC_PER_NODE", Value: "$(" + expand.GPUCountVariable + ")"})
	}
	return variables
}
