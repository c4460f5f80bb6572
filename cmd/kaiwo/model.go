package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/hub"
	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/web"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/explain"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/manifest"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/sizing"
)

// hubPatience is short, since a person waits for the answer.
var hubPatience = web.Patience{Attempts: 3, FirstPause: 500 * time.Millisecond, LongestWait: time.Minute, Stall: 20 * time.Second}

// loadFlags are the flags that say how a model is to be used.
type loadFlags struct {
	sizing.Load

	context contextFlag
	kvType  string
}

// contextFlag is --context, which is kubectl's name for a cluster and everybody's for a model's tokens. A number is the second.
type contextFlag struct {
	kubectl *genericclioptions.ConfigFlags
	// number is the last value that was one, as it was typed.
	number string
	tokens int64
}

// tokenCount also matches a number with a wrong unit, which must not pass for a cluster's name.
var tokenCount = regexp.MustCompile(`^(-?[0-9][0-9.]*) ?([a-zA-Z]*)$`)

// tokenUnits are vLLM's.
var tokenUnits = map[string]float64{"": 1, "k": 1000, "K": 1 << 10, "m": 1000_000, "M": 1 << 20}

func (c *contextFlag) String() string { return c.number }
func (*contextFlag) Type() string     { return "TOKENS" }

func (c *contextFlag) Set(value string) error {
	match := tokenCount.FindStringSubmatch(strings.NewReplacer(",", "", "_", "").Replace(value))
	if match == nil {
		*c.kubectl.Context = value
		return nil
	}
	count, _ := strconv.ParseFloat(match[1], 64) // What comes to 0 is refused later, and so is what is too large.
	c.number, c.tokens = value, int64(min(count*tokenUnits[match[2]], 1<<50))
	return nil
}

// add adds the flags to a set, but for --context, which may stand beside any other flag of the command.
func (l *loadFlags) add(command *cobra.Command, flags *pflag.FlagSet, kubectl *genericclioptions.ConfigFlags) {
	l.context.kubectl = kubectl
	command.Flags().Var(&l.context, "context", "The `TOKENS` of a model's prompt and answer together; by default as many as it takes.\n"+
		"A name instead is a kubeconfig context, as with kubectl. Both may be given")
	flags.Int64Var(&l.Concurrency, "concurrency", 1, "The `NUMBER` of sequences of that length to hold at once")
	flags.StringVar(&l.kvType, "kv-cache-dtype", "auto", "The `TYPE` of the KV cache, as vLLM is given it: auto or fp8")
}

// estimate sizes a model that a user has named: a folder if there is one, and else one on the Hub. Only for that is remote set.
func (l *loadFlags) estimate(command *cobra.Command, name string) (_ sizing.Estimate, remote *sizing.Remote, err error) {
	if l.FP8 = strings.HasPrefix(l.kvType, "fp8"); !l.FP8 && l.kvType != "auto" {
		return sizing.Estimate{}, nil, errors.New("--kv-cache-dtype must be auto or fp8")
	}
	if l.Context = l.context.tokens; l.context.number != "" && l.Context < 1 || l.Concurrency < 1 {
		return sizing.Estimate{}, nil, errors.New("--context and --concurrency must be 1 or more, such as --context 8192 or 8K")
	}
	var files sizing.Files = sizing.Folder(name)
	if info, err := os.Stat(name); err != nil || !info.IsDir() {
		if remote, err = findOnHub(command, name); err != nil {
			return sizing.Estimate{}, nil, fmt.Errorf("%s: %w", name, err)
		}
		files = remote
	} else if inner := sizing.Folder(name).ModelInside(); inner != "" {
		return sizing.Estimate{}, nil, fmt.Errorf("%s has no config.json; name the folder of one model, such as %s", name, inner)
	}
	model, err := sizing.Read(files)
	if err != nil {
		return sizing.Estimate{}, nil, fmt.Errorf("%s: %w", name, err)
	}
	estimate, err := model.Estimate(l.Load)
	return estimate, remote, err
}

func findOnHub(command *cobra.Command, name string) (*sizing.Remote, error) {
	// People paste the address of a model's page.
	id := strings.TrimSuffix(strings.TrimSuffix(strings.TrimSpace(name), "/"), "/tree/"+hub.Branch)
	for _, prefix := range []string{"https://", "hf://", "huggingface.co/", "hf.co/"} {
		id = strings.TrimPrefix(id, prefix)
	}
	if _, err := os.Stat(name); err == nil || !download.IsRepoID(id) {
		return nil, errors.New("it is neither a folder here nor a name on the Hub, such as Qwen/Qwen3-8B")
	}
	client, err := hub.New(web.NewClient(hubPatience, func(text string) { note(command, text) }), os.Getenv)
	if err != nil {
		return nil, err
	}
	remote, err := sizing.FromHub(command.Context(), client, id)
	if errors.Is(err, hub.ErrNoModel) {
		// A mistyped path, such as checkpoints/run1, looks just like a name on the Hub.
		return nil, fmt.Errorf("it is no folder here, and %w", err)
	}
	return &remote, err
}

// bestFit solves KaiwoJobs that differ only in their requests, and returns the index of the one that suits the cluster best.
func (s *source) bestFit(command *cobra.Command, jobs []*unstructured.Unstructured) (best int, _ sizing.Fit, err error) {
	namespace, err := s.namespace()
	if err != nil {
		return 0, sizing.Fit{}, err
	}
	subjects := make([]explain.Subject, len(jobs))
	for i, job := range jobs {
		saved := manifest.Object{Origin: "the job"}
		saved.SetGroupVersionKind(job.GroupVersionKind())
		if saved.JSON, err = job.MarshalJSON(); err == nil {
			subjects[i], err = explain.FromFile(saved, namespace)
		}
		if err != nil {
			return 0, sizing.Fit{}, err
		}
	}
	report, _, err := s.explain(command, subjects)
	if err != nil || len(report) != len(jobs) {
		return 0, sizing.Fit{}, cmp.Or(err, errors.New("the operator has not solved every request"))
	}
	fits := make([]sizing.Fit, len(report))
	for i, e := range report {
		fits[i] = sizing.Fit{Schedulable: e.Schedulable, Message: e.Message, Choice: e.Choice, Candidates: e.Candidates}
		if fits[i].Better(fits[best]) {
			best = i
		}
	}
	return best, fits[best], nil
}
