package manifest

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
	"github.com/kaiwo-scheduling/kaiwo/test/budget"
)

func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		"apiVersion: v1\nkind: Node\n---\n# note\napiVersion: v1\r\nkind: Pod\n...\n",
		`{"apiVersion": "v1", "kind": "NodeList", "items": [{}, null]}`,
		`[{apiVersion: v1, kind: Node},] {}`, "a: &a {kind: Pod}\n<<: *a\napiVersion: v1", "\xff\xfe{\x00}\x00", "{}]: [",
		`{apiVersion: v1, kind: Node, status: {capacity: {cpu: "1e-99", memory: 1e9}}}`,
		`{"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"resources": {"limits": {"cpu": "12345678901234567890e99"}}}]}}`,
		"apiVersion: kueue.x-k8s.io/v1beta2\nkind: ClusterQueue\nspec: {resourceGroups: [{flavors: [{resources: [{nominalQuota: 1e9}]}]}]}",
		"apiVersion: kaiwo.silogen.ai/v1alpha1\nkind: KaiwoJob\nspec: {duration: 2d, resources: {requests: &a {cpu: 1}, limits: *a}}",
		"a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]", `{"kind": "List", "items": [{"kind": "List", "items": [[[]]]}]}`,
	} {
		f.Add([]byte(seed))
	}
	kinds := installation.NewScheme()
	f.Fuzz(func(t *testing.T, file []byte) {
		defer budget.Limit(t, len(file))()
		objects, err := Read([]string{Stdin}, bytes.NewReader(file))
		if err != nil && !strings.Contains(err.Error(), "standard input") {
			t.Errorf("the error does not name the file: %v", err)
		}
		for _, object := range objects {
			if object.Kind == "" || object.APIVersion == "" || !json.Valid(object.JSON) {
				t.Errorf("read %s as %+v", object.JSON, object.TypeMeta)
			}
			_, _ = object.Unstructured() // Any result will do, if it comes within the budget.
			if typed, err := kinds.New(object.GroupVersionKind()); err == nil && object.DecodeStrictly(typed) == nil {
				if err := object.Decode(typed); err != nil {
					t.Errorf("%s passes the strict decoder only: %v", object.JSON, err)
				}
			}
		}
	})
}
