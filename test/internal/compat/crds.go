package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// compareCRDs lists the changes between two folders of CRDs that could break a stored object, a manifest or a script.
func compareCRDs(releasedDir, currentDir string) ([]string, error) {
	released, err := readCRDs(releasedDir)
	if err != nil {
		return nil, err
	}
	current, err := readCRDs(currentDir)
	if err != nil {
		return nil, err
	}
	var changes changeList
	for name, before := range released {
		if after, kept := current[name]; kept {
			changes.compareCRD(name, before, after)
		} else {
			changes.add(name, "CRD removed")
		}
	}
	return changes, nil
}

func readCRDs(dir string) (map[string]apiextensionsv1.CustomResourceDefinitionSpec, error) {
	files, err := filepath.Glob(filepath.Join(dir, "*.yaml"))
	if err != nil || len(files) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("%s has no CRD", dir))
	}
	specs := map[string]apiextensionsv1.CustomResourceDefinitionSpec{}
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.UnmarshalStrict(content, &crd); err != nil {
			return nil, fmt.Errorf("reading %s: %w", file, err)
		}
		specs[crd.Name] = crd.Spec
	}
	return specs, nil
}

func (c *changeList) compareCRD(name string, before, after apiextensionsv1.CustomResourceDefinitionSpec) {
	c.mustStay(name, "scope", before.Scope, after.Scope)
	c.mustStay(name, "kind", before.Names.Kind, after.Names.Kind)
	c.mustStay(name, "singular name", before.Names.Singular, after.Names.Singular)
	for _, shortName := range missing(before.Names.ShortNames, after.Names.ShortNames) {
		c.add(name, "short name %s removed", shortName)
	}
	for _, category := range missing(before.Names.Categories, after.Names.Categories) {
		c.add(name, "category %s removed", category)
	}
	for _, version := range before.Versions {
		i := slices.IndexFunc(after.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
			return v.Name == version.Name && v.Served
		})
		if i >= 0 {
			c.compareVersion(name+" "+version.Name, version, after.Versions[i])
		} else if version.Served {
			c.add(name, "version %s removed", version.Name)
		}
	}
}

func (c *changeList) compareVersion(where string, before, after apiextensionsv1.CustomResourceDefinitionVersion) {
	for _, column := range before.AdditionalPrinterColumns {
		if !slices.ContainsFunc(after.AdditionalPrinterColumns, func(other apiextensionsv1.CustomResourceColumnDefinition) bool {
			other.Description = column.Description
			return other == column
		}) {
			c.add(where, "printer column %s removed or changed", column.Name)
		}
	}
	none := &apiextensionsv1.CustomResourceSubresources{}
	had, has := cmp.Or(before.Subresources, none), cmp.Or(after.Subresources, none)
	// A new status subresource breaks clients too: the API server then ignores the status in their updates.
	c.mustStay(where, "status subresource", had.Status != nil, has.Status != nil)
	if had.Scale != nil && !reflect.DeepEqual(had.Scale, has.Scale) {
		c.add(where, "scale subresource removed or changed")
	}
	for _, field := range missing(before.SelectableFields, after.SelectableFields) {
		c.add(where, "selectable field %s removed", field.JSONPath)
	}
	c.compareSchema(where+" ", before.Schema.OpenAPIV3Schema, after.Schema.OpenAPIV3Schema)
}
