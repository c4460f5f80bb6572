package workloads

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	strictjson "sigs.k8s.io/json"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// maxShortField is the length up to which a text or a number directly in the spec does not count towards its size. The CRD allows only
// a few of those. So a workload that is over a limit can still be given a duration, and the scale subresource, which skips admission,
// cannot push one over.
const maxShortField = 4096

// measured is a KaiwoJob or KaiwoService that is still JSON, so that its size can be refused before it is decoded.
type measured struct {
	// written is what its user wrote, without what admission has no use for, such as managed fields and finalizers.
	written []byte
	status  json.RawMessage
	// The two are measured apart, because the metadata can grow a little without admission seeing it.
	metadata, spec limits.Size
}

// measure splits the JSON of a KaiwoJob or KaiwoService and measures it.
func measure(data []byte) (measured, error) {
	var parts struct {
		Metadata struct {
			Name        string          `json:"name"`
			Namespace   string          `json:"namespace"`
			UID         string          `json:"uid"`
			Labels      json.RawMessage `json:"labels"`
			Annotations json.RawMessage `json:"annotations"`
		} `json:"metadata"`
		Spec   map[string]json.RawMessage `json:"spec"`
		Status json.RawMessage            `json:"status"`
	}
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(data, &parts); err != nil {
		return measured{}, err
	}
	metadata, err := json.Marshal(parts.Metadata)
	if err != nil {
		return measured{}, err
	}
	m := measured{written: join(map[string]json.RawMessage{"metadata": metadata, "spec": join(parts.Spec)}), status: parts.Status}
	maps.DeleteFunc(parts.Spec, func(_ string, value json.RawMessage) bool {
		return len(value) <= maxShortField && value[0] != '{' && value[0] != '['
	})
	if m.metadata, err = limits.SizeOf(metadata); err == nil {
		m.spec, err = limits.SizeOf(join(parts.Spec))
	}
	return m, err
}

// join makes a JSON object of fields. Unlike json.Marshal, it does not parse their values again.
func join(fields map[string]json.RawMessage) []byte {
	parts := [][]byte{[]byte("{")}
	for i, name := range slices.Sorted(maps.Keys(fields)) {
		if i > 0 {
			parts = append(parts, []byte(","))
		}
		key, _ := json.Marshal(name) // A string always encodes.
		parts = append(parts, key, []byte(":"), fields[name])
	}
	return bytes.Join(append(parts, []byte("}")), nil)
}

// check refuses a workload that is over a limit, unless it is no further over it than before.
func (m measured) check(before measured) error {
	return cmp.Or(m.spec.Check(before.spec), m.metadata.Check(before.metadata))
}

// decode returns the typed workload, unless it has a quantity that would be costly to parse.
func (m measured) decode(typ parent.Type) (*parent.Parent, field.ErrorList) {
	object := typ.NewObject()
	if errs := decodeInto(object, m.written); len(errs) > 0 {
		return nil, errs
	}
	p := parent.Of(object)
	if len(m.status) == 0 {
		return p, nil
	}
	return p, decodeInto(p.Status, m.status)
}

func decodeInto[T any](target T, data []byte) field.ErrorList {
	if errs := limits.CheckJSON(data, target, nil); len(errs) > 0 {
		return errs
	}
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(data, target); err != nil {
		return limits.Errors(field.ErrorList{field.Invalid(field.NewPath("spec"), field.OmitValueType{}, err.Error())})
	}
	return nil
}

// checkSize refuses a workload that is decoded already, if admission would refuse it for its size.
func checkSize(object client.Object) error {
	data, err := json.Marshal(object)
	if err != nil {
		return err
	}
	m, err := measure(data)
	if err != nil {
		return err
	}
	return m.check(measured{})
}
