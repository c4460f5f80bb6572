package main

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"
)

type schema = apiextensionsv1.JSONSchemaProps

// compareSchema records each way in which a field, or one below it, accepts less than it did or means something else.
func (c *changeList) compareSchema(path string, before, after *schema) {
	if after == nil {
		c.add(path, "field removed")
		return
	}
	c.mustStay(path, "type", before.Type, after.Type)
	c.mustStay(path, "format", before.Format, after.Format)
	c.mustStay(path, "default", before.Default, after.Default)
	c.mustStay(path, "int-or-string", before.XIntOrString, after.XIntOrString)
	c.mustStay(path, "list type", ptr.Deref(before.XListType, "atomic"), ptr.Deref(after.XListType, "atomic"))
	c.mustStay(path, "list keys", before.XListMapKeys, after.XListMapKeys)
	c.mustStay(path, "map type", ptr.Deref(before.XMapType, "granular"), ptr.Deref(after.XMapType, "granular"))
	if ptr.Deref(before.XPreserveUnknownFields, false) && !ptr.Deref(after.XPreserveUnknownFields, false) {
		c.add(path, "unknown fields are no longer kept")
	}
	c.compareValidation(path, before, after)
	c.compareBounds(path, before, after)

	for name, field := range before.Properties {
		if kept, exists := after.Properties[name]; exists {
			c.compareSchema(path+"."+name, &field, &kept)
		} else {
			c.add(path+"."+name, "field removed")
		}
	}
	if elements := elementsOf(before); elements != nil {
		c.compareSchema(path+"[*]", elements, elementsOf(after))
	}
}

// elementsOf returns the schema of a list's items or of a map's values, and nil for any other field.
func elementsOf(field *schema) *schema {
	switch {
	case field.Items != nil:
		return field.Items.Schema
	case field.AdditionalProperties != nil:
		return field.AdditionalProperties.Schema
	default:
		return nil
	}
}

func (c *changeList) compareValidation(path string, before, after *schema) {
	for _, name := range missing(after.Required, before.Required) {
		c.add(path+"."+name, "field is now required")
	}
	if before.Nullable && !after.Nullable {
		c.add(path, "null is no longer accepted")
	}
	if len(before.Enum) == 0 && len(after.Enum) > 0 {
		c.add(path, "enum added")
	} else if len(after.Enum) > 0 {
		for _, value := range missing(enumOf(before), enumOf(after)) {
			c.add(path, "enum value %s removed", value)
		}
	}
	// There is no telling whether a changed pattern or rule accepts all that the old one did, so each needs an exception.
	if after.Pattern != "" {
		c.mustStay(path, "pattern", before.Pattern, after.Pattern)
	}
	if after.MultipleOf != nil {
		c.mustStay(path, "multipleOf", before.MultipleOf, after.MultipleOf)
	}
	if show([]any{before.AllOf, before.AnyOf, before.OneOf, before.Not}) != show([]any{after.AllOf, after.AnyOf, after.OneOf, after.Not}) {
		c.add(path, "allOf, anyOf, oneOf or not changed")
	}
	for _, rule := range missing(rulesOf(after), rulesOf(before)) {
		c.add(path, "validation rule added: %s", rule)
	}
}

func enumOf(field *schema) []string {
	values := make([]string, len(field.Enum))
	for i, value := range field.Enum {
		values[i] = show(value)
	}
	return values
}

func rulesOf(field *schema) []string {
	rules := make([]string, len(field.XValidations))
	for i, validation := range field.XValidations {
		rules[i] = validation.Rule
	}
	return rules
}

func (c *changeList) compareBounds(path string, before, after *schema) {
	for _, bound := range []struct {
		name          string
		narrowed      bool
		before, after any
	}{
		{"minimum", raised(before.Minimum, after.Minimum), before.Minimum, after.Minimum},
		{"minLength", raised(before.MinLength, after.MinLength), before.MinLength, after.MinLength},
		{"minItems", raised(before.MinItems, after.MinItems), before.MinItems, after.MinItems},
		{"minProperties", raised(before.MinProperties, after.MinProperties), before.MinProperties, after.MinProperties},
		{"maximum", lowered(before.Maximum, after.Maximum), before.Maximum, after.Maximum},
		{"maxLength", lowered(before.MaxLength, after.MaxLength), before.MaxLength, after.MaxLength},
		{"maxItems", lowered(before.MaxItems, after.MaxItems), before.MaxItems, after.MaxItems},
		{"maxProperties", lowered(before.MaxProperties, after.MaxProperties), before.MaxProperties, after.MaxProperties},
		{"exclusiveMinimum", after.ExclusiveMinimum && !before.ExclusiveMinimum, false, true},
		{"exclusiveMaximum", after.ExclusiveMaximum && !before.ExclusiveMaximum, false, true},
	} {
		if bound.narrowed {
			c.add(path, "%s narrowed from %s to %s", bound.name, show(bound.before), show(bound.after))
		}
	}
}

// raised reports whether a lower bound is new or higher. Nil means no bound.
func raised[N int64 | float64](before, after *N) bool {
	return after != nil && (before == nil || *after > *before)
}

// lowered reports whether an upper bound is new or lower. Nil means no bound.
func lowered[N int64 | float64](before, after *N) bool {
	return after != nil && (before == nil || *after < *before)
}
