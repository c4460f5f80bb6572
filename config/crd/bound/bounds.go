package main

import (
	"cmp"
	"math"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type schema = apiextensionsv1.JSONSchemaProps

// bounds are the limits for one part of an object.
type bounds struct {
	// characters is the length of a string, and items that of a list or a map.
	characters, items int64
	// byName has other limits for the fields of some names.
	byName map[string]int64
}

var (
	// forUsers is for what people write.
	forUsers = bounds{characters: 4096, items: 256, byName: map[string]int64{
		// Linux passes no argument or variable of more than 128 KiB to a program.
		"entrypoint": 256 << 10, "value": 256 << 10,
		"serveConfigV2": 64 << 10,
		"env":           2048,
		"requests":      32, "limits": 32,
		// A selector may list the nodes of the largest cluster.
		"values": 8192,
	}}
	// forOperator is for what only the operator writes. Its writes must never be refused, and they may copy a field that was stored
	// before it had a limit, so these are about what etcd holds.
	forOperator = bounds{characters: 3 << 19, items: 1 << 18}
)

const (
	// maxScalarLength is that of a quantity, a size or a time.
	maxScalarLength = 64
	// maxExactInteger is the largest that a schema can state exactly, since its bounds are floating-point numbers.
	maxExactInteger = 1<<53 - 1

	// quantityPattern replaces Kubernetes' own, which takes exponents that do not parse (6e1.4) or take minutes to (1e-999999999).
	quantityPattern = `^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$`
	// timePattern narrows the format date-time, which also takes forms that Go does not, such as a lower-case t.
	timePattern = `^[0-9-]{10}T[0-9:]{8}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$`
)

// boundObject bounds the spec and the status of a kind. The API server bounds the rest itself.
func boundObject(kind string, root *schema) {
	parts := map[string]bounds{"spec": forUsers, "status": forOperator}
	if kind == "NodePartitioning" {
		parts["spec"] = forOperator
	}
	for name, limits := range parts {
		if part, found := root.Properties[name]; found {
			limits.apply(name, &part)
			root.Properties[name] = part
		}
	}
}

// apply bounds a field and all below it. The name is empty for the items of a list or a map.
func (b bounds) apply(name string, field *schema) {
	items := new(cmp.Or(b.byName[name], b.items))
	switch {
	case field.XIntOrString:
		field.MaxLength = cmp.Or(field.MaxLength, new(int64(maxScalarLength)))
		// controller-gen gives a Quantity a pattern, and an IntOrString none.
		isQuantity := field.Pattern != ""
		if isQuantity {
			field.Pattern = quantityPattern
		}
		boundInteger(field, isQuantity)
	case field.Type == "integer":
		boundInteger(field, field.Format == "int64")
	case field.Format == "date-time":
		field.MaxLength, field.Pattern = new(int64(maxScalarLength)), cmp.Or(field.Pattern, timePattern)
	case field.Type == "string" && len(field.Enum) == 0:
		field.MaxLength = cmp.Or(field.MaxLength, new(cmp.Or(b.byName[name], b.characters)))
	case field.Type == "array":
		field.MaxItems = cmp.Or(field.MaxItems, items)
		b.apply("", field.Items.Schema)
	case field.AdditionalProperties != nil:
		field.MaxProperties = cmp.Or(field.MaxProperties, items)
		b.apply("", field.AdditionalProperties.Schema)
	case field.XPreserveUnknownFields != nil:
		// A schema cannot see inside an embedded object. The validating webhook bounds that.
		field.MaxProperties = cmp.Or(field.MaxProperties, items)
	}
	for name, property := range field.Properties {
		b.apply(name, &property)
		field.Properties[name] = property
	}
}

// boundInteger keeps a number within its Go type, which the format int32 does not.
func boundInteger(field *schema, is64Bits bool) {
	least, most := float64(math.MinInt32), float64(math.MaxInt32)
	if is64Bits {
		least, most = -maxExactInteger, maxExactInteger
	}
	field.Minimum, field.Maximum = cmp.Or(field.Minimum, &least), cmp.Or(field.Maximum, &most)
}
