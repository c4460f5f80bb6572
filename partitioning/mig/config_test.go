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
		{asMIG(fileOf(off("[-1]"))), "write all, or a list"},
		{asMIG(fileOf(filtered("H100", off("all")))), "write PCI ids"},
		{asMIG(fileOf(on("all", "1g.10gb: -1"))), "mig-devices cannot be this number"},
		{asMIG(fileOf("{devices: all, mig-enabled: false, mig-devices: {1g.10gb: 1}}")), "and mig-enabled: false"},
		{asMIG(aliases), "aliases"},
		{asPlugin(aliases), "aliases"},
		{asMIG(strings.Repeat("[", 3000) + strings.Repeat("]", 3000)), "nested more than"},
		{asMIG(strings.Repeat("#", maxFileBytes+1)), "over the limit of 1 MiB"},
		{asMIG(fileOf(off(strings.Repeat("x", 100_000)))), "devices is"},
		{asPlugin("version: v2"), "version: v1"},
		{asPlugin("sharing: {timeSlicing: {resources: [{name: gpu, replicas: 1}]}}"), "at least 2"},
		{asPlugin("sharing: {mps: {resources: [{name: gpu, replicas: 49}]}}"), "at most 48"},
		{asPlugin("sharing: {mps: {resources: [{}]}, timeSlicing: {resources: [{}]}}"), "keep one"},
	} {
		if tc.err == nil || !strings.Contains(tc.err.Error(), tc.want) || len(tc.err.Error()) > 2*maxQuotedBytes {
			t.Errorf("got %.300v, want a short error with %q in it", tc.err, tc.want)
		}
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
	c, _ := cardsOn(h100.Node())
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
	c, _ := cardsOn(node)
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
