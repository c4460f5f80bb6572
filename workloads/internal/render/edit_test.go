package render

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

func draftOf(t *testing.T, typ parent.Type, spec, status string) *Draft {
	t.Helper()
	object := typ.NewObject()
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {name: w}, spec: {%s}, status: {%s}}", spec, status), object); err != nil {
		t.Fatal(err)
	}
	draft, errs := NewDraft(parent.Of(object), settings.Default(), offline.Snapshot())
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	return draft
}

func TestEdits(t *testing.T) {
	const (
		waiting = "status: PENDING, child: {uid: c}"
		running = "status: RUNNING, startTime: '2030-01-01T00:00:00Z', child: {uid: c}"
		volume  = "storage: {storageEnabled: true, data: {storageSize: %s}}"
		app     = "deployment: {spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}}}}"
	)
	for name, c := range map[string]struct {
		typ                            parent.Type
		status, before, after, refused string
	}{
		"a waiting job's image":       {parent.Job, waiting, "image: a", "image: b", ""},
		"a running job's image":       {parent.Job, running, "image: a", "image: b", "spec: "},
		"a running job's duration":    {parent.Job, running, "duration: 1h", "duration: 2h", ""},
		"a change to Ray":             {parent.Job, waiting, "entrypoint: a", "entrypoint: a, ray: true", "spec.ray"},
		"a volume that has been made": {parent.Job, waiting, fmt.Sprintf(volume, "1Gi"), fmt.Sprintf(volume, "2Gi"), "spec.storage"},
		"a volume that has not":       {parent.Job, "", fmt.Sprintf(volume, "1Gi"), fmt.Sprintf(volume, "2Gi"), ""},
		"a running service's image":   {parent.Service, running, "image: a", "image: b", ""},
		"an ended service's image":    {parent.Service, "status: TERMINATED", "image: a", "image: b", "spec: "},
		"a selector": {
			parent.Service, waiting, fmt.Sprintf(app, "a"), fmt.Sprintf(app, "b"), "spec.deployment.spec.selector",
		},
		"a running service's queue":       {parent.Service, running, "", "clusterQueue: team", "spec.clusterQueue"},
		"the queue at zero replicas":      {parent.Service, running, "replicas: 0", "replicas: 0, clusterQueue: team", ""},
		"a priority for running pods":     {parent.Service, running, "", "priorityClass: high", "spec.priorityClass"},
		"a priority that is taken away":   {parent.Service, waiting, "priorityClass: high", "", "spec.priorityClass"},
		"a priority that becomes another": {parent.Service, running, "priorityClass: high", "priorityClass: low", ""},
	} {
		t.Run(name, func(t *testing.T) {
			errs := CheckEdit(draftOf(t, c.typ, c.before, c.status), draftOf(t, c.typ, c.after, c.status))
			if (len(errs) > 0) != (c.refused != "") || len(errs) > 0 && !strings.HasPrefix(errs[0].Error(), c.refused) {
				t.Errorf("got %v, want a refusal of %q", errs, c.refused)
			}
		})
	}
}
