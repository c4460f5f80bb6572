package controller

import (
	"context"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestAPodWaitsForAsLongAsAPreemptedOneMayTakeToStop(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.must(f.api.Create(f.ctx, fleet.MI300X("node").Node()))
	f.run("victim", "node", "gpus: 8")
	f.run("job", "node", "gpus: 8")
	f.dropPod("job")
	f.addPod("job", "", f.findsNoNode())
	edit(f, "job", &corev1.Pod{}, func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "node"} })
	// The fake API server has no grace periods.
	deadline := metav1.NewTime(f.clock.Now().Add(10 * time.Minute))
	f.Live = interceptor.NewClient(f.api, interceptor.Funcs{
		List: func(ctx context.Context, api client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			err := api.List(ctx, list, options...)
			if pods, isPods := list.(*corev1.PodList); isPods && len(pods.Items) == 1 && pods.Items[0].Name == "victim" {
				pods.Items[0].DeletionTimestamp = &deadline
			}
			return err
		},
	})

	f.clock.Step(10*time.Minute + noNodePatience - time.Second)
	f.pass("job")
	f.Expect(readyOf(&f.job("job").Status).message).To(ContainSubstring("waits for another pod on node node to stop"))
	f.Expect(f.takeEvents()).NotTo(ContainElement(HavePrefix("Warning BackOff")))

	f.clock.Step(time.Second)
	f.pass("job")
	f.Expect(f.takeEvents()).To(ContainElement(HavePrefix("Warning BackOff")))
}

func TestChildrenThatLackPodsShareOneReadOfEvents(t *testing.T) {
	f, names := newFixture(t, fleet.MI300X("node")), []string{"first", "refused", "last"}
	for _, name := range names {
		f.submit(name, "gpus: 1")
		f.admit(name, "node")
	}
	f.send("refused", corev1.EventTypeWarning, "FailedCreate", "exceeded quota", time.Second)
	var reads int
	f.Live = interceptor.NewClient(f.api, interceptor.Funcs{
		List: func(ctx context.Context, api client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			if _, isEvents := list.(*corev1.EventList); isEvents {
				reads++
			}
			return api.List(ctx, list, options...)
		},
	})

	for look := 1; look <= 2; look++ {
		f.clock.Step(firstLook)
		for _, name := range names {
			f.pass(name)
			f.Expect(strings.Contains(readyOf(&f.job(name).Status).message, "exceeded quota")).To(Equal(name == "refused"), name)
		}
		f.Expect(reads).To(Equal(look))
	}
}
