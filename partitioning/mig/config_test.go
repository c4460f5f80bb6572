package mig

import (
	"strings"
	"testing"

	"github.com/kaiwo-scheduling/kaiwo/test/budget"
)

func TestMalformedFilesAreExplained(t *testing.T) {
	asMIG := func(text string) error { _, err := parseMIGConfigs(text); return err }
	asPlugin := func(text string) error { _, err := parsePluginConfig(text); return err }
	aliases := "a: &a " + strings.Repeat("x", 50_000) + "\nb: [" + strings.Repeat("*a,", 5000) + "]"
	for _, tc := range []struct {
		err  error
		want string
	}{
		{asMIG(""), "version: v1"},
		{asMIG("a: b\n\tc"), "line 2"},
		{asMIG("[]"), "the file cannot be this array"},
		{asMIG(fileOf("{devices: all}")), "an entry of wanted lacks devices or mig-enabled"},
		{asMIG(fileOf("{mig-enabled: false}")), "lacks devices"},
		{asMIG(fileOf(off("some"))), "write all, or a list"},
		{asMIG(fileOf(filtered("0x233010DE", off("all")))), "write PCI ids in quotes"},
		{asMIG(fileOf(filtered(`["0x233010DE", 0x233110DE]`, off("all")))), "write PCI ids in quotes"},
		{asMIG(fileOf("{devices: all, mig-enabled: false, comment: whole}")), "unknown field"},
		{asMIG(fileOf("{devices: all, MIG-enabled: false}")), "unknown field"},
		{asMIG("{version: v1, owner: ops}"), `unknown field "owner"`},
		{asMIG("{version: v1, mig-configs: {}}"), "no mig-configs"},
		{asMIG(fileOf("")), "wanted has no entries"},
		{asMIG(fileOf("{devices: all, mig-enabled: true}")), "and no mig-devices"},
		{asMIG(fileOf("{devices: all, mig-enabled: true, mig-devices: null}")), "and no mig-devices"},
		{asMIG(fileOf(on("all", "1g.10gb: 0, 2g.20gb: 0"))), "only counts of 0"},
		{asMIG(fileOf(on("all", "1g.10GB: 1"))), "no MIG profile"},
		{asMIG(fileOf(on("all", "1g.10gb.me: 1"))), "no MIG profile"},
		{asMIG(fileOf(on("all", "1g.10gb: -1"))), "mig-devices cannot be this number"},
		{asMIG(fileOf("{devices: all, mig-enabled: false, mig-devices: {1g.10gb: 1}}")), "and mig-enabled: false"},
		{asMIG(aliases), "aliases"},
		{asPlugin(aliases), "aliases"},
		{asMIG(strings.Repeat("[", 3000) + strings.Repeat("]", 3000)), "nested more than"},
		{asMIG(strings.Repeat("#", maxFileBytes+1)), "over the limit of 1 MiB"},
		{asMIG(fileOf(off(strings.Repeat("x", 100_000)))), "devices is"},
		{asPlugin("version: v2"), "version: v1"},
		{asPlugin("sharing: {timeSlicing: {resources: [{name: gpu, replicas: 1}]}}"), "at least 2"},
		{asPlugin("sharing: {mps: {resources: [{name: gpu, replicas: 2}, {name: nvidia.com/gpu, replicas: 4}]}}"), "both 2 and 4 replicas"},
		{asPlugin("sharing: {mps: {resources: [{name: gpu, replicas: 2, rename: Half GPU}]}}"), "is no resource's name"},
		{asPlugin("sharing: {mps: {resources: [{name: " + strings.Repeat("g", 53) + ", replicas: 2}]}}"), "give it one such as"},
		{asPlugin("sharing: {timeSlicing: {resource: [{name: gpu, replicas: 2}]}}"), "timeSlicing has no resources"},
		{asPlugin("sharing: {timeSlicing: {Resources: [{name: gpu, replicas: 2}]}}"), "timeSlicing has no resources"},
		{asPlugin("sharing: {timeSlicing: null}"), "timeSlicing has no resources"},
		{asPlugin("sharing: {mps: {}}"), "mps has no resources"},
		{asPlugin("sharing: {mps: {resources: [{name: gpu, replicas: 2}]}, timeSlicing: {}}"), "timeSlicing has no resources"},
		{asPlugin("sharing: {mps: {resources: [{replicas: 2}]}}"), "give it one such as nvidia.com/gpu"},
		{asPlugin("sharing: {mps: {resources: [{name: gpu, replicas: '2'}]}}"), "replicas cannot be this string"},
		{asPlugin("sharing: {mps: {failRequestsGreaterThanOne: never}}"), "failRequestsGreaterThanOne cannot be"},
		{asPlugin("sharing: {mps: {resources: [{name: gpu, replicas: 2, devices: first}]}}"), "write all, or leave that out"},
		{asPlugin("flags: {migStrategy: Mixed}"), "write none, single or mixed"},
		{asPlugin("flags: {failOnInitError: 'true'}"), "FailOnInitError cannot be this string"},
		{asPlugin("flags: {plugin: {deviceListStrategy: [envvar, cdi]}}"), `deviceListStrategy is "cdi"`},
		{asPlugin("flags: {plugin: {deviceIDStrategy: UUID}}"), "write uuid or index"},
		{asPlugin("flags: {gfd: {sleepInterval: 1 minute}}"), "write a duration"},
		{asPlugin("flags: {mpsRoot: [/run]}"), "MPSRoot cannot be this array"},
		{asPlugin("sharing: {mps: {resources: [{name: gpu, replicas: 2, rename: null}]}}"), "is no resource's name"},
		{asPlugin("imex: {channelIDs: [1]}"), "[] or [0]"},
		{asPlugin("resources: {gpus: [{name: a100}]}"), "needs a pattern"},
	} {
		if tc.err == nil || !strings.Contains(tc.err.Error(), tc.want) || len(tc.err.Error()) > 2*maxQuotedBytes {
			t.Errorf("got %.300v, want a short error with %q in it", tc.err, tc.want)
		}
	}
}

func TestAPluginConfigMayHaveEverySectionAndUnknownKeys(t *testing.T) {
	config, err := parsePluginConfig(`
version: v1
owner: ops
flags:
  migStrategy: single
  failOnInitError: true
  nvidiaDriverRoot: /
  plugin: {passDeviceSpecs: false, deviceListStrategy: envvar, deviceIDStrategy: uuid}
  gfd: {oneshot: false, sleepInterval: 60s}
imex: {channelIDs: [0]}
resources: {gpus: [{pattern: "*A100*", name: a100}]}
sharing: {mps: null, timeSlicing: {resources: [{name: gpu, rename: gpu-half, replicas: 2}, {name: gpu, replicas: 2}]}}`)
	if err != nil || config.strategy != single || config.method != timeSlicing || config.replicas[plainGPU] != 2 {
		t.Errorf("got %+v, %v", config, err)
	}
}

func TestConfigInForce(t *testing.T) {
	one, two := map[string]string{"only": ""}, map[string]string{"default": "", "other": ""}
	for _, tc := range []struct {
		configs     pluginConfigs
		label, want string
	}{
		{pluginConfigs{texts: two, defaultName: "default"}, "other", "other"},
		{pluginConfigs{texts: two, defaultName: "other", fallbacks: "named"}, "", "other"},
		{pluginConfigs{texts: two, fallbacks: "named,single"}, "", "default"},
		{pluginConfigs{texts: one, fallbacks: "named,single"}, "", "only"},
		{pluginConfigs{texts: one, fallbacks: "empty,single"}, "", ""},
		{pluginConfigs{}, "unheeded", ""},
	} {
		if got := tc.configs.inForce(h100.Label(sharingLabel, tc.label).Node()); got != tc.want {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
}

func FuzzMIGConfigs(f *testing.F) {
	for _, seed := range []string{byCard, off("all"), off("all") + "," + on("[0, 1]", "1g.10gb: 2, 3g.40gb: 1"), on("all", "")} {
		f.Add(fileOf(seed))
	}
	c, _ := clientless.cardsOn(h100.Node())
	f.Fuzz(func(t *testing.T, text string) {
		defer budget.Limit(t, len(text))()
		configs, err := parseMIGConfigs(text)
		if err != nil {
			return
		}
		for name := range configs.ByName {
			l, err := configs.layoutOf(name, c)
			var gpus, devices int64
			for _, group := range l.groups {
				gpus, devices = gpus+group.GPUs, devices+group.GPUs*group.DevicesPerGPU
			}
			for _, count := range l.devices {
				devices -= count
			}
			if err == nil && (gpus != c.Count || devices != 0) {
				t.Errorf("%s does not add up to the node's GPUs: %+v", name, l)
			}
		}
	})
}

func FuzzPluginConfig(f *testing.F) {
	for _, seed := range plugins.texts {
		f.Add(seed)
	}
	node := h100.Node()
	c, _ := clientless.cardsOn(node)
	f.Fuzz(func(t *testing.T, text string) {
		defer budget.Limit(t, len(text))()
		config, err := parsePluginConfig(text)
		if err != nil {
			return
		}
		o := predictOffer(node, c, layout{devices: map[string]int64{whole: c.Count}}, single, config)
		if got := clientless.predict(node, o, single); len(got) != 1 || got[0].Count != c.Count*max(config.replicas[plainGPU], 1) {
			t.Errorf("%+v gives %+v", config, got)
		}
	})
}
