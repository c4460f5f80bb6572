package webhooks

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

// readWithinLimits decodes an object, unless it would be costly to decode or to expand.
func readWithinLimits(data []byte) (*unstructured.Unstructured, error) {
	if err := checkSize(data); err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(data); err != nil {
		return nil, err
	}
	return object, checkQuantities(object)
}

// checkLimits makes the checks of readWithinLimits on an object that is decoded already.
func checkLimits(object *unstructured.Unstructured) error {
	data, err := json.Marshal(object.Object)
	if err != nil {
		return err
	}
	if err := checkSize(data); err != nil {
		return err
	}
	return checkQuantities(object)
}

func checkSize(data []byte) error {
	size, err := limits.SizeOf(data)
	if err != nil {
		return err
	}
	return size.Check(limits.Size{})
}

// checkQuantities refuses quantities in the object's pod templates that would be costly to parse. The schemas of custom kinds, such as
// KubeRay's, let them through.
func checkQuantities(object *unstructured.Unstructured) error {
	k, _ := kindOf(object.GroupVersionKind())
	for _, template := range k.rawTemplates(object) {
		data, err := json.Marshal(template.ancestor(0))
		if err != nil {
			return err
		}
		if errs := limits.CheckJSON(data, &corev1.PodTemplateSpec{}, template.at()); len(errs) > 0 {
			return errs.ToAggregate()
		}
	}
	return nil
}
