package mig

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

var clientless = &migDriver{inspector: inspect.New(settings.Default())}

// fileOf has the configs all-disabled and wanted.
func fileOf(entries string) string {
	return "{version: v1, mig-configs: {all-disabled: [" + off("all") + "], wanted: [" + entries + "]}}"
}

func on(devices, instances string) string {
	return fmt.Sprintf("{devices: %s, mig-enabled: true, mig-devices: {%s}}", devices, instances)
}

func off(devices string) string { return fmt.Sprintf("{devices: %s, mig-enabled: false}", devices) }

func filtered(ids, entry string) string { return "{device-filter: " + ids + ", " + entry[1:] }

var plugins = pluginConfigs{texts: map[string]string{
	"plain": "version: v1", "also-plain": "{}", "mixed": "flags: {migStrategy: mixed}",
	"sliced": "sharing: {timeSlicing: {resources: [{name: gpu, replicas: 3}]}}",
	"mps":    "sharing: {mps: {renameByDefault: true, resources: [{name: nvidia.com/gpu, replicas: 4}]}}",
	"mps-4":  "sharing: {mps: {renameByDefault: true, resources: [{name: nvidia.com/gpu, replicas: 4}]}}",
	"mps-17": "sharing: {mps: {resources: [{name: gpu, replicas: 17}]}}",
	"mps-49": "sharing: {mps: {resources: [{name: gpu, replicas: 49}]}}",
	"both": "sharing: {mps: {resources: [{name: gpu, replicas: 2, devices: [0, '1:0']}]}, " +
		"timeSlicing: {resources: [{name: gpu, replicas: 9}]}}",
}}

// outcome gives a resolution in words. Without entries the MIG layout stays.
func outcome(t *testing.T, builder fleet.Builder, entries, pluginConfig string) string {
	t.Helper()
	return outcomeWith(t, clientless, builder, entries, pluginConfig)
}

func outcomeWith(t *testing.T, d *migDriver, builder fleet.Builder, entries, pluginConfig string) string {
	t.Helper()
	node, w := builder.Node(), wantedConfigs{pluginConfig: pluginConfig}
	rebooting := &appsv1.DaemonSet{}
	rebooting.Spec.Template.Spec.Containers = []corev1.Container{{Env: []corev1.EnvVar{{Name: "WITH_REBOOT", Value: "true"}}}}
	other := &appsv1.DaemonSet{}
	other.Spec.Template.Spec.NodeSelector = map[string]string{deployPrefix + "device-plugin": "true"}
	s := nodeSetup{daemonSets: daemonSets{rebooting, other, other, other, other}, plugins: plugins}
	var err error
	if s.cards, err = d.cardsOn(node); err != nil {
		t.Fatal(err)
	}
	if entries != "" {
		w.migConfig = "wanted"
		if s.migs, err = parseMIGConfigs(fileOf(entries)); err != nil {
			t.Fatal(err)
		}
	}
	r, err := d.resolve(node, s, w)
	if err != nil {
		return err.Error()
	}
	var words []string
	for _, d := range r.Devices {
		words = append(words, fmt.Sprintf("%d %s %s %dGi", d.Count, d.Kind, strings.TrimPrefix(string(d.Resource), prefix), d.GiB))
	}
	for i, flag := range []bool{r.Devices == nil, r.Applied, r.MayReboot, len(r.Warnings) > 0} {
		if flag {
			words = append(words, []string{"unknown", "applied", "reboot", "warned"}[i])
		}
	}
	return strings.Join(words, ", ")
}

var (
	h100      = fleet.H100("n")
	h100Mixed = h100.Label(strategyLabel, mixed)
	unheardOf = h100.Label(productLabel, "NVIDIA-Z900")
	b200      = card("NVIDIA-B200", 183359)
	rtxPro    = card("NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition", 97887)
	maxQ      = card("NVIDIA-RTX-PRO-6000-Blackwell-Max-Q-Workstation-Edition", 97887)
	byCard    = filtered(`["0x233010DE"]`, on("all", "1g.10gb: 7")) + "," + filtered(`"0x20B010DE"`, on("all", "1g.10gb: 4"))
)

// card returns a node with 8 whole GPUs that can be sliced.
func card(product string, mib int64) fleet.Builder {
	return h100.Label(productLabel, product).Label(plainGPU+".memory", decimal(mib))
}

func TestPrediction(t *testing.T) {
	for name, tc := range map[string]struct {
		node                        fleet.Builder
		entries, pluginConfig, want string
	}{
		"single":                       {h100, byCard, "", "56 partitioned gpu 10Gi, reboot"},
		"the same name on an A100":     {fleet.A100Single("n"), byCard, "", "32 partitioned gpu 10Gi"},
		"back to whole":                {fleet.A100Single("n"), off("all"), "", "8 whole gpu 40Gi, reboot"},
		"whole already":                {h100, off("all"), "also-plain", "8 whole gpu 80Gi, applied"},
		"whole, with a sick GPU":       {h100.Allocatable(plainGPU, "7"), off("all"), "", "8 whole gpu 80Gi, applied"},
		"whole, and the manager fails": {h100.Label(stateLabel, stateFailed), off("all"), "", "8 whole gpu 80Gi"},
		"whole, and labelled to slice": {h100.Label(configLabel, "other"), off("all"), "", "8 whole gpu 80Gi"},
		"a later entry wins": {
			h100Mixed, off("all") + "," + on("[0]", "3g.40gb: 2"), "", "7 whole gpu 80Gi, 2 partitioned mig-3g.40gb 40Gi, reboot",
		},
		"media extensions":          {h100Mixed, on("all", "1g.10gb+me: 1"), "", "8 partitioned mig-1g.10gb.me 10Gi, reboot"},
		"the config's own strategy": {h100, on("all", "3g.40gb: 2"), "mixed", "16 partitioned mig-3g.40gb 40Gi, reboot"},
		"an invalid layout":         {fleet.H200Invalid("n"), off("all"), "", "unknown, reboot"},
		"a card of no catalogue": {
			unheardOf, byCard + "," + filtered(`"0x777710DE"`, on("all", "1g.9gb: 2")), "", "16 partitioned gpu 9Gi, reboot, warned",
		},
		"a filter of another card's subsystem": {
			h100, byCard + "," + filtered(`"0x20B210DE:0x146310DE"`, off("all")), "", "56 partitioned gpu 10Gi, reboot",
		},
		"a filter of this card's subsystem": {
			h100, filtered(`"0x233010DE:0x16C110DE"`, on("all", "1g.10gb: 7")), "", "56 partitioned gpu 10Gi, reboot, warned",
		},
		"a filter that is no id": {
			h100, byCard + "," + filtered("H100", off("all")), "", "56 partitioned gpu 10Gi, reboot",
		},
		"one of a card's two ids": {
			b200, filtered(`"0x290110DE"`, on("all", "1g.23gb: 7")), "", "56 partitioned gpu 21Gi, reboot, warned",
		},
		"both of them": {
			b200, filtered(`["0x290110DE", "0x290910DE"]`, on("all", "1g.23gb: 7")), "", "56 partitioned gpu 21Gi, reboot",
		},
		"a name of some drivers": {
			card("NVIDIA-GB200", 189471), on("all", "1g.24gb: 7"), "", "56 partitioned gpu 20Gi, reboot, warned",
		},
		"graphics": {rtxPro, on("all", "1g.24gb+gfx: 4"), "", "32 partitioned gpu 24Gi, reboot"},
		"a long name under mixed": {
			maxQ.Label(strategyLabel, mixed), on("all", "2g.48gb: 2"), "", "16 partitioned mig-2g.48gb 48Gi, reboot",
		},
		"a driver on the host": {
			h100.Label(plainGPU+".deploy.driver", "pre-installed"), byCard, "", "56 partitioned gpu 10Gi, reboot, warned",
		},
		"there, with MIG still on": {
			fleet.A100Single("n").Label(plainGPU+".deploy.driver", "pre-installed"), byCard, "", "32 partitioned gpu 10Gi",
		},
		"a size that none gives": {fleet.NVIDIA("n", "NVIDIA-GB10", 0, 1), "", "sliced", "unknown"},
		"both ways of sharing":   {fleet.L40S("n"), "", "both", "4 shared gpu 23Gi"},
		"MPS in place of the config that set mixed": {
			h100Mixed.Label(sharingLabel, "mixed"), "", "mps", "32 shared gpu.shared 20Gi",
		},
		"time-sliced slices":         {fleet.A100Single("n"), "", "sliced", "168 shared gpu 5Gi"},
		"MPS":                        {fleet.L40S("n"), "", "mps", "8 shared gpu.shared 12Gi"},
		"MPS already":                {fleet.L40SMPS("n"), "", "mps-4", "8 shared gpu.shared 12Gi, applied"},
		"MPS by another config":      {fleet.L40SMPS("n"), "", "mps", "8 shared gpu.shared 12Gi"},
		"sharing off":                {fleet.T4TimeSliced("n"), "", "plain", "4 whole gpu 15Gi"},
		"the sharing in force stays": {h100.Label(sharingLabel, "sliced"), on("all", "3g.40gb: 2"), "", "48 shared gpu 40Gi, reboot"},
		"sharing what is not there":  {h100Mixed, on("all", "3g.40gb: 2"), "sliced", "16 partitioned mig-3g.40gb 40Gi, reboot, warned"},
	} {
		if got := outcome(t, tc.node, tc.entries, tc.pluginConfig); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, tc := range map[string]struct {
		node                  fleet.Builder
		entries, pluginConfig string
	}{
		"matches the NVIDIA-H100-PCIe": {h100.Label(productLabel, "NVIDIA-H100-PCIe"), byCard, ""},
		"does not know the PCI id": {
			unheardOf, filtered(`"0x777710DE"`, off("all")) + "," + filtered(`"0x888810DE"`, off("all")), "",
		},
		"names GPU 8":                     {h100, off("[8]"), ""},
		"says nothing of GPU 1":           {h100, off("[0]"), ""},
		"apply all-disabled first":        {fleet.H200Invalid("n"), off("[0]"), ""},
		"no MIG profile":                  {h100, on("all", "9g.10gb: 1"), ""},
		"holds 2":                         {h100, on("all", "3g.40gb: 3"), ""},
		"asks for 7g.90gb in all":         {h100Mixed, on("all", "3g.40gb: 2, 1g.10gb: 1"), ""},
		"asks for 8g.80gb in all":         {h100Mixed, on("all", "2g.20gb: 3, 1g.10gb: 2"), ""},
		"sub-divides":                     {h100Mixed, on("all", "1c.3g.40gb: 6"), ""},
		"makes no instances":              {h100Mixed, on("all", ""), ""},
		"strategy none":                   {h100.WithoutLabels(strategyLabel), byCard, ""},
		"present layout has MIG on":       {fleet.H100Mixed("n"), "", "mps"},
		"MPS does not work":               {h100.Label(sharingLabel, "mps"), byCard, ""},
		"names GPU -1":                    {h100, off("[-1]"), ""},
		"MPS under the mixed":             {h100Mixed, "", "mps"},
		"even on whole GPUs":              {fleet.H100Mixed("n"), off("all"), "mps"},
		"MPS takes at most 48":            {h100, "", "mps-49"},
		"MPS takes at most 16":            {h100.Labels(plainGPU+".compute.", "major=7 minor=0"), "", "mps-17"},
		"7 of 1g.10gb+me on a GPU":        {h100, on("all", "1g.10gb+me: 7"), ""},
		"1g.10gb+gfx, which the":          {h100, on("all", "1g.10gb+gfx: 1"), ""},
		"7 of 1c.3g.40gb on a GPU":        {h100, on("all", "1c.3g.40gb: 7"), ""},
		"1g.10gb, which the NVIDIA-H100 ": {card("NVIDIA-H100", 95830), on("all", "1g.10gb: 7"), ""},
		"NVIDIA-H200-NVL holds 4":         {card("NVIDIA-H200-NVL", 143771), on("all", "1g.35gb: 7"), ""},
		"matches the NVIDIA-H200-NVL": {
			card("NVIDIA-H200-NVL", 143771), filtered(`"0x233510DE"`, off("all")) + "," + filtered(`"0x31C210DE"`, off("all")), "",
		},
		"well enough to pick one": {
			h100, filtered(`"0x233010DE:0x16C010DE"`, off("all")) + "," + filtered(`"0x233010DE:0x16C110DE"`, on("all", "1g.10gb: 7")), "",
		},
		"Edition-MIG-2g.48gb, and a label holds only 63": {maxQ, on("all", "2g.48gb: 2"), ""},
		"MIG-1g.24gb.gfx-SHARED, and a label":            {rtxPro, on("all", "1g.24gb+gfx: 4"), "sliced"},
		"no valid MIG layout":                            {fleet.H200Invalid("n"), "", "plain"},
		"left the device plugin paused": {
			h100.Label(plainGPU+".deploy.device-plugin", "paused-for-mig-change"), "", "plain",
		},
	} {
		if got := outcome(t, tc.node, tc.entries, tc.pluginConfig); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

func TestTriggerKeepsTheRebootGuard(t *testing.T) {
	noNode := func(client.Object) []string { return nil }
	d := &migDriver{live: fake.NewClientBuilder().WithIndex(&corev1.Pod{}, driver.ByNode, noNode).Build()}
	for state, want := range map[string]string{"success": "", "failed": "", "pending": "pending", "rebooting": "rebooting"} {
		g, node := NewWithT(t), h100.Label(stateLabel, state).Node()
		g.Expect(d.Trigger(t.Context(), node, infra.Target{Profile: "wanted", NVIDIA: &infra.NVIDIATarget{}})).NotTo(BeEmpty())
		g.Expect([]string{node.Labels[configLabel], node.Labels[stateLabel]}).To(Equal([]string{"wanted", want}))
	}
}
