package harness

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"
)

// Fetch gets a URL, and returns the status and body of the answer, such as "200 ok".
func Fetch(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, body), err
}

// ServedCertificate returns the signature of the certificate that the operator's webhooks serve now.
func ServedCertificate(ctx context.Context) (string, error) {
	// The API server verifies it. This only looks at which one it is.
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}
	connection, err := dialer.DialContext(ctx, "tcp", Box.WebhookAddress())
	if err != nil {
		return "", err
	}
	defer connection.Close()
	return string(connection.(*tls.Conn).ConnectionState().PeerCertificates[0].Signature), nil
}

// ShippedQueries returns the PromQL of the alerts and the dashboard.
func ShippedQueries() []string {
	GinkgoHelper()
	type query struct{ Expr string }
	var shipped struct {
		Panels []struct{ Targets []query }
		Spec   struct{ Groups []struct{ Rules []query } }
	}
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile("../../config/observability/" + file)
		Expect(err).NotTo(HaveOccurred())
		Expect(yaml.Unmarshal(text, &shipped)).To(Succeed())
	}
	all := shipped.Spec.Groups[0].Rules
	for _, panel := range shipped.Panels {
		all = append(all, panel.Targets...)
	}
	queries := make([]string, len(all))
	for i, q := range all {
		queries[i] = q.Expr
	}
	return queries
}
