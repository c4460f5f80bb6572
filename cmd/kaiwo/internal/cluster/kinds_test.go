package cluster

import (
	"context"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/manifest"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// The command line gives the operator's answers only if it reads every kind that the operator does. Those are the lists in
// inventory.Objects, so a kind that is added there fails this test until both readers have it.
func TestEveryKindOfASnapshotIsRead(t *testing.T) {
	g, scheme := NewWithT(t), installation.NewScheme()
	var lists []string
	var objects []client.Object
	var file strings.Builder
	for _, field := range reflect.VisibleFields(reflect.TypeFor[inventory.Objects]()) {
		if field.Type.Kind() != reflect.Slice {
			continue
		}
		object, _ := reflect.New(field.Type.Elem()).Interface().(client.Object)
		kind, err := apiutil.GVKForObject(object, scheme)
		g.Expect(err).NotTo(HaveOccurred())
		object.GetObjectKind().SetGroupVersionKind(kind)
		object.SetName("sample")
		g.Expect(json.NewEncoder(&file).Encode(object)).To(Succeed())
		lists, objects = append(lists, field.Name), append(objects, object)
	}

	api := fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).Build()
	live, err := FromAPI(t.Context(), unfiltered{api}, new(settings.Default()), Mentions{})
	g.Expect(err).NotTo(HaveOccurred())
	saved, err := manifest.Read([]string{"-"}, strings.NewReader(file.String()))
	g.Expect(err).NotTo(HaveOccurred())
	offline, err := FromFiles(saved, settings.Default(), Mentions{})
	g.Expect(err).NotTo(HaveOccurred())

	for _, list := range lists {
		g.Expect(live.Objects).To(HaveField(list, ContainElement(HaveField("Name", "sample"))), "from the API server")
		g.Expect(offline.Objects).To(HaveField(list, ContainElement(HaveField("Name", "sample"))), "from a file")
	}
}

// unfiltered drops the options of a list, since the fake client cannot select pods by their phase.
type unfiltered struct{ client.Reader }

func (u unfiltered) List(ctx context.Context, list client.ObjectList, _ ...client.ListOption) error {
	return u.Reader.List(ctx, list)
}
