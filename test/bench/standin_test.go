package bench

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	reviewv1 "k8s.io/api/admission/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/webhooks"
)

const (
	mutatingWebhooks   = "kaiwo-mutating-webhook-configuration"
	validatingWebhooks = "kaiwo-validating-webhook-configuration"
)

// An object's namespace says which webhook the API server considers for it, so the sides can take turns request by request.
const (
	kaiwoNamespace = "by-kaiwo"
	// standInNamespace has the stand-in for Jobs, behind Kaiwo's match conditions.
	standInNamespace = "by-stand-in"
	// cheapestNamespace has a webhook for Pods whose only match condition is the constant false.
	cheapestNamespace  = "by-cheapest"
	unwatchedNamespace = "by-nothing"
)

// standIn is the baseline webhook. It asks the operator once and repeats that answer, so it costs only the round trip.
type standIn struct {
	operator    *http.Client
	operatorURL string
	answer      atomic.Pointer[reviewv1.AdmissionReview]
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked struct{ Request struct{ UID types.UID } }
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = json.Unmarshal(body, &asked)
	}
	if err == nil && s.answer.Load() == nil {
		err = s.learn(r, body)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	review := s.answer.Load().DeepCopy()
	review.Response.UID = asked.Request.UID
	_ = json.NewEncoder(w).Encode(review) // It fails only if the caller has gone.
}

func (s *standIn) learn(first *http.Request, body []byte) error {
	request, err := http.NewRequestWithContext(first.Context(), http.MethodPost, s.operatorURL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := s.operator.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var review reviewv1.AdmissionReview
	if err := json.NewDecoder(response.Body).Decode(&review); err != nil {
		return err
	}
	s.answer.Store(&review)
	return nil
}

// installBaselines keeps Kaiwo's webhooks for Jobs and Pods to one namespace, and registers the baselines for theirs.
func (c cluster) installBaselines(b *testing.B) {
	b.Helper()
	ours := &admissionv1.MutatingWebhookConfiguration{}
	c.must(c.api.Get(c.ctx, client.ObjectKey{Name: mutatingWebhooks}, ours))
	hookFor := func(resource string) *admissionv1.MutatingWebhook {
		return &ours.Webhooks[slices.IndexFunc(ours.Webhooks, func(w admissionv1.MutatingWebhook) bool {
			return w.Rules[0].Resources[0] == resource
		})]
	}
	jobs, pods := hookFor("jobs"), hookFor("pods")

	roots, service := x509.NewCertPool(), jobs.ClientConfig.Service
	roots.AppendCertsFromPEM(jobs.ClientConfig.CABundle)
	handler := &standIn{
		operator: &http.Client{Transport: &http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: service.Name + "." + service.Namespace + ".svc"},
		}},
		operatorURL: "https://" + c.WebhookAddress() + webhooks.Path,
	}
	server := httptest.NewTLSServer(handler)
	b.Cleanup(server.Close)

	theirs, cheapest := *jobs, *pods
	theirs.Name, theirs.ClientConfig = "stand-in.example.com", admissionv1.WebhookClientConfig{
		URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
	}
	cheapest.Name, cheapest.MatchConditions = "cheapest.example.com", []admissionv1.MatchCondition{{Name: "never", Expression: "false"}}
	for webhook, namespace := range map[*admissionv1.MutatingWebhook]string{
		jobs: kaiwoNamespace, pods: kaiwoNamespace, &theirs: standInNamespace, &cheapest: cheapestNamespace,
	} {
		webhook.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}
	}
	c.must(c.api.Update(c.ctx, ours))
	c.must(c.api.Create(c.ctx, &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "baselines"}, Webhooks: []admissionv1.MutatingWebhook{theirs, cheapest},
	}))

	c.Eventually(func(g Gomega) {
		expanded, patched := annotatedJob(kaiwoNamespace, gpuRequest, 0), annotatedJob(standInNamespace, gpuRequest, 0)
		g.Expect(c.api.Create(c.ctx, expanded, client.DryRunAll)).To(Succeed())
		g.Expect(c.api.Create(c.ctx, patched, client.DryRunAll)).To(Succeed())
		g.Expect(handler.answer.Load()).NotTo(BeNil())
		g.Expect(patched.Spec.Template.Annotations).To(HaveKey(keys.GPUChoice))
		g.Expect(patched.Spec.Template.Spec).To(Equal(expanded.Spec.Template.Spec))
	}).Should(Succeed())
}
