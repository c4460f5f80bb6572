package main

import (
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const leaseName = "kaiwo-operator"

// newLease is the manager's own lock without its events, so that a restart writes nothing but the Lease.
func newLease(config *rest.Config, namespace string) (resourcelock.Interface, error) {
	const renewDeadline = 10 * time.Second // The manager's.
	host, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("naming this replica: %w", err)
	}
	holder := resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}
	return resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, namespace, leaseName, holder, config, renewDeadline)
}
