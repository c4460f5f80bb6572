package operator

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const (
	// An accepted token is not reviewed again for tokenTrust, so a flood of bad ones cannot crowd out every scrape.
	tokenTrust    = time.Minute
	trustedTokens = 64
	// reviewsPerSecond bounds the load that callers without any right can put on the API server.
	reviewsPerSecond = 10
	reviewTimeout    = 10 * time.Second
)

// metricsServer configures the server of /metrics.
func metricsServer(options Options) metricsserver.Options {
	server := metricsserver.Options{BindAddress: options.MetricsAddress}
	if !options.MetricsAuth {
		return server
	}
	server.SecureServing = true
	// The certificate is read for each connection, because on the first start it is mounted after this server has begun.
	server.TLSOpts = append(server.TLSOpts, func(config *tls.Config) {
		config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(
				filepath.Join(options.CertDir, corev1.TLSCertKey), filepath.Join(options.CertDir, corev1.TLSPrivateKeyKey))
			return &pair, err
		}
	})
	server.FilterProvider = func(config *rest.Config, connection *http.Client) (metricsserver.Filter, error) {
		config = rest.CopyConfig(config)
		config.QPS, config.Burst = reviewsPerSecond, reviewsPerSecond
		api, err := kubernetes.NewForConfigAndClient(config, connection)
		return func(log logr.Logger, next http.Handler) (http.Handler, error) {
			return requireToken(api, clock.RealClock{}, log, next), nil
		}, err
	}
	return server
}

// requireToken passes on only the requests whose bearer token may get their path. controller-runtime has a filter for this, which
// would add k8s.io/apiserver, with CEL and gRPC, to the binary.
func requireToken(api kubernetes.Interface, clock clock.PassiveClock, log logr.Logger, next http.Handler) http.Handler {
	accepted := cache.NewLRUExpireCacheWithClock(trustedTokens, clock)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || token == "" {
			http.Error(w, "send a bearer token", http.StatusUnauthorized)
			return
		}
		key := sha256.Sum256([]byte(token + " " + r.URL.Path))
		if _, trusted := accepted.Get(key); !trusted {
			switch authenticated, allowed, err := review(r.Context(), api, token, r.URL.Path); {
			case err != nil:
				log.Error(err, "Reviewing a token; the operator needs the ClusterRole system:auth-delegator")
				http.Error(w, "the token could not be reviewed; see the operator's log", http.StatusServiceUnavailable)
				return
			case !authenticated:
				http.Error(w, "the token is not valid", http.StatusUnauthorized)
				return
			case !allowed:
				http.Error(w, "the token may not get this path; bind the ClusterRole kaiwo-metrics-reader", http.StatusForbidden)
				return
			}
			accepted.Add(key, nil, tokenTrust)
		}
		next.ServeHTTP(w, r)
	})
}

// review asks the API server whose a token is, and whether they may get a path.
func review(ctx context.Context, api kubernetes.Interface, token, path string) (authenticated, allowed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	who, err := api.AuthenticationV1().TokenReviews().Create(ctx,
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	if err != nil || !who.Status.Authenticated {
		return false, false, err
	}
	user := who.Status.User
	question := authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: path},
	}
	for key, values := range user.Extra {
		question.Extra[key] = authorizationv1.ExtraValue(values)
	}
	answer, err := api.AuthorizationV1().SubjectAccessReviews().Create(ctx,
		&authorizationv1.SubjectAccessReview{Spec: question}, metav1.CreateOptions{})
	return true, err == nil && answer.Status.Allowed, err
}
