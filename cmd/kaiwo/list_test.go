package main

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/listing"
)

func TestListOf2000WorkloadsMakesOneCallBeyondItsPages(t *testing.T) {
	jobs := make([]kaiwo.KaiwoJob, 2000)
	for i := range jobs {
		jobs[i].Name, jobs[i].UID, jobs[i].Status.Status = fmt.Sprintf("job-%04d", i), types.UID(strconv.Itoa(i)), kaiwo.StatePending
	}
	jobs[0].Status = kaiwo.WorkloadStatus{
		Status: kaiwo.StateRunning, GPUSeconds: 1800,
		Holding: &kaiwo.Holding{MilliGPUs: 2000, Since: metav1.NewTime(time.Now().Add(-time.Hour))},
	}
	jobs[1].Status.Status = kaiwo.StateComplete
	var pages, queries int
	// Any other call would meet the nil client.
	api := interceptor.NewClient(nil, interceptor.Funcs{
		List: func(_ context.Context, _ client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			pages++
			if page, isJobs := list.(*kaiwo.KaiwoJobList); isJobs {
				asked := new(client.ListOptions).ApplyOptions(options)
				from, _ := strconv.Atoi(asked.Continue)
				if page.Items = jobs[from:min(from+int(asked.Limit), len(jobs))]; from+len(page.Items) < len(jobs) {
					page.Continue = strconv.Itoa(from + len(page.Items))
				}
			}
			return nil
		},
		Create: func(_ context.Context, _ client.WithWatch, query client.Object, _ ...client.CreateOption) error {
			queries++
			query.(*kaiwo.KaiwoQuery).Status.Report = `{"2": 7}`
			return nil
		},
	})
	g := NewWithT(t)
	report, err := new(listOptions).read(&session{command: &cobra.Command{}, api: api, namespace: "team"}, nil, listing.Report{})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect([]int{pages, queries, len(report.Items)}).To(Equal([]int{5, 1, 1999}))
	g.Expect(report.Items[:2]).To(HaveExactElements(HaveField("GPUHours", BeNumerically("~", 2.5, 0.1)), HaveField("Place", 7)))
}

func TestListKeepsAFailedServiceInView(t *testing.T) {
	job, service := kaiwo.KaiwoJob{}, kaiwo.KaiwoService{}
	job.Name, job.UID, job.Status.Status = "train", "1", kaiwo.StateFailed
	service.Name, service.UID, service.Status.Status = "serve", "2", kaiwo.StateFailed
	api := interceptor.NewClient(nil, interceptor.Funcs{
		List: func(_ context.Context, _ client.WithWatch, list client.ObjectList, _ ...client.ListOption) error {
			switch page := list.(type) {
			case *kaiwo.KaiwoJobList:
				page.Items = []kaiwo.KaiwoJob{job}
			case *kaiwo.KaiwoServiceList:
				page.Items = []kaiwo.KaiwoService{service}
			}
			return nil
		},
	})
	NewWithT(t).Expect(new(listOptions).read(&session{command: &cobra.Command{}, api: api, namespace: "team"}, nil, listing.Report{})).
		To(HaveField("Items", ConsistOf(HaveField("Name", "serve"))))
}
