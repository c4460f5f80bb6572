package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	tokenLifetime = 365 * 24 * time.Hour
	// gracePeriod is how long a kubelet would wait for the operator's pod to stop.
	gracePeriod = corev1.DefaultTerminationGracePeriodSeconds * time.Second
)

// operator is the local process that replaces the pod of the shipped Deployment.
type operator struct {
	webhook                 webhookServer
	healthPort, metricsPort port
	program                 string
	args                    []string
	settings                string
	process                 *process
}

func (o *operator) running() bool { return o.process != nil && o.process.running() }

func (o *operator) addresses() []string {
	return []string{
		"--webhook-bind-address=" + o.webhook.port.address(),
		"--health-probe-bind-address=" + o.healthPort.address(),
		"--metrics-bind-address=" + o.metricsPort.address(),
	}
}

func (o *operator) healthURL(path string) string {
	return "http://" + o.healthPort.address() + "/" + path
}

// installOperator applies Kaiwo's manifests, and prepares the process that stands in for its pod.
func (s *Sandbox) installOperator(ctx context.Context) error {
	o := &s.operator
	o.webhook = webhookServer{project: "kaiwo", ownNamespace: s.options.HelmNamespace, certDir: s.statePath("kaiwo-certs")}
	if err := s.ports.reserve(&o.webhook.port, &o.healthPort, &o.metricsPort); err != nil {
		return err
	}
	if !s.options.Released {
		return s.deploy(ctx, s.programs.repository, s.path("bin", "kaiwo"))
	}
	bin, err := runBuildTool(ctx, s.programs.installer(), "released")
	if err != nil {
		return err
	}
	return s.deploy(ctx, filepath.Join(bin, "..", "source"), filepath.Join(bin, "kaiwo"))
}

// Upgrade applies the manifests of the working tree over those of the release. The next StartOperator runs the new operator.
// The released one must have been stopped.
func (s *Sandbox) Upgrade(ctx context.Context) error {
	if s.operator.running() {
		return errors.New("the released operator still runs")
	}
	return s.deploy(ctx, s.programs.repository, s.path("bin", "kaiwo"))
}

// deploy applies the manifests of a source tree, and gives the program the arguments and the identity of the Deployment's pod.
func (s *Sandbox) deploy(ctx context.Context, source, program string) error {
	o := &s.operator
	o.program = program
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: o.webhook.namespace(), Name: "kaiwo-operator"}}
	install := s.applyKustomization
	if s.options.HelmNamespace != "" {
		install = s.installChart
	}
	if err := install(ctx, source, deployment); err != nil {
		return err
	}
	pod := deployment.Spec.Template.Spec

	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: deployment.Namespace, Name: pod.ServiceAccountName}}
	token := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))}}
	if err := s.client.SubResource("token").Create(ctx, account, token); err != nil {
		return err
	}
	if err := s.writeKubeconfig(s.statePath("kaiwo.kubeconfig"), token.Status.Token); err != nil {
		return err
	}

	// No Service leads to the process, so it has no reason to delay its shutdown.
	args := slices.DeleteFunc(pod.Containers[0].Args, func(arg string) bool { return strings.HasPrefix(arg, "--shutdown-delay=") })
	// The last use of a flag wins, so these replace only the pod's paths and ports.
	o.args = slices.Concat(args, []string{
		"--kubeconfig=" + s.statePath("kaiwo.kubeconfig"),
		"--config=" + s.statePath("settings.yaml"),
		"--cert-dir=" + o.webhook.certDir,
	}, o.addresses())
	return o.webhook.route(ctx, s.client)
}

// StartOperator returns when the operator is ready with these settings (YAML; empty for the defaults).
// An operator that runs with other settings is stopped first.
func (s *Sandbox) StartOperator(ctx context.Context, settings string) error {
	o := &s.operator
	if o.running() && o.settings != settings {
		if err := s.StopOperator(ctx); err != nil {
			return err
		}
	}
	if !o.running() {
		if err := s.launchOperator(settings); err != nil {
			return err
		}
	}
	return o.process.await(ctx, func(ctx context.Context) error {
		if err := o.webhook.mountCertificate(ctx, s.client); err != nil {
			return err
		}
		return probe(ctx, http.DefaultClient, o.healthURL("readyz"))
	})
}

func (s *Sandbox) launchOperator(settings string) error {
	if err := s.writeState("settings.yaml", []byte(settings)); err != nil {
		return err
	}
	s.operator.settings = settings
	return s.operator.start(s.processes)
}

// start launches the operator. It may use all cores, whatever the other processes do, so that its races can show.
func (o *operator) start(group *processGroup) (err error) {
	o.process, err = group.startWith([]string{"GOMAXPROCS="}, o.program, o.args...)
	return err
}

// StopOperator ends the operator with SIGTERM, and fails unless it exits cleanly within a pod's grace period.
func (s *Sandbox) StopOperator(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, gracePeriod)
	defer cancel()
	process := s.operator.process
	if err := process.end(ctx, syscall.SIGTERM); err != nil {
		return errors.Join(err, process.cmd.Process.Kill())
	}
	if process.exitErr != nil {
		return fmt.Errorf("stopping the operator: %w\n%s", process.exitErr, process.logTail())
	}
	return nil
}

// KillOperator ends the operator as a crash would. The next one serves webhooks at once, but its controllers
// wait until the old leader's lease expires.
func (s *Sandbox) KillOperator(ctx context.Context) error {
	return s.operator.process.end(ctx, syscall.SIGKILL)
}

// OperatorLog returns all that the operator has logged.
func (s *Sandbox) OperatorLog() (string, error) {
	content, err := os.ReadFile(s.operator.process.logPath)
	return string(content), err
}

// OperatorLogTail returns the path and the last lines of the operator's log.
func (s *Sandbox) OperatorLogTail() string {
	return s.operator.process.logTail()
}
