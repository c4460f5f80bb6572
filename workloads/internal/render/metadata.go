package render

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
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"

	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
)

// chooseQueue picks the parent's queue: that of spec.clusterQueue, else the one in Kueue's own label, else its namespace's default
// LocalQueue, else the default queue.
func (d *Draft) chooseQueue(s settings.Settings, snapshot *inventory.Snapshot) field.ErrorList {
	labelled := cmp.Or(d.GetLabels()[keys.KueueQueue], d.Child.Object().GetLabels()[keys.KueueQueue])
	if d.Spec.ClusterQueue == "" && labelled != "" {
		d.localQueue = labelled
		return nil
	}
	if d.Spec.ClusterQueue == "" && d.usesNamespaceDefault(s, snapshot) {
		d.localQueue = namespaceDefault
		return nil
	}
	d.clusterQueue = d.Spec.ClusterQueue
	if d.clusterQueue == "" {
		d.clusterQueue, d.sideQueues = s.DefaultQueue, map[Lane]string{draLane: flavors.DRAQueue(s), elasticLane: flavors.ElasticQueue(s)}
	}
	d.localQueue = snapshot.LocalQueueFor(d.GetNamespace(), d.clusterQueue)
	if behind, exists := snapshot.ClusterQueueOf(d.GetNamespace(), labelled); exists && behind == d.clusterQueue {
		d.localQueue = labelled
	}
	if labelled != "" && labelled != d.localQueue {
		return field.ErrorList{field.Invalid(field.NewPath("spec", "clusterQueue"), d.clusterQueue,
			"disagrees with the label "+keys.KueueQueue+": "+labelled+"; remove one of them")}
	}
	return nil
}

// namespaceDefault is the LocalQueue to which Kueue sends the work of a namespace that names none.
const namespaceDefault = "default"

// usesNamespaceDefault says whether a parent that names no queue goes to that LocalQueue. One that is in a queue already stays there.
func (d *Draft) usesNamespaceDefault(s settings.Settings, snapshot *inventory.Snapshot) bool {
	behind, exists := snapshot.ClusterQueueOf(d.GetNamespace(), namespaceDefault)
	present := snapshot.LocalQueueOf(d.RunID())
	return exists && (present == namespaceDefault || present == "" && behind != s.DefaultQueue)
}

// setMetadata gives the child and its pods the parent's labels and annotations, and Kaiwo's own.
func (d *Draft) setMetadata(path *field.Path) field.ErrorList {
	object := d.Child.Object()
	errs := metavalidation.ValidateLabels(object.GetLabels(), path.Child("metadata", "labels"))
	annotated := []map[string]string{d.GetAnnotations(), object.GetAnnotations()}
	for _, set := range d.Child.PodSets() {
		errs = append(errs, metavalidation.ValidateLabels(set.Template.Labels, path.Child("spec", "template", "metadata", "labels"))...)
		annotated = append(annotated, set.Template.Annotations)
	}
	for _, annotations := range annotated {
		if _, found := annotations[keys.GPUResources]; found {
			errs = append(errs, field.Forbidden(field.NewPath("metadata", "annotations").Key(keys.GPUResources),
				"is for other kinds, also inside "+path.String()+"; a "+d.Kind+" takes its request in spec.gpuResources"))
			break
		}
	}

	ours := nonEmpty(map[string]string{
		keys.Name: d.GetName(), keys.Type: string(d.Type), keys.RunID: d.RunID(), keys.User: userLabel(d.Spec.User),
	})
	forKueue := nonEmpty(map[string]string{keys.KueueQueue: d.localQueue, keys.KueuePriorityClass: d.Spec.PriorityClass})
	madeFrom := map[string]string{keys.SpecHash: d.SpecHash(), keys.Revision: d.Revision()}
	data := nonEmpty(map[string]string{keys.DownloadHash: d.DownloadHash()})
	labels, annotations := d.inheritedLabels, d.inheritedAnnotations

	resetMetadata(object, metav1.ObjectMeta{
		Name: d.GetName(), Namespace: d.GetNamespace(),
		Labels:      merged(labels, object.GetLabels(), ours, forKueue),
		Annotations: merged(annotations, object.GetAnnotations(), madeFrom),
	})
	for _, set := range d.Child.PodSets() {
		template := set.Template
		template.Labels = merged(labels, d.Spec.PodTemplateSpecLabels, template.Labels, ours)
		// Kueue labels the pods itself, where it needs to.
		delete(template.Labels, keys.KueueQueue)
		delete(template.Labels, keys.KueuePriorityClass)
		template.Annotations = merged(annotations, template.Annotations, data)
		delete(template.Annotations, keys.GPUChoice)
		if set.Role == child.Worker {
			askForTopology(template.Annotations, d.Spec)
		}
	}
	return errs
}

// olderLevels translates the older names of Kaiwo's topology levels, which manifests still use.
var olderLevels = map[string]string{"kaiwo/topology-block": keys.TopologyBlock, "kaiwo/topology-rack": keys.TopologyRack}

// askForTopology turns the parent's topology fields into Kueue's annotation. Kueue refuses a pod with more than one of its three.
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

// merged returns the union of some maps, in which later ones win.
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
