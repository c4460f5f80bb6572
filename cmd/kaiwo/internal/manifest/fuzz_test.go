package manifest

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		"apiVersion: v1\nkind: Node\n---\n# note\napiVersion: v1\r\nkind: Pod\n...\n",
		`{"apiVersion": "v1", "kind": "NodeList", "items": [{}, null]}`,
		`[{apiVersion: v1, kind: Node},] {}`, "a: &a {kind: Pod}\n<<: *a\napiVersion: v1", "\xff\xfe{\x00}\x00", "{}]: [",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		objects, err := Read([]string{Stdin}, bytes.NewReader(file))
		if err != nil && !strings.Contains(err.Error(), "standard input") {
			t.Errorf("the error does not name the file: %v", err)
		}
		for _, object := range objects {
			if object.Kind == "" || object.APIVersion == "" || !json.Valid(object.JSON) {
				t.Errorf("read %s as %+v", object.JSON, object.TypeMeta)
			}
		}
	})
}
