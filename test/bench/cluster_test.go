// Package bench measures Kaiwo through the API server of a sandbox. Each benchmark is one experiment, to be run with
// -benchtime=1x. It reports its figures and asserts none of them.
package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

const (
	defaultQueue = "kaiwo"
	writers      = 8
	patience     = 20 * time.Minute
	pollInterval = 50 * time.Millisecond
)

// cluster is a sandbox in which any error fails the benchmark.
type cluster struct {
	*sandbox.Sandbox
	*WithT

	ctx context.Context
	api client.WithWatch
}

// startCluster returns a cluster that ends with the benchmark.
func startCluster(b *testing.B, options sandbox.Options) cluster {
	b.Helper()
	log.SetLogger(logr.Discard())
	c := cluster{WithT: NewWithT(b), ctx: b.Context()}
	c.SetDefaultEventuallyTimeout(patience)
	c.SetDefaultEventuallyPollingInterval(pollInterval)
	options.Dir = b.TempDir()
	var err error
	c.Sandbox, err = sandbox.Start(c.ctx, options)
	c.must(err)
	b.Cleanup(func() { c.must(c.Stop()) })

	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, kueue.AddToScheme, kaiwo.AddToScheme)
	c.must(kinds.AddToScheme(scheme))
	c.api, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme})
	c.must(err)
	return c
}

// in makes errors fail a sub-benchmark instead.
func (c cluster) in(b *testing.B) cluster {
	b.Helper()
	c.WithT = NewWithT(b)
	c.SetDefaultEventuallyTimeout(patience)
	c.SetDefaultEventuallyPollingInterval(pollInterval)
	return c
}

func (c cluster) must(err error) {
	c.ExpectWithOffset(1, err).NotTo(HaveOccurred())
}

// inParallel makes some calls, a number of them at a time, and returns how long all took.
func (c cluster) inParallel(clients, calls int, call func(i int) error) time.Duration {
	errs, started := make([]error, calls), time.Now()
	workqueue.ParallelizeUntil(c.ctx, clients, calls, func(i int) { errs[i] = call(i) })
	took := time.Since(started)
	c.must(errors.Join(errs...))
	return took
}

// addNamespace gives the namespace a LocalQueue for the default queue.
func (c cluster) addNamespace(name string) {
	c.must(c.api.Create(c.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	c.must(c.api.Create(c.ctx, &kueue.LocalQueue{
		ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: defaultQueue},
		Spec:       kueue.LocalQueueSpec{ClusterQueue: defaultQueue},
	}))
}

func (c cluster) writes() []string {
	resources, err := c.OperatorWrites()
	c.must(err)
	return resources
}

func (c cluster) peakMiB() float64 {
	peak, err := c.OperatorPeakMiB()
	c.must(err)
	return peak
}

func (c cluster) cpuSeconds() float64 {
	spent, err := c.OperatorCPU()
	c.must(err)
	return spent.Seconds()
}

// report prints figures by unit, with the load average and without the time of the whole experiment.
func report(b *testing.B, figures map[string]float64) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	for unit, figure := range figures {
		b.ReportMetric(figure, unit)
	}
	var load float64
	averages, _ := os.ReadFile("/proc/loadavg") // Only Linux has it.
	if _, err := fmt.Sscan(string(averages), &load); err == nil {
		b.ReportMetric(load, "load")
	}
}
