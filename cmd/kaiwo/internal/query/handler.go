// Package query lets `kaiwo gpus`, `explain` and `list` ask the operator, for a user who may not read the whole cluster.
//
// The question is a KaiwoQuery, created in a dry run and answered by a mutating webhook. So the API server checks who asks and in which
// namespace, and the operator needs no endpoint of its own.
package query

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"gomodules.xyz/jsonpatch/v2"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/explain"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/gpus"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/manifest"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/plain"
)

// Reader reads the cluster for a query in a namespace.
type Reader func(ctx context.Context, namespace string) (*cluster.State, error)

// Handler answers KaiwoQueries.
type Handler struct {
	read  Reader
	clock clock.WithDelayedExecution
	// turn holds a token while a query is answered, and for as long again afterwards. An answer costs as much as a few snapshots, so
	// this leaves queries at most half a core.
	turn chan struct{}
}

// NewHandler returns a Handler.
func NewHandler(read Reader, c clock.WithDelayedExecution) Handler {
	return Handler{read: read, clock: c, turn: make(chan struct{}, 1)}
}

// Handle answers one query.
func (h Handler) Handle(ctx context.Context, request admission.Request) admission.Response {
	if !ptr.Deref(request.DryRun, false) {
		return admission.Denied("A KaiwoQuery is never stored. Create it with --dry-run=server, or use kaiwo gpus and kaiwo explain.")
	}
	var query struct{ Spec kaiwo.QuerySpec }
	if err := json.Unmarshal(request.Object.Raw, &query); err != nil {
		return admission.Denied("The spec of a KaiwoQuery has an object in explain, and text in origin.")
	}
	select {
	case h.turn <- struct{}{}:
	case <-ctx.Done():
		return admission.Errored(http.StatusTooManyRequests, errors.New("the operator is busy with other queries"))
	}
	started := h.clock.Now()
	defer func() { h.clock.AfterFunc(h.clock.Since(started), func() { <-h.turn }) }()

	state, err := h.read(ctx, request.Namespace)
	if err != nil {
		return admission.Errored(http.StatusServiceUnavailable, err)
	}
	var status kaiwo.QueryStatus
	if report, err := answer(state, request.Namespace, query.Spec); err != nil {
		status.Problem = plain.Error(err)
	} else {
		status.Report = string(report)
	}
	return admission.Patched("", jsonpatch.NewOperation("add", "/status", status))
}

// answer returns the report as JSON, or what is wrong with the question.
func answer(state *cluster.State, namespace string, spec kaiwo.QuerySpec) ([]byte, error) {
	if spec.Places {
		return json.Marshal(state.Snapshot().PlacesIn(namespace))
	}
	if spec.Explain == nil {
		return json.Marshal(gpus.New(state))
	}
	subject, err := subjectOf(spec, namespace)
	if err != nil {
		return nil, err
	}
	if subject.Namespace() != namespace {
		return nil, fmt.Errorf("%s is not in namespace %s", subject, namespace)
	}
	report, _, err := explain.New(state, []explain.Subject{subject})
	if err != nil {
		return nil, err
	}
	return json.Marshal(report.WithoutOtherNamespaces())
}

// subjectOf reads the workload as it would a file, which has the same bounds.
func subjectOf(spec kaiwo.QuerySpec, namespace string) (explain.Subject, error) {
	objects, err := manifest.Read([]string{manifest.Stdin}, bytes.NewReader(spec.Explain.Raw))
	if err != nil || len(objects) != 1 {
		return explain.Subject{}, errors.Join(errors.New("spec.explain must be one object"), err)
	}
	if saved := objects[0]; spec.Origin != "" {
		saved.Origin = spec.Origin
		return explain.FromFile(saved, namespace)
	}
	live, err := objects[0].Unstructured()
	if err != nil {
		return explain.Subject{}, err
	}
	return explain.FromCluster(live)
}
