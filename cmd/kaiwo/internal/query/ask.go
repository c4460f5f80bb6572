package query

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/explain"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/gpus"
)

// ErrUnanswered is in the error if the operator could not be asked, or did not answer.
var ErrUnanswered = errors.New("the operator gave no answer")

// GPUs asks the operator for the report of `kaiwo gpus`.
func GPUs(ctx context.Context, api client.Writer, namespace string) (report gpus.Report, err error) {
	err = ask(ctx, api, namespace, kaiwo.QuerySpec{}, &report)
	return report, err
}

// Places asks the operator where the waiting workloads of a namespace stand in line, by their UIDs.
func Places(ctx context.Context, api client.Writer, namespace string) (places map[string]int, err error) {
	err = ask(ctx, api, namespace, kaiwo.QuerySpec{Places: true}, &places)
	return places, err
}

// Explain asks the operator for what explain.New returns.
func Explain(ctx context.Context, api client.Writer, subjects []explain.Subject) (explain.Report, []explain.Subject, error) {
	report := explain.Report{}
	var skipped []explain.Subject
	var problems []error
	for _, subject := range subjects {
		var part explain.Report
		var err error
		if subject.MayHaveRequest() {
			err = ask(ctx, api, subject.Namespace(),
				kaiwo.QuerySpec{Explain: &runtime.RawExtension{Object: subject.Object()}, Origin: subject.Origin()}, &part)
		} else {
			part = subject.Warnings()
		}
		switch {
		case errors.Is(err, ErrUnanswered):
			return nil, nil, err
		case err != nil:
			problems = append(problems, err)
		case len(part) == 0:
			skipped = append(skipped, subject)
		}
		report = append(report, part...)
	}
	return report, skipped, errors.Join(problems...)
}

func ask[T gpus.Report | explain.Report | map[string]int](
	ctx context.Context, api client.Writer, namespace string, spec kaiwo.QuerySpec, report *T,
) error {
	query := &kaiwo.KaiwoQuery{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "query"}, Spec: spec}
	if err := api.Create(ctx, query, client.DryRunAll); err != nil {
		return fmt.Errorf("%w: %w", ErrUnanswered, err)
	}
	if query.Status.Problem != "" {
		return errors.New(query.Status.Problem)
	}
	if err := json.Unmarshal([]byte(query.Status.Report), report); err != nil {
		return fmt.Errorf("%w that this kaiwo can read: %w", ErrUnanswered, err)
	}
	return nil
}
