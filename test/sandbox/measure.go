package sandbox

import (
	"bytes"
	"context"
	_ "embed" // For the audit policy.
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const auditLog = "operator-writes.log"

//go:embed audit.yaml
var auditPolicy []byte

// OperatorWrites lists the resource, such as nodes or kaiwojobs/status, of every write that the operator has sent,
// accepted or not, leases aside. It reads the API server's audit log.
func (s *Sandbox) OperatorWrites() ([]string, error) {
	content, err := os.ReadFile(s.path("logs", auditLog))
	if err != nil {
		return nil, err
	}
	var resources []string
	// The last line may be half written.
	for line := range bytes.Lines(content[:bytes.LastIndexByte(content, '\n')+1]) {
		var event struct {
			ObjectRef struct{ Resource, Subresource string }
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("reading %s: %w", auditLog, err)
		}
		resources = append(resources, path.Join(event.ObjectRef.Resource, event.ObjectRef.Subresource))
	}
	return resources, nil
}

// OperatorPeakMiB is the most resident memory that the running operator has had. It needs Linux.
func (s *Sandbox) OperatorPeakMiB() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.operator.process.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	if _, err := fmt.Sscan(peak, &kib); err != nil {
		return 0, fmt.Errorf("reading the operator's peak memory: %w", err)
	}
	return kib / 1024, nil
}

// OperatorCPU is the processor time that the running operator has had. It needs Linux.
func (s *Sandbox) OperatorCPU() (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.operator.process.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	const tick, userTime = 10 * time.Millisecond, 13
	var user, system int64
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[userTime:], " "), &user, &system)
	return time.Duration(user+system) * tick, err
}

// RemoveKueue ends Kueue and deletes its webhooks. Its objects stay as they are.
func (s *Sandbox) RemoveKueue(ctx context.Context) error {
	return errors.Join(
		s.kueue.end(ctx, syscall.SIGKILL),
		s.client.Delete(ctx,
			&admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "kueue-mutating-webhook-configuration"}}),
		s.client.Delete(ctx,
			&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "kueue-validating-webhook-configuration"}}),
	)
}
