package driver

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestFindTellsDaemonSetsByWhatTheyRun(t *testing.T) {
	plugin := Program{
		Commands: []string{"plugin"}, Image: regexp.MustCompile(`^acme/agents:`),
		Named: func(set *appsv1.DaemonSet) bool { return strings.Contains(set.Name, "acme") },
	}
	labeller := Program{Commands: []string{"labeller"}}
	set := func(name, image string, command ...string) *appsv1.DaemonSet {
		s := &appsv1.DaemonSet{}
		s.Name, s.Spec.Template.Spec.Containers = name, []corev1.Container{{Image: image, Command: command}}
		return s
	}
	type sets = []*appsv1.DaemonSet
	for name, c := range map[string]struct {
		sets             sets
		plugin, labeller string
	}{
		"a command":                        {sets{set("a", "own", "/bin/plugin"), set("b", "own", "./labeller", "-v")}, "a", "b"},
		"a shell's command line":           {sets{set("a", "own", "sh", "-c", "sleep 1; exec './plugin' -v=5")}, "a", ""},
		"a flag is no command":             {sets{set("a", "own", "tail", "--file=/var/log/plugin")}, "", ""},
		"an image's default":               {sets{set("a", "acme/agents:1")}, "a", ""},
		"another program in the image":     {sets{set("a", "acme/agents:1", "exporter")}, "", ""},
		"a name alone":                     {sets{set("acme", "own")}, "acme", ""},
		"a name loses to an image":         {sets{set("a", "acme/agents:1"), set("acme-worker", "own")}, "a", ""},
		"a name loses to its own command":  {sets{set("acme", "own", "labeller")}, "", "acme"},
		"a name decides between two alike": {sets{set("acme", "own", "plugin"), set("other", "own", "plugin")}, "acme", ""},
	} {
		var got []string
		for _, found := range Find(c.sets, plugin, labeller) {
			if found == nil {
				found = &appsv1.DaemonSet{}
			}
			got = append(got, found.Name)
		}
		if want := []string{c.plugin, c.labeller}; !slices.Equal(got, want) {
			t.Errorf("%s: found %q, want %q", name, got, want)
		}
	}
}
