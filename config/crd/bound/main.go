// Command bound gives a limit to every field that lacks one in the CRDs of the folder that its argument names. It runs after
// controller-gen, whose markers cannot reach the types that our CRDs import, such as an EnvVar, a Quantity or a Time.
// A marker on one of our own fields wins over the limits here.
package main

//go:generate go run . ../bases

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// manifest is a CRD without its status.
type manifest struct {
	metav1.TypeMeta `json:",inline"`

	Metadata metav1.ObjectMeta                            `json:"metadata"`
	Spec     apiextensionsv1.CustomResourceDefinitionSpec `json:"spec"`
}

func main() {
	files, err := filepath.Glob(filepath.Join(os.Args[1], "*.yaml"))
	if err != nil {
		log.Fatal(err)
	}
	for _, file := range files {
		if err := rewrite(file); err != nil {
			log.Fatalf("bounding %s: %v", file, err)
		}
	}
}

func read(file string) (manifest, error) {
	var crd manifest
	text, err := os.ReadFile(file)
	if err != nil {
		return crd, err
	}
	err = yaml.UnmarshalStrict(text, &crd)
	return crd, err
}

func rewrite(file string) error {
	crd, err := read(file)
	if err != nil {
		return err
	}
	for _, version := range crd.Spec.Versions {
		boundObject(crd.Spec.Names.Kind, version.Schema.OpenAPIV3Schema)
	}
	text, err := yaml.Marshal(crd)
	if err != nil {
		return err
	}
	return os.WriteFile(file, fmt.Appendf(nil, "---\n%s", text), 0o600)
}
