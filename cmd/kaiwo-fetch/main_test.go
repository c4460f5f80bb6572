package main

import (
	"context"
	"encoding/json"
	"maps"
	"os/exec"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/web"
	"github.com/kaiwo-scheduling/kaiwo/test/sources"
)

var impatience = web.Patience{Attempts: 3, FirstPause: time.Millisecond, LongestWait: time.Minute, Stall: time.Minute}

// job is the pod of a download, with both volumes.
type job struct {
	*WithT

	t    *testing.T
	plan download.Plan
	env  map[string]string
}

func newJob(t *testing.T) *job {
	t.Helper()
	return &job{WithT: NewWithT(t), t: t, env: map[string]string{}, plan: download.Plan{
		Data:      download.Volume{Claim: "train-data", MountPath: t.TempDir()},
		Cache:     download.Volume{Claim: "train-hf", MountPath: t.TempDir()},
		Submitted: time.Now().Add(-time.Hour),
	}}
}

// secret gives the pod a key of a Secret, with the line break that `echo` leaves.
func (j *job) secret(name, value string) download.Secret {
	secret := download.Secret{SecretName: name, SecretKey: "key"}
	j.env[secret.Variable()] = value + "\n"
	return secret
}

type result struct {
	Code         int
	Message, Log string
}

func (j *job) run() result {
	return j.runIn(j.t.Context())
}

func (j *job) runIn(ctx context.Context) result {
	plan, err := json.Marshal(j.plan)
	j.Expect(err).NotTo(HaveOccurred())
	env := maps.Clone(j.env)
	env[download.PlanVariable] = string(plan)
	var log strings.Builder
	message, code := run(ctx, func(name string) string { return env[name] }, &log, impatience)
	return result{code, message, log.String()}
}

func (j *job) data() map[string]string {
	files := sources.Contents(j.t, j.plan.Data.MountPath)
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasPrefix(name, ".kaiwo-git/") })
	return files
}

// endWith matches a result by its exit code and by texts in its message.
func endWith(code int, texts ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HaveField("Code", code)}
	for _, text := range texts {
		matchers = append(matchers, HaveField("Message", ContainSubstring(text)))
	}
	return And(matchers...)
}

// neverSay matches a result that has a text neither in its message nor in its log.
func neverSay(text string) types.GomegaMatcher {
	return WithTransform(func(r result) string { return r.Message + r.Log }, Not(ContainSubstring(text)))
}

func TestWithoutAPlan(t *testing.T) {
	message, code := run(t.Context(), func(string) string { return "" }, &strings.Builder{}, impatience)
	NewWithT(t).Expect(result{Code: code, Message: message}).To(endWith(download.ExitRefused, "KAIWO_DOWNLOADS must hold a plan"))
}

func TestTheOperatorHasNoneOfTheseLibraries(t *testing.T) {
	g := NewWithT(t)
	importsOf := func(program string) string {
		packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", program).Output()
		g.Expect(err).NotTo(HaveOccurred())
		return string(packages)
	}
	own, operators := importsOf("."), importsOf("../kaiwo")
	for _, library := range []string{"minio/minio-go", "go-git/go-git", "Azure/azure-sdk-for-go", "oauth2/jwt", "bmatcuk/doublestar"} {
		g.Expect(own).To(ContainSubstring(library))
		g.Expect(operators).NotTo(ContainSubstring(library))
	}
}
