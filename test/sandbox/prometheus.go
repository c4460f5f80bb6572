package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// PrometheusOptions say what a Prometheus does beside scraping.
type PrometheusOptions struct {
	// Interval is the time between scrapes, and between evaluations of the rules.
	Interval time.Duration
	// HonorLabels is the PodMonitor's field of that name.
	HonorLabels bool
	// Rules is the content of a rule file.
	Rules []byte
}

// Prometheus is a real one that scrapes the operator.
type Prometheus struct {
	port    port
	dir     string
	process *process
}

// StartPrometheus scrapes each running replica of the operator, with the label namespace that a PodMonitor would give it.
func (s *Sandbox) StartPrometheus(ctx context.Context, options PrometheusOptions) (*Prometheus, error) {
	bin, err := runBuildTool(ctx, s.programs.installer(), "prometheus")
	if err != nil {
		return nil, err
	}
	p := &Prometheus{}
	if p.dir, err = os.MkdirTemp(s.path("state"), "prometheus-"); err != nil {
		return nil, err
	}
	targets := s.operator.metricsPort.address()
	if s.standby.running() {
		targets += ", " + s.standby.metricsPort.address()
	}
	config := fmt.Appendf(nil, `
global: {scrape_interval: %dms, evaluation_interval: %[1]dms}
rule_files: [rules.yaml]
scrape_configs:
  - job_name: kaiwo
    honor_labels: %t
    static_configs: [{targets: [%s], labels: {namespace: %s}}]
`, options.Interval.Milliseconds(), options.HonorLabels, targets, s.operator.webhook.namespace())
	if err := errors.Join(
		s.ports.reserve(&p.port),
		os.WriteFile(filepath.Join(p.dir, "config.yaml"), config, 0o600),
		os.WriteFile(filepath.Join(p.dir, "rules.yaml"), options.Rules, 0o600),
	); err != nil {
		return nil, err
	}
	p.process, err = s.processes.start(filepath.Join(bin, "prometheus"), "--web.listen-address="+p.port.address(),
		"--config.file="+filepath.Join(p.dir, "config.yaml"), "--storage.tsdb.path="+filepath.Join(p.dir, "data"))
	if err != nil {
		return nil, err
	}
	return p, p.process.await(ctx, func(ctx context.Context) error { return probe(ctx, http.DefaultClient, p.url("/-/ready")) })
}

// Stop ends it.
func (p *Prometheus) Stop(ctx context.Context) error {
	return errors.Join(p.process.end(ctx, syscall.SIGKILL), os.RemoveAll(p.dir))
}

// Sample is one series of a query's result.
type Sample struct {
	Labels map[string]string
	Value  float64
}

// Query evaluates PromQL at this moment.
func (p *Prometheus) Query(ctx context.Context, query string) ([]Sample, error) {
	var data struct {
		Result []struct {
			Metric map[string]string `json:"metric"`
			// Value has the time as a number, and then the value as a string.
			Value [2]any `json:"value"`
		} `json:"result"`
	}
	if err := p.get(ctx, "/api/v1/query?query="+url.QueryEscape(query), &data); err != nil {
		return nil, fmt.Errorf("%s: %w", query, err)
	}
	samples := make([]Sample, len(data.Result))
	for i, series := range data.Result {
		value, err := strconv.ParseFloat(fmt.Sprint(series.Value[1]), 64)
		if err != nil {
			return nil, err
		}
		samples[i] = Sample{Labels: series.Metric, Value: value}
	}
	return samples, nil
}

// Alert is an alerting rule after its last evaluation.
type Alert struct {
	Name string `json:"name"`
	// Health is ok once it has been evaluated without an error.
	Health string `json:"health"`
	// State is inactive, pending or firing.
	State string `json:"state"`
}

// Alerts lists the rules that it has loaded.
func (p *Prometheus) Alerts(ctx context.Context) ([]Alert, error) {
	var data struct {
		Groups []struct {
			Rules []Alert `json:"rules"`
		} `json:"groups"`
	}
	err := p.get(ctx, "/api/v1/rules?type=alert", &data)
	var alerts []Alert
	for _, group := range data.Groups {
		alerts = append(alerts, group.Rules...)
	}
	return alerts, err
}

func (p *Prometheus) url(path string) string {
	return "http://" + p.port.address() + path
}

// get decodes the data of an answer from Prometheus's API.
func (p *Prometheus) get(ctx context.Context, path string, data any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url(path), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer := struct {
		Data  any    `json:"data"`
		Error string `json:"error"`
	}{Data: data}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return fmt.Errorf("reading the answer %s: %w", response.Status, err)
	}
	if answer.Error != "" {
		return errors.New(answer.Error)
	}
	return nil
}
