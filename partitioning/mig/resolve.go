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

// wish is what a profile asks of a node. Either name may be empty, for no change.
type wish struct {
	migConfig, pluginConfig string
}

// survey is what preflight reads of a node and of NVIDIA's stack on it.
type survey struct {
	stack

	cards   cards
	migs    migConfigs
	plugins pluginConfigs
}

// Resolve checks all that can be checked before the node is touched.
func (d *migDriver) Resolve(ctx context.Context, node *corev1.Node, spec infra.ProfileSpec) (driver.Resolution, error) {
	s, w, err := d.survey(ctx, node, spec)
	if err != nil {
		return driver.Resolution{}, err
	}
	return d.resolve(node, s, w)
}

func (d *migDriver) survey(ctx context.Context, node *corev1.Node, spec infra.ProfileSpec) (s survey, w wish, err error) {
	s.cards, err = cardsOn(node)
	if errors.Is(err, inspect.ErrNoNVIDIAGPUs) {
		return s, w, driver.Skip.Because("NoNVIDIAGPUs", "The node has no NVIDIA GPUs.")
	}
	unreadable := err
	if s.stack, err = d.stackOn(ctx, node); err != nil {
		return s, w, err
	}
	switch {
	case s.plugin == nil && node.Labels["cloud.google.com/gke-accelerator"] != "":
		return s, w, driver.Fail.Because("NoManager", "GKE slices and shares the node's GPUs itself, and has no MIG manager to drive. Change them in its node pool.")
	case atWork(node) && !retrying(node):
		return s, w, driver.Wait.Because("ManagerBusy", "The MIG manager's state is %s, for %s. If that lasts, see its log and restart its pod.", node.Labels[stateLabel], node.Labels[configLabel])
	case unreadable != nil:
		return s, w, driver.Wait.Because("NodeUnreadable", "The node's GPUs cannot be read: %v.%s", unreadable, d.Hint(node, infra.Target{}))
	}
	if err := d.checkAgents(s.stack, node); err != nil {
		return s, w, err
	}
	if s.plugins, err = d.pluginConfigsOf(ctx, s.plugin); err != nil {
		return s, w, err
	}
	w, err = d.readWish(ctx, node, spec, &s)
	return s, w, err
}

// readWish also reads the manager's configs, if the profile needs them.
func (d *migDriver) readWish(ctx context.Context, node *corev1.Node, spec infra.ProfileSpec, s *survey) (w wish, err error) {
	w.migConfig = spec.Named()
	if spec.NVIDIA != nil {
		w = wish{string(spec.NVIDIA.MIGConfig), string(spec.NVIDIA.DevicePluginConfig)}
	}
	bar := barToMIG(node, s.cards)
	capable := bar == nil
	mayBeSharing := s.plugins.has(spec.Named())
	switch {
	case mayBeSharing && (!capable || s.manager == nil):
		return wish{pluginConfig: spec.Named()}, nil
	case w.migConfig == "" || !capable && w.migConfig == allDisabled:
		return wish{pluginConfig: w.pluginConfig}, nil
	case !capable:
		return w, bar
	}
	if err := d.checkManager(ctx, s.stack, node); err != nil {
		return w, err
	}
	if s.migs, err = d.migConfigsOn(ctx, s.manager, node); err != nil {
		return w, err
	}
	switch _, found := s.migs.ByName[w.migConfig]; {
	case found:
		s.cards.recount(node, s.migs)
		return w, nil
	case mayBeSharing:
		return wish{pluginConfig: spec.Named()}, nil
	}
	return w, driver.Fail.Because("MIGConfigNotFound", "The MIG manager's ConfigMap %s has no config %q, only %q. Add it, or correct the profile.",
		s.migs.source, w.migConfig, slices.Sorted(maps.Keys(s.migs.ByName)))
}

// barToMIG returns nil if the node can do MIG.
func barToMIG(node *corev1.Node, c cards) *driver.Obstacle {
	switch capable := node.Labels[prefix+"mig.capable"]; {
	// A guest may claim to be capable.
	case node.Labels[prefix+"vgpu.present"] == "true" || node.Labels[prefix+"vgpu.host-driver-version"] != "":
		return driver.Fail.Because("NotMIGCapable", "The node is a vGPU guest, whose GPUs only its host can slice. Leave it out of the rule.")
	case capable == "false" || capable == "" && len(c.catalogued.Slices) == 0 && node.Labels[configLabel] == "":
		return driver.Fail.Because("NotMIGCapable", "The node's %s is not MIG-capable. Leave it out of the rule, or share its GPUs with devicePluginConfig.", c.Product)
	}
	return nil
}

func (d *migDriver) resolve(node *corev1.Node, s survey, w wish) (r driver.Resolution, err error) {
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
	o := outlookOf(node, s.cards, wanted, strategy, config)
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
		r.MayReboot = s.mayReboot() && (!known || retrying(node) || !keepsMode(present, wanted))
	}
	r.Devices = d.predict(node, o, strategy)
	r.Present = d.present(node, s, w)
	if config.method != "" && !o.shared {
		r.Warnings = append(r.Warnings, fmt.Sprintf("The device plugin's config shares %s, which the node will not have.", strings.Join(slices.Sorted(maps.Keys(config.replicas)), " and ")))
	}

	// Two configs that share nothing are one to us, and not worth a drain.
	old, unknown := s.plugins.read(inForce)
	sameSharing := w.pluginConfig == "" || w.pluginConfig == inForce || unknown == nil && old.method == "" && config.method == ""
	if r.Applied = sameSharing && s.managerAgrees(node, w, wanted) && d.shows(node, r.Target); r.Applied && w.pluginConfig != node.Labels[sharingLabel] {
		r.NVIDIA.DevicePluginConfig = ""
	}
	return r, nil
}

// present names the configs in force, as far as the wish would replace them.
func (d *migDriver) present(node *corev1.Node, s survey, w wish) *infra.ProfileSpec {
	if _, err := d.inspector.Node(node); err != nil || retrying(node) || w == (wish{}) || w.migConfig != "" && node.Labels[stateLabel] == stateFailed {
		return nil
	}
	var before infra.NVIDIALayout
	if w.migConfig != "" {
		before.MIGConfig = infra.ConfigName(cmp.Or(node.Labels[configLabel], allDisabled))
	}
	if w.pluginConfig != "" {
		if before.DevicePluginConfig = infra.ConfigName(cmp.Or(s.plugins.inForce(node), s.plugins.unshared())); before.DevicePluginConfig == "" {
			return nil
		}
	}
	return &infra.ProfileSpec{NVIDIA: &before}
}

// strategy is the one that the node shows, unless the config brings its own. The plugin's variable wins over a config.
func (s survey) strategy(node *corev1.Node, config pluginConfig) string {
	if variable := variableOf(s.plugin, "MIG_STRATEGY"); variable.Name != "" {
		return cmp.Or(node.Labels[strategyLabel], variable.Value)
	}
	return cmp.Or(config.strategy, node.Labels[strategyLabel])
}

func (s survey) wantedLayout(node *corev1.Node, w wish, strategy string, config pluginConfig) (layout, error) {
	if w.migConfig != "" {
		wanted, err := s.migs.layoutOf(w.migConfig, s.cards)
		if err == nil {
			err = wanted.checkOffered(strategy, config)
		}
		if err != nil {
			return wanted, driver.Fail.Because("InvalidProfile", "The MIG config %s %v.", w.migConfig, err)
		}
		return wanted, nil
	}
	present, known := presentLayout(node)
	switch capable := barToMIG(node, s.cards) == nil; {
	case len(pausedLabels(node)) > 0:
		return present, driver.Fail.Because("InvalidProfile", "The MIG manager has left the device plugin paused. Set migConfig too, so that it runs again.")
	case !known && !capable:
		return layout{devices: map[string]int64{whole: s.cards.Count}}, nil
	case !known:
		return present, driver.Fail.Because("InvalidProfile", "The node's labels show no valid MIG layout to keep. Set migConfig too.")
	}
	if err := present.checkOffered(strategy, config); err != nil {
		return present, driver.Fail.Because("InvalidProfile", "The node's present layout %v.", err)
	}
	return present, nil
}

// managerAgrees says whether the manager would leave the layout alone at its next start.
func (s survey) managerAgrees(node *corev1.Node, w wish, wanted layout) bool {
	if w.migConfig == "" {
		return true
	}
	// The GPU Operator gives an unlabelled node all-disabled.
	labelled, err := s.migs.layoutOf(cmp.Or(node.Labels[configLabel], allDisabled), s.cards)
	return err == nil && slices.Equal(labelled.groups, wanted.groups) && node.Labels[stateLabel] != stateFailed
}
