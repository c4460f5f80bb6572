//go:build linux

package node

import (
	"context"
	"strings"
)

// Version is a version of Kaiwo for which stage.sh has made an image and copied a chart.
type Version string

// The versions that can be installed.
const (
	Released    Version = "released"
	WorkingTree Version = "dev"
)

// installKueue returns when Kueue's webhooks answer, since no pod can be made before that.
func (c *Cluster) installKueue(ctx context.Context) error {
	install := c.Helm(ctx, "install", "kueue", stageDir+"/charts/kueue", "--values", configDir+"kueue-values.yaml",
		"--namespace=kueue-system", "--create-namespace")
	if _, err := install.Run(); err != nil {
		return err
	}
	// The chart registers the visibility API even when that is turned off, and an API that nothing serves breaks discovery.
	if _, err := c.Kubectl(ctx, "delete", "apiservices", "--selector=app.kubernetes.io/name=kueue").Run(); err != nil {
		return err
	}
	if err := c.awaitRollout(ctx, "kueue-system", "kueue-controller-manager"); err != nil {
		return err
	}
	return c.kubelet.Await(ctx, func(ctx context.Context) error {
		_, err := c.Kubectl(ctx, "create", "job", "probe", "--image="+Busybox, "--dry-run=server").Run()
		return err
	})
}

// InstallKaiwo installs a version from its chart, or upgrades to it, and returns when all its replicas are ready. Values are
// written as for Helm's --set. Without any, a version that is installed already is left as it is.
func (c *Cluster) InstallKaiwo(ctx context.Context, version Version, values ...string) error {
	if c.installed == version && len(values) == 0 {
		return nil
	}
	upgrade := c.Helm(ctx, "upgrade", "--install", "kaiwo", stageDir+"/charts/"+string(version), "--namespace=kaiwo-system",
		"--create-namespace", "--set="+strings.Join(append(values, "image.tag="+string(version)), ","))
	if _, err := upgrade.Run(); err != nil {
		return err
	}
	c.installed = version
	return c.awaitRollout(ctx, "kaiwo-system", "kaiwo-operator")
}

// awaitRollout returns when all replicas of a Deployment are up to date and available.
func (c *Cluster) awaitRollout(ctx context.Context, namespace, deployment string) error {
	_, err := c.Kubectl(ctx, "rollout", "status", "deployment", deployment, "--namespace", namespace, "--timeout=3m").Run()
	return err
}
