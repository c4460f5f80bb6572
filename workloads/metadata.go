package workloads

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
)

// chooseQueue takes clusterQueue, else Kueue's own label, else the default.
func (d *draft) chooseQueue(s settings.Settings) field.ErrorList {
	labelled := cmp.Or(d.GetLabels()[keys.KueueQueue], d.child.object().GetLabels()[keys.KueueQueue])
	if d.spec.ClusterQueue == "" && labelled != "" {
		d.localQueue = labelled
		return nil
	}
	if d.clusterQueue = d.spec.ClusterQueue; d.clusterQueue == "" {
		d.clusterQueue, d.draQueue = s.DefaultQueue, flavors.DRAQueue(s)
	}
	d.localQueue = flavors.LocalQueueName(d.clusterQueue)
	if labelled != "" && labelled != d.localQueue {
		return field.ErrorList{field.Invalid(field.NewPath("spec", "clusterQueue"), d.clusterQueue,
			"disagrees with the label "+keys.KueueQueue+": "+labelled+"; remove one of them")}
	}
	return nil
}

// setMetadata gives the child and its pods the workload's labels and annotations, and ours.
func (d *draft) setMetadata(path *field.Path) field.ErrorList {
	object := d.child.object()
	errs := metavalidation.ValidateLabels(object.GetLabels(), path.Child("metadata", "labels"))
	annotated := []map[string]string{d.GetAnnotations(), object.GetAnnotations()}
	for _, set := range d.child.podSets() {
		errs = append(errs, metavalidation.ValidateLabels(set.template.Labels, path.Child("spec", "template", "metadata", "labels"))...)
		annotated = append(annotated, set.template.Annotations)
	}
	for _, annotations := range annotated {
		if _, found := annotations[keys.GPUResources]; found {
			errs = append(errs, field.Forbidden(field.NewPath("metadata", "annotations").Key(keys.GPUResources),
				"is for other kinds, also inside "+path.String()+"; a "+d.kind+" takes its request in spec.gpuResources"))
			break
		}
	}

	ours := nonEmpty(map[string]string{keys.Name: d.GetName(), keys.Type: string(d.typ), keys.RunID: d.run(), keys.User: userLabel(d.spec.User)})
	forKueue := nonEmpty(map[string]string{keys.KueueQueue: d.localQueue, keys.KueuePriorityClass: d.spec.PriorityClass})
	madeFrom := map[string]string{keys.SpecHash: d.specHash(), keys.Revision: d.revision()}
	labels, annotations := inheritable(d.GetLabels()), inheritable(d.GetAnnotations())

	resetMetadata(object, metav1.ObjectMeta{
		Name: d.GetName(), Namespace: d.GetNamespace(),
		Labels:      merged(labels, object.GetLabels(), ours, forKueue),
		Annotations: merged(annotations, object.GetAnnotations(), madeFrom),
	})
	for _, set := range d.child.podSets() {
		template := set.template
		template.Labels = merged(labels, d.spec.PodTemplateSpecLabels, template.Labels, ours)
		// Kueue labels the pods itself, where it needs to.
		delete(template.Labels, keys.KueueQueue)
		delete(template.Labels, keys.KueuePriorityClass)
		template.Annotations = merged(annotations, template.Annotations)
		delete(template.Annotations, keys.GPUChoice)
		if set.role == worker {
			askForTopology(template.Annotations, d.spec)
		}
	}
	return errs
}

// olderLevels are what our levels used to be called.
var olderLevels = map[string]string{"kaiwo/topology-block": keys.TopologyBlock, "kaiwo/topology-rack": keys.TopologyRack}

// askForTopology leaves one of Kueue's three annotations, as it demands.
func askForTopology(annotations map[string]string, spec *kaiwo.WorkloadSpec) {
	annotation, level := kueue.PodSetRequiredTopologyAnnotation, spec.RequiredTopologyLabel
	if level == "" {
		annotation, level = kueue.PodSetPreferredTopologyAnnotation, spec.PreferredTopologyLabel
	}
	if level != "" {
		delete(annotations, kueue.PodSetRequiredTopologyAnnotation)
		delete(annotations, kueue.PodSetPreferredTopologyAnnotation)
		delete(annotations, kueue.PodSetUnconstrainedTopologyAnnotation)
		annotations[annotation] = cmp.Or(olderLevels[level], level)
	}
}

// resetMetadata drops what an object that was pasted from a cluster brings along, such as its UID.
func resetMetadata(object metav1.Object, fresh metav1.ObjectMeta) {
	if accessor, ok := object.(metav1.ObjectMetaAccessor); ok {
		if meta, ok := accessor.GetObjectMeta().(*metav1.ObjectMeta); ok {
			*meta = fresh
		}
	}
}

// inheritable leaves out kubectl's bookkeeping, with which it would prune or misread the child.
func inheritable(all map[string]string) map[string]string {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return strings.HasPrefix(key, "kubectl.kubernetes.io/") || strings.HasPrefix(key, "applyset.kubernetes.io/")
	})
	return kept
}

// merged lets later maps win.
func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

func nonEmpty(all map[string]string) map[string]string {
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	return all
}

var notInLabels = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// userLabel makes a label value of any name. A long one, or one with no ASCII, ends in a hash and so stays distinct.
func userLabel(user string) string {
	label := strings.Trim(notInLabels.ReplaceAllString(user, "-"), "._-")
	if len(label) <= validation.LabelValueMaxLength && (label != "" || user == "") {
		return label
	}
	hash := sha256.Sum256([]byte(user))
	suffix := hex.EncodeToString(hash[:4])
	return label[:min(len(label), validation.LabelValueMaxLength-len(suffix))] + suffix
}
