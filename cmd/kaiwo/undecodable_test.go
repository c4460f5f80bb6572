package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// serveLists starts an API server that knows every kind and can only list. It returns a kubeconfig file for it.
// The stored objects are JSON, by kind.
func serveLists(t *testing.T, stored map[string]string) string {
	t.Helper()
	scheme, groups := installation.NewScheme(), &metav1.APIGroupList{}
	answers := map[string]any{"/api": metav1.APIVersions{Versions: []string{"v1"}}, "/apis": groups}
	for _, version := range scheme.PrioritizedVersionsAllGroups() {
		prefix, resources := "/api/v1", metav1.APIResourceList{GroupVersion: version.String()}
		if version.Group != "" {
			prefix = "/apis/" + version.String()
			groups.Groups = append(groups.Groups, metav1.APIGroup{
				Name:     version.Group,
				Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: version.String(), Version: version.Version}},
			})
		}
		for kind := range scheme.KnownTypes(version) {
			plural, _ := meta.UnsafeGuessKindToResource(version.WithKind(kind))
			resources.APIResources = append(resources.APIResources, metav1.APIResource{Name: plural.Resource, Kind: kind})
			answers[path.Join(prefix, plural.Resource)] = json.RawMessage(
				fmt.Sprintf(`{"apiVersion": %q, "kind": "%sList", "metadata": {}, "items": [%s]}`, version, kind, stored[kind]))
		}
		answers[prefix] = resources
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		answer, found := answers[request.URL.Path]
		if !found || request.Method != http.MethodGet {
			http.NotFound(w, request)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // The client reports a short answer.
	}))
	t.Cleanup(server.Close)
	return save(t, fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
  contexts: [{name: test, context: {cluster: test}}], clusters: [{name: test, cluster: {server: %q}}]}`, server.URL))
}

func TestUndecodableObjectsAreNamedOnceAndSkipped(t *testing.T) {
	node, err := json.Marshal(fleet.MI300X("gpu").Node())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	kubeconfig := serveLists(t, map[string]string{
		"Node": string(node),
		"PartitioningPolicy": `{"metadata": {"name": "bad"}, "spec": {"maxParallel": 2147483648}},
			{"metadata": {"name": "good"}}`,
		"Workload": `{"metadata": {"namespace": "team", "name": "bad"},
			"spec": {"podSets": [{"template": {"spec": {"overhead": {"cpu": "1e-999999999"}}}}]}}`,
	})
	const policy, workload = "note: skipped the PartitioningPolicy bad,", "note: skipped the Workload team/bad,"
	for command, want := range map[string]struct {
		output string
		notes  []string
	}{
		"gpus":                   {"mi300x-8x192gi", []string{policy, workload}},
		"explain -f " + trainJob: {"KaiwoJob train fits", []string{policy, workload}},
		"doctor":                 {"The default queue kaiwo does not exist", []string{policy, workload}},
		"partition status":       {"Policy good", []string{policy}},
		"cleanup --dry-run":      {"Nothing is left to clear", []string{workload}},
	} {
		t.Run(command, func(t *testing.T) {
			g := NewWithT(t)
			result := execute("", append(strings.Fields(command), "--kubeconfig", kubeconfig)...)
			g.Expect(result.Stdout).To(ContainSubstring(want.output), result.Stderr)
			for _, text := range want.notes {
				g.Expect(strings.Count(result.Stderr, text)).To(Equal(1), result.Stderr)
			}
		})
	}
}
