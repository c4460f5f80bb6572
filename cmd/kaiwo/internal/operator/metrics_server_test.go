package operator

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestOnlyTokensWithTheRightGetMetrics(t *testing.T) {
	api, clock, readers := &fake.Clientset{}, clocktesting.NewFakeClock(time.Unix(0, 0)), "reader"
	api.AddReactor("create", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		object := action.(clienttesting.CreateAction).GetObject()
		switch review := object.(type) {
		case *authenticationv1.TokenReview:
			if review.Spec.Token == "outage" {
				return true, nil, errors.New("the API server is down")
			}
			review.Status.Authenticated, review.Status.User.Groups = review.Spec.Token != "expired", []string{review.Spec.Token}
		case *authorizationv1.SubjectAccessReview:
			review.Status.Allowed = slices.Contains(review.Spec.Groups, readers) &&
				*review.Spec.NonResourceAttributes == authorizationv1.NonResourceAttributes{Verb: "get", Path: "/metrics"}
		}
		return true, object, nil
	})
	var served bool
	handler := requireToken(api, clock, logr.Discard(), http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served = true }))
	expect := func(authorization string, want int) {
		t.Helper()
		request, answer := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil), httptest.NewRecorder()
		request.Header.Set("Authorization", authorization)
		served = false
		handler.ServeHTTP(answer, request)
		if answer.Code != want || served != (want == http.StatusOK) {
			t.Errorf("%q: got %d, served %t; want %d", authorization, answer.Code, served, want)
		}
	}

	// The second round shows that no refusal is remembered as an acceptance.
	for range 2 {
		expect("Bearer reader", http.StatusOK)
		expect("", http.StatusUnauthorized)
		expect("Bearer ", http.StatusUnauthorized)
		expect("Basic reader", http.StatusUnauthorized)
		expect("Bearer expired", http.StatusUnauthorized)
		expect("Bearer other", http.StatusForbidden)
		expect("Bearer outage", http.StatusServiceUnavailable)
	}
	readers = "nobody"
	expect("Bearer reader", http.StatusOK)
	clock.Step(tokenTrust + time.Second)
	expect("Bearer reader", http.StatusForbidden)
}
