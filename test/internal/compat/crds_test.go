package main

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const releasedCRD = `
metadata: {name: jobs}
spec:
  scope: Namespaced
  names: {kind: Job, shortNames: [kj], categories: [all]}
  versions:
    - name: v1
      served: true
      subresources: {status: {}}
      additionalPrinterColumns: [{name: GPUs, jsonPath: .gpus}]
      schema:
        openAPIV3Schema:
          type: object
          required: [mode]
          properties:
            gpus: {type: integer, minimum: 1, maximum: 8, default: 1}
            mode: {type: string, enum: [A, B]}
            labels: {type: object, additionalProperties: {type: string}}
            template: {type: object, x-kubernetes-preserve-unknown-fields: true}
            ports: {type: array, items: {type: object, properties: {name: {type: string, maxLength: 15}}}}
`

func TestCompareCRDs(t *testing.T) {
	// Each case replaces a piece of the released CRD. An empty want means that the change is compatible.
	for _, test := range []struct{ old, new, want string }{
		{"gpus: {", "cpus: {type: integer}\n            gpus: {", ""},
		{"[A, B]", "[A, B, C]", ""},
		{", enum: [A, B]", "", ""},
		{"minimum: 1, maximum: 8", "minimum: 0", ""},
		{"[mode]", "[]", ""},
		{"[kj]", "[kj, job]", ""},
		{".gpus}", ".gpus, description: Some}, {name: Mode, jsonPath: .mode}", ""},
		{"{name: jobs}", "{name: tasks}", "jobs: CRD removed"},
		{"Namespaced", "Cluster", "jobs: scope changed from Namespaced to Cluster"},
		{"[kj]", "[]", "jobs: short name kj removed"},
		{"[all]", "[]", "jobs: category all removed"},
		{"name: v1", "name: v2", "jobs: version v1 removed"},
		{"served: true", "served: false", "jobs: version v1 removed"},
		{"{status: {}}", "{}", "jobs v1: status subresource changed from true to false"},
		{"name: GPUs", "name: Devices", "jobs v1: printer column GPUs removed or changed"},
		{"gpus: {", "devices: {", "jobs v1 .gpus: field removed"},
		{"{name: {type", "{id: {type", "jobs v1 .ports[*].name: field removed"},
		{"type: integer", "type: number", "jobs v1 .gpus: type changed from integer to number"},
		{"Properties: {type: string}", "Properties: {type: boolean}", "jobs v1 .labels[*]: type changed from string to boolean"},
		{"[mode]", "[mode, gpus]", "jobs v1 .gpus: field is now required"},
		{"[A, B]", "[A]", "jobs v1 .mode: enum value B removed"},
		{"maxLength: 15", "enum: [http]", "jobs v1 .ports[*].name: enum added"},
		{"minimum: 1", "minimum: 2", "jobs v1 .gpus: minimum narrowed from 1 to 2"},
		{"maxLength: 15", "maxLength: 14", "jobs v1 .ports[*].name: maxLength narrowed from 15 to 14"},
		{"type: array", "type: array, maxItems: 4", "jobs v1 .ports: maxItems narrowed from none to 4"},
		{"type: array", "type: array, x-kubernetes-list-type: set", "jobs v1 .ports: list type changed from atomic to set"},
		{"default: 1", "default: 2", "jobs v1 .gpus: default changed from 1 to 2"},
		{"maxLength: 15", "pattern: ^a", "jobs v1 .ports[*].name: pattern changed from none to ^a"},
		{"maximum: 8", "x-kubernetes-validations: [{rule: self != 3}]", "jobs v1 .gpus: validation rule added: self != 3"},
		{"fields: true", "fields: false", "jobs v1 .template: unknown fields are no longer kept"},
	} {
		t.Run(test.old+" to "+test.new, func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(strings.Count(releasedCRD, test.old)).To(Equal(1))
			released := writeFiles(t, map[string]string{"crd.yaml": releasedCRD})
			current := writeFiles(t, map[string]string{"crd.yaml": strings.Replace(releasedCRD, test.old, test.new, 1)})
			changes, err := compareCRDs(released, current)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(strings.Join(changes, "\n")).To(Equal(test.want))
		})
	}
}

func TestCompareCRDsFailsOnAnEmptyFolder(t *testing.T) {
	NewWithT(t).Expect(compareCRDs(t.TempDir(), t.TempDir())).Error().To(MatchError(ContainSubstring("has no CRD")))
}
