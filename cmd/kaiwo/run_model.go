package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/hub"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/sizing"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/submit"
)

// modelJob returns the job of `kaiwo run --model`: it asks for the memory that the model needs, and has the model in its cache.
func (o *runOptions) modelJob(command *cobra.Command, args []string) (*unstructured.Unstructured, error) {
	estimate, remote, err := o.load.estimate(command, o.model)
	if err != nil {
		return nil, err
	}
	flags := o.job
	if remote == nil {
		note(command, o.model+" is a folder here, so it is only sized; the job must find it in its image or on a volume")
	} else if flags, err = withCache(flags, remote); err != nil {
		return nil, err
	}
	requests := estimate.Requests()
	if flags.GPUs != 0 {
		exact, err := estimate.RequestFor(flags.GPUs)
		if err != nil {
			return nil, fmt.Errorf("--gpus: %w", err)
		}
		requests = []kaiwo.GPUResources{exact}
	}
	jobs := make([]*unstructured.Unstructured, len(requests))
	for i := range requests {
		flags.Sized = &requests[i]
		if jobs[i], err = flags.Job(args[0], args[1:]); err != nil {
			return nil, err
		}
	}
	// Without a cluster to ask, the first request will do. What is wrong with the job is said when it is submitted.
	best, _, _ := (&source{kubectl: o.kubectl}).bestFit(command, jobs)
	note(command, strings.Join(append([]string{fmt.Sprintf("%s needs %s of GPU memory for %d × %d tokens.",
		o.model, requests[best].TotalVRAM, estimate.Concurrency, estimate.Context)}, estimate.Notes...), " "))
	return jobs[best], nil
}

// withCache has a job fetch a model from the Hub that this command has asked. The user's own token is never passed on unasked.
func withCache(flags submit.Flags, remote *sizing.Remote) (submit.Flags, error) {
	sets := func(name string) bool {
		return slices.ContainsFunc(slices.Concat(flags.Env, flags.SecretEnv), func(given string) bool {
			return given == name || strings.HasPrefix(given, name+"=")
		})
	}
	if remote.Restricted && !sets(hub.TokenVariable) {
		return flags, errors.New(remote.ID + " is gated or private, so the job needs a token too; " +
			"put one in a Secret, and add --env-secret " + hub.TokenVariable + "=SECRET:KEY")
	}
	if os.Getenv(hub.EndpointVariable) != "" && !sets(hub.EndpointVariable) {
		flags.Env = append(slices.Clip(flags.Env), hub.EndpointVariable)
	}
	files, size := remote.Needed()
	flags.Cache.Repo, flags.Cache.Bytes = download.Repo{RepoID: remote.ID, Files: files}, size
	return flags, nil
}
