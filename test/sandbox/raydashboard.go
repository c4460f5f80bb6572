package sandbox

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// rayDashboard answers for every Ray head. A job runs until its RayJob has ExitAnnotation, and an application runs once it is deployed.
type rayDashboard struct {
	client client.Client
	// applications has the names that were deployed, by host.
	applications sync.Map
}

func newRayDashboard(c client.Client) http.Handler {
	d := &rayDashboard{client: c}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /-/healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /api/jobs/{id}", d.describeJob)
	mux.HandleFunc("POST /api/jobs/{id}/stop", func(w http.ResponseWriter, _ *http.Request) { reply(w, map[string]bool{"stopped": true}) })
	mux.HandleFunc("PUT /api/serve/applications/", d.deploy)
	mux.HandleFunc("GET /api/serve/applications/", d.describeApplications)
	return mux
}

func (d *rayDashboard) describeJob(w http.ResponseWriter, r *http.Request) {
	var jobs unstructured.UnstructuredList
	jobs.SetAPIVersion("ray.io/v1")
	jobs.SetKind("RayJobList")
	if err := d.client.List(r.Context(), &jobs); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	for _, job := range jobs.Items {
		if id, _, _ := unstructured.NestedString(job.Object, "status", "jobId"); id != r.PathValue("id") {
			continue
		}
		switch code := job.GetAnnotations()[ExitAnnotation]; code {
		case "":
			reply(w, map[string]any{"status": "RUNNING"})
		case "0":
			reply(w, map[string]any{"status": "SUCCEEDED", "end_time": time.Now().UnixMilli()})
		default:
			reply(w, map[string]any{
				"status": "FAILED", "end_time": time.Now().UnixMilli(), "message": "Job entrypoint command failed with exit code " + code,
			})
		}
		return
	}
	http.NotFound(w, r)
}

type rayApplications struct {
	Applications []struct {
		Name string `json:"name"`
	} `json:"applications"`
}

func (d *rayDashboard) deploy(w http.ResponseWriter, r *http.Request) {
	var config rayApplications
	if err := json.NewDecoder(r.Body).Decode(&config); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	d.applications.Store(r.Host, config)
}

func (d *rayDashboard) describeApplications(w http.ResponseWriter, r *http.Request) {
	stored, _ := d.applications.Load(r.Host)
	config, _ := stored.(rayApplications)
	running := map[string]map[string]string{}
	for _, application := range config.Applications {
		running[application.Name] = map[string]string{"status": "RUNNING"}
	}
	reply(w, map[string]any{"applications": running})
}

func reply(w http.ResponseWriter, body any) {
	_ = json.NewEncoder(w).Encode(body) // It fails only if the caller has gone.
}
