package sandbox

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"syscall"
)

// StartStandby starts a second replica of the operator, and sends all admissions to it while the first still leads.
// After KillOperator, PromoteStandby makes it the one that the other methods act on.
func (s *Sandbox) StartStandby(ctx context.Context) error {
	standby := s.operator
	if err := s.ports.reserve(&standby.webhook.port, &standby.healthPort, &standby.metricsPort); err != nil {
		return err
	}
	standby.args = slices.Concat(standby.args, standby.addresses())
	if err := standby.start(s.processes); err != nil {
		return err
	}
	s.standby = standby
	if err := standby.process.await(ctx, func(ctx context.Context) error {
		return probe(ctx, http.DefaultClient, standby.healthURL("readyz"))
	}); err != nil {
		return err
	}
	return standby.webhook.route(ctx, s.client)
}

// StopStandby ends the second replica, and sends admissions to the first again.
func (s *Sandbox) StopStandby(ctx context.Context) error {
	return errors.Join(s.operator.webhook.route(ctx, s.client), s.standby.process.end(ctx, syscall.SIGTERM))
}

// PromoteStandby makes the second replica the one that the other methods act on. Call it after the first has ended.
func (s *Sandbox) PromoteStandby() {
	s.operator = s.standby
}

// Role picks one of the operator's two replicas, once StartStandby has started the second.
type Role string

// While neither replica holds the Lease, the first one counts as the leader.
const (
	Leader   Role = "leader"
	Follower Role = "follower"
)

// SendAdmissionsTo makes one replica serve the webhooks, as the Service does when it picks a pod for a new connection.
func (s *Sandbox) SendAdmissionsTo(ctx context.Context, role Role) error {
	replica, _ := s.replicas(ctx, role)
	return replica.webhook.route(ctx, s.client)
}

// CrashReplica kills one replica, sends admissions to the other, and returns when a new replica is ready.
// If the leader was killed, no controller runs until its Lease has expired.
func (s *Sandbox) CrashReplica(ctx context.Context, role Role) error {
	replica, other := s.replicas(ctx, role)
	if err := replica.process.end(ctx, syscall.SIGKILL); err != nil {
		return err
	}
	if err := errors.Join(other.webhook.route(ctx, s.client), replica.start(s.processes)); err != nil {
		return err
	}
	return replica.process.await(ctx, func(ctx context.Context) error {
		return probe(ctx, http.DefaultClient, replica.healthURL("readyz"))
	})
}

// CheckReplicas returns an error unless both replicas are ready and exactly one of them leads.
func (s *Sandbox) CheckReplicas(ctx context.Context) error {
	if s.operator.leads(ctx) == s.standby.leads(ctx) {
		return errors.New("the replicas do not have exactly one leader")
	}
	return errors.Join(
		probe(ctx, http.DefaultClient, s.operator.healthURL("readyz")),
		probe(ctx, http.DefaultClient, s.standby.healthURL("readyz")),
	)
}

func (s *Sandbox) replicas(ctx context.Context, role Role) (picked, other *operator) {
	if s.standby.leads(ctx) == (role == Leader) {
		return &s.standby, &s.operator
	}
	return &s.operator, &s.standby
}

// leads reads from a replica's metrics whether it holds the Lease. One that does not answer does not lead.
func (o *operator) leads(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+o.metricsPort.address()+"/metrics", nil)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	return err == nil && bytes.Contains(metrics, []byte(`leader_election_master_status{name="kaiwo-operator"} 1`))
}
