package mig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// wantedConfigs names the configs that a profile asks for. An empty name leaves that config as it is.
type wantedConfigs struct {
	migConfig, pluginConfig string
}

// nodeSetup is what preflight reads about a node: its GPUs, NVIDIA's DaemonSets on it, and their configs.
type nodeSetup struct {
	daemonSets

	cards   cards
	migs    migConfigs
	plugins pluginConfigs
}

// Resolve works out what a profile means for a node, and checks all that can be checked before the node is touched.
func (d *migDriver) Resolve(ctx context.Context, node *corev1.Node, spec infra.ProfileSpec) (driver.Resolution, error) {
	s, w, err := d.readSetup(ctx, node, spec)
	if err != nil {
		return driver.Resolution{}, err
	}
	return d.resolve(node, s, w)
}

// readSetup makes all of Resolve's calls to the cluster. It returns an obstacle if the node or NVIDIA's DaemonSets are not ready.
func (d *migDriver) readSetup(ctx context.Context, node *corev1.Node, spec infra.ProfileSpec) (s nodeSetup, w wantedConfigs, err error) {
	s.cards, err = d.cardsOn(node)
	if errors.Is(err, inspect.ErrNoNVIDIAGPUs) {
		return s, w, driver.Skip.Because("NoNVIDIAGPUs", "The node has no NVIDIA GPUs.")
	}
	unreadable := err
	if s.daemonSets, err = d.daemonSetsOn(ctx, node); err != nil {
		return s, w, err
	}
	switch {
	case s.plugin == nil && node.Labels["cloud.google.com/gke-accelerator"] != "":
		return s, w, driver.Fail.Because("NoManager",
			"GKE slices and shares the node's GPUs itself, and has no MIG manager to drive. Change them in its node pool.")
	case managerIsBusy(node) && !isRetry(node):
		return s, w, driver.Wait.Because("ManagerBusy", "The MIG manager's state is %s, for %s. "+
			"If that lasts, see its log and restart its pod.", node.Labels[stateLabel], node.Labels[configLabel])
	case unreadable != nil:
		return s, w, driver.Wait.Because("NodeUnreadable",
			"The node's GPUs cannot be read: %v.%s", unreadable, d.Hint(node, infra.Target{}))
	}
	if err := d.checkAgents(s.daemonSets, node); err != nil {
		return s, w, err
	}
	if s.plugins, err = d.pluginConfigsOf(ctx, s.plugin); err != nil {
		return s, w, err
	}
	w, err = d.configsFor(ctx, node, spec, &s)
	return s, w, err
}

// configsFor works out which configs a profile means. A plain profileName may be that of a MIG config or of a sharing config.
// It also reads the MIG manager's configs into s, if the profile needs them.
func (d *migDriver) configsFor(ctx context.Context, node *corev1.Node, spec infra.ProfileSpec, s *nodeSetup) (wantedConfigs, error) {
	var w wantedConfigs
	var err error
	w.migConfig = spec.Named()
	if spec.NVIDIA != nil {
		w = wantedConfigs{string(spec.NVIDIA.MIGConfig), string(spec.NVIDIA.DevicePluginConfig)}
	}
	obstacle := checkMIGCapable(node, s.cards)
	capable := obstacle == nil
	mayBeSharing := s.plugins.has(spec.Named())
	switch {
	case mayBeSharing && (!capable || s.manager == nil):
		return wantedConfigs{pluginConfig: spec.Named()}, nil
	case w.migConfig == "" || !capable && w.migConfig == allDisabled:
		return wantedConfigs{pluginConfig: w.pluginConfig}, nil
	case !capable:
		return w, obstacle
	}
	if err := d.checkManager(ctx, s.daemonSets, node); err != nil {
		return w, err
	}
	if s.migs, err = d.migConfigsOn(ctx, s.manager, node); err != nil {
		return w, err
	}
	switch _, found := s.migs.ByName[w.migConfig]; {
	case found:
		s.cards.recountFromConfig(node, s.migs)
		return w, nil
	case mayBeSharing:
		return wantedConfigs{pluginConfig: spec.Named()}, nil
	}
	return w, driver.Fail.Because("MIGConfigNotFound",
		"The MIG manager's ConfigMap %s has no config %q, only %s. Add it, or correct the profile.",
		s.migs.source, w.migConfig, namesIn(s.migs.ByName))
}

// checkMIGCapable returns an obstacle if the node's GPUs cannot be sliced.
func checkMIGCapable(node *corev1.Node, c cards) *driver.Obstacle {
	switch capable := node.Labels[prefix+"mig.capable"]; {
	// This comes first, because the labels of a vGPU guest may say that it is capable.
	case node.Labels[prefix+"vgpu.present"] == "true" || node.Labels[prefix+"vgpu.host-driver-version"] != "":
		return driver.Fail.Because("NotMIGCapable",
			"The node is a vGPU guest, whose GPUs only its host can slice. Leave it out of the rule.")
	case capable == "false" || capable == "" && len(c.catalogued.Slices) == 0 && node.Labels[configLabel] == "":
		return driver.Fail.Because("NotMIGCapable",
			"The node's %s is not MIG-capable. Leave it out of the rule, or share its GPUs with devicePluginConfig.", c.Product)
	}
	return nil
}

// resolve is the part of Resolve that needs no cluster.
func (d *migDriver) resolve(node *corev1.Node, s nodeSetup, w wantedConfigs) (r driver.Resolution, err error) {
	inForce := s.plugins.inForce(node)
	config, err := s.plugins.read(cmp.Or(w.pluginConfig, inForce))
	if err != nil {
		return r, err
	}
	strategy := s.strategy(node, config)
	wanted, err := s.wantedLayout(node, w, strategy, config)
	if err != nil {
		return r, err
	}
	o := predictOffer(node, s.cards, wanted, strategy, config)
	if err := cmp.Or(d.checkSharing(node, s.daemonSets, strategy, config), o.checkLabelsFit(config)); err != nil {
		return r, err
	}
	r.Target = infra.Target{
		Manager: driver.NameOf(s.plugin), Profile: w.migConfig, Layout: wanted.groups,
		Agents: []string{driver.NameOf(s.plugin), driver.NameOf(s.discovery)},
		NVIDIA: &infra.NVIDIATarget{Cards: s.cards.NVIDIACards, DevicePluginConfig: w.pluginConfig, Labels: o.labels},
	}
	if o.counted {
		r.NVIDIA.Resources = o.resources
	}
	if w.migConfig != "" {
		present, known := presentLayout(node)
		r.Manager = driver.NameOf(s.manager)
		maySwitchMode := !known || isRetry(node) || !keepsMode(present, wanted)
		r.MayReboot = s.mayReboot() && maySwitchMode
		r.Warnings = s.managerWarnings(node, maySwitchMode)
	}
	r.Devices = d.predict(node, o, strategy)
	r.Present = d.presentProfile(node, s, w)
	for _, doubt := range slices.Compact(slices.Sorted(slices.Values(wanted.doubts))) {
		r.Warnings = append(r.Warnings, fmt.Sprintf("The MIG config %s %s. That shows only after the drain.", w.migConfig, doubt))
	}
	if config.method != "" && !o.shared {
		r.Warnings = append(r.Warnings, fmt.Sprintf("The device plugin's config shares %s, which the node will not have.",
			strings.Join(slices.Sorted(maps.Keys(config.replicas)), " and ")))
	}

	// Two configs that share nothing have the same effect, so going from one to the other is not worth a drain.
	old, oldErr := s.plugins.read(inForce)
	sameSharing := w.pluginConfig == "" || w.pluginConfig == inForce || oldErr == nil && old.method == "" && config.method == ""
	r.Applied = sameSharing && s.managerWouldKeep(node, w, wanted) && d.hasDevices(node, r.Target)
	if r.Applied && w.pluginConfig != node.Labels[sharingLabel] {
		// The node will not be labelled with this name, and that must not count as drift.
		r.NVIDIA.DevicePluginConfig = ""
	}
	return r, nil
}

// presentProfile returns a profile that would undo the wanted configs, by naming those in force now. It returns nil if they are unknown.
func (d *migDriver) presentProfile(node *corev1.Node, s nodeSetup, w wantedConfigs) *infra.ProfileSpec {
	managerFailed := w.migConfig != "" && node.Labels[stateLabel] == stateFailed
	if _, err := d.inspector.Node(node); err != nil || isRetry(node) || w == (wantedConfigs{}) || managerFailed {
		return nil
	}
	var before infra.NVIDIALayout
	if w.migConfig != "" {
		before.MIGConfig = infra.ConfigName(cmp.Or(node.Labels[configLabel], allDisabled))
	}
	if w.pluginConfig != "" {
		before.DevicePluginConfig = infra.ConfigName(cmp.Or(s.plugins.inForce(node), s.plugins.unshared()))
		if before.DevicePluginConfig == "" {
			return nil
		}
	}
	return &infra.ProfileSpec{NVIDIA: &before}
}

// strategy returns the MIG strategy that the device plugin will use. Its environment variable wins over its config,
// and the node's label shows the strategy in force, which goes with the config in force if that sets it.
func (s nodeSetup) strategy(node *corev1.Node, config pluginConfig) string {
	if variable := envVar(s.plugin, "MIG_STRATEGY"); variable.Name != "" {
		return cmp.Or(node.Labels[strategyLabel], variable.Value)
	}
	if old, err := s.plugins.read(s.plugins.inForce(node)); err == nil && old.strategy != "" {
		return cmp.Or(config.strategy, noMIG)
	}
	return cmp.Or(config.strategy, node.Labels[strategyLabel])
}

// wantedLayout returns the layout of the wanted MIG config or, if only the sharing changes, the node's present layout.
func (s nodeSetup) wantedLayout(node *corev1.Node, w wantedConfigs, strategy string, config pluginConfig) (layout, error) {
	if w.migConfig != "" {
		wanted, err := s.migs.layoutOf(w.migConfig, s.cards)
		if err == nil {
			err = wanted.checkPluginCanOffer(strategy, config)
		}
		if err != nil {
			return wanted, driver.Fail.Because("InvalidProfile", "The MIG config %s %s.", w.migConfig, shorten(err.Error()))
		}
		return wanted, nil
	}
	present, known := presentLayout(node)
	switch capable := checkMIGCapable(node, s.cards) == nil; {
	case len(pausedLabels(node)) > 0:
		return present, driver.Fail.Because("InvalidProfile",
			"The MIG manager has left the device plugin paused. Set migConfig too, so that it runs again.")
	case !known && !capable:
		return layout{devices: map[string]int64{whole: s.cards.Count}}, nil
	case !known:
		return present, driver.Fail.Because("InvalidProfile", "The node's labels show no valid MIG layout to keep. Set migConfig too.")
	}
	if err := present.checkPluginCanOffer(strategy, config); err != nil {
		return present, driver.Fail.Because("InvalidProfile", "The node's present layout %s.", shorten(err.Error()))
	}
	return present, nil
}

// managerWouldKeep says whether the config that the node's label selects gives the wanted layout too.
// If it does not, the manager would change the GPUs when it next starts.
func (s nodeSetup) managerWouldKeep(node *corev1.Node, w wantedConfigs, wanted layout) bool {
	if w.migConfig == "" {
		return true
	}
	// The GPU Operator gives an unlabelled node all-disabled.
	labelled, err := s.migs.layoutOf(cmp.Or(node.Labels[configLabel], allDisabled), s.cards)
	return err == nil && slices.Equal(labelled.groups, wanted.groups) && node.Labels[stateLabel] != stateFailed
}
