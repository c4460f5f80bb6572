package cluster

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
)

func storedPolicy(name string, maxParallel int64) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": infra.GroupVersion.String(), "kind": "PartitioningPolicy",
		"metadata": map[string]any{"name": name}, "spec": map[string]any{"maxParallel": maxParallel},
	}}
}

func TestUndecodableObjectsAreNamedOnceAndSkipped(t *testing.T) {
	g := NewWithT(t)
	const tooLarge = 1 << 31
	events := watch.NewFakeWithChanSize(4, false)
	var notes []string
	api := SkipUndecodable(fake.NewClientBuilder().WithScheme(installation.NewScheme()).WithInterceptorFuncs(interceptor.Funcs{
		List: func(_ context.Context, _ client.WithWatch, list client.ObjectList, _ ...client.ListOption) error {
			list.(*unstructured.UnstructuredList).Items = []unstructured.Unstructured{*storedPolicy("bad", tooLarge), *storedPolicy("good", 1)}
			list.SetContinue("next")
			return nil
		},
		Watch: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) (watch.Interface, error) {
			return events, nil
		},
	}).Build(), func(text string) { notes = append(notes, text) })

	var policies infra.PartitioningPolicyList
	g.Expect(api.List(t.Context(), &policies)).To(Succeed())
	g.Expect(policies.Items).To(ConsistOf(HaveField("Name", "good")))
	g.Expect(policies.Continue).To(Equal("next"))

	events.Add(storedPolicy("bad", tooLarge))
	events.Modify(storedPolicy("good", tooLarge))
	events.Modify(storedPolicy("good", 2))
	events.Stop()
	watcher, err := api.Watch(t.Context(), &policies)
	g.Expect(err).NotTo(HaveOccurred())
	var seen []string
	for event := range watcher.ResultChan() {
		seen = append(seen, string(event.Type)+" "+event.Object.(*infra.PartitioningPolicy).Name)
	}
	g.Expect(seen).To(HaveExactElements("DELETED good", "MODIFIED good"))
	g.Expect(notes).To(HaveExactElements(
		ContainSubstring("PartitioningPolicy bad, which cannot be read: spec.maxParallel: found number 2147483648"),
		ContainSubstring("PartitioningPolicy good")))
}
