package harness

import (
	"context"
	"encoding/json"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// Fingerprint is the part of an object that would change if it were made again, edited, moved, evicted or run again.
type Fingerprint struct {
	UID        types.UID
	Generation int64
	Deleting   bool
	// Fields has those of fingerprintFields that the object has, as JSON.
	Fields map[string]string
}

var fingerprintFields = [][]string{
	{"metadata", "annotations", keys.GPUChoice},
	{"metadata", "labels", keys.NodePool},
	{"spec", "nodeName"},
	{"spec", "unschedulable"},
	{"status", "admission"},
	{"status", "child", "uid"},
	{"status", "gpu"},
	{"status", "moves"},
	{"status", "phase"},
	{"status", "status"},
}

// Fingerprints reads the objects of some kinds, named as for kubectl get, and keys each as Kind/name.
// Of namespaced kinds it reads the spec's namespace.
func Fingerprints(ctx context.Context, kinds string) map[string]Fingerprint {
	GinkgoHelper()
	var list unstructured.UnstructuredList
	Expect(list.UnmarshalJSON([]byte(Kubectl(ctx, "get", kinds, "--output=json")))).To(Succeed())
	all := map[string]Fingerprint{}
	for _, object := range list.Items {
		// The last release does not report these, so an upgrade adds them to work that runs on untouched.
		unstructured.RemoveNestedField(object.Object, "status", "gpu", "flavor")
		unstructured.RemoveNestedField(object.Object, "status", "gpu", "model")
		fields := map[string]string{}
		for _, path := range fingerprintFields {
			if value, found, _ := unstructured.NestedFieldNoCopy(object.Object, path...); found {
				text, err := json.Marshal(value)
				Expect(err).NotTo(HaveOccurred())
				fields[strings.Join(path, ".")] = string(text)
			}
		}
		all[object.GetKind()+"/"+object.GetName()] = Fingerprint{
			UID: object.GetUID(), Generation: object.GetGeneration(), Deleting: object.GetDeletionTimestamp() != nil, Fields: fields,
		}
	}
	return all
}
