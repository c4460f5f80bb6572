package sandbox

import (
	"context"
	"fmt"
	"os"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// readCRD reads another project's CRD, and keeps only its storage version, without descriptions. That version validates
// and defaults as ever. The rest is megabytes, which would be most of the API server's work while a sandbox starts.
func readCRD(file string) (*apiextensionsv1.CustomResourceDefinition, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := yaml.Unmarshal(content, crd); err != nil {
		return nil, fmt.Errorf("reading %s: %w", file, err)
	}
	crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return !v.Storage
	})
	for _, version := range crd.Spec.Versions {
		dropDescriptions(version.Schema.OpenAPIV3Schema)
	}
	return crd, nil
}

func dropDescriptions(schema *apiextensionsv1.JSONSchemaProps) {
	schema.Description = ""
	for name, field := range schema.Properties {
		dropDescriptions(&field)
		schema.Properties[name] = field
	}
	if schema.Items != nil && schema.Items.Schema != nil {
		dropDescriptions(schema.Items.Schema)
	}
	if schema.AdditionalProperties != nil && schema.AdditionalProperties.Schema != nil {
		dropDescriptions(schema.AdditionalProperties.Schema)
	}
}

// crdClient speaks protobuf, which for objects as large as CRDs is several times cheaper than JSON.
func (s *Sandbox) crdClient() (apiextensionsclient.CustomResourceDefinitionInterface, error) {
	config := rest.CopyConfig(s.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	group, err := apiextensionsclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return group.CustomResourceDefinitions(), nil
}

// installCRDs creates the CRDs in these files, and waits until they are established. It calls adjust, if given, on each.
func (s *Sandbox) installCRDs(ctx context.Context, files []string, adjust func(*apiextensionsv1.CustomResourceDefinition)) error {
	crds, err := s.crdClient()
	if err != nil {
		return err
	}
	for _, file := range files {
		crd, err := readCRD(file)
		if err != nil {
			return err
		}
		if adjust != nil {
			adjust(crd)
		}
		if _, err := crds.Create(ctx, crd, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return s.AwaitCRDs(ctx)
}

// AwaitCRDs returns when every CRD is established.
func (s *Sandbox) AwaitCRDs(ctx context.Context) error {
	crds, err := s.crdClient()
	if err != nil {
		return err
	}
	return s.apiServer.await(ctx, func(ctx context.Context) error {
		list, err := crds.List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for i := range list.Items {
			if !apihelpers.IsCRDConditionTrue(&list.Items[i], apiextensionsv1.Established) {
				return fmt.Errorf("the CRD %s is not established", list.Items[i].Name)
			}
		}
		return nil
	})
}
