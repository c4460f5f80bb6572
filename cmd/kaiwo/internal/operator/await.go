package operator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/installation"
)

// awaitKueue returns once the cluster serves Kueue's kinds, which the manager cannot start without.
// Meanwhile it answers the probes, so that the pod is alive and not ready instead of crashing.
func awaitKueue(ctx context.Context, config *rest.Config, probeAddress string) error {
	api, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	missing := installation.RequireKueue(api)
	if missing == nil {
		return nil
	}
	if probeAddress != "0" && probeAddress != "" {
		stop, err := serveWaiting(ctx, probeAddress, missing)
		if err != nil {
			return err
		}
		defer stop()
	}
	var lastLogged time.Time
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(context.Context) (bool, error) {
		missing = installation.RequireKueue(api)
		if missing != nil && time.Since(lastLogged) > time.Minute {
			ctrl.Log.Info("Waiting for Kueue", "because", missing.Error())
			lastLogged = time.Now()
		}
		return missing == nil, nil
	})
}

// serveWaiting answers /healthz with success and /readyz with the reason for the wait, until stop is called.
func serveWaiting(ctx context.Context, address string, why error) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serving the probes: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "waiting for Kueue: "+why.Error(), http.StatusServiceUnavailable)
	})
	server, done := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}, make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			ctrl.Log.Error(err, "Serving the probes")
		}
	}()
	return func() {
		_ = server.Close() // Only the port matters, which the manager takes next.
		<-done
	}, nil
}
