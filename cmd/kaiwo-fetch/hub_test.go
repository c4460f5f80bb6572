package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/test/sources"
)

var (
	weights = sources.Noise(1, 3<<20)
	tiny    = sources.Model{Files: map[string]string{
		"config.json": "{}", "copy.json": "{}", "empty": "", "model.safetensors": weights, "original/a b#.txt": "notes",
	}}
)

func newModelJob(t *testing.T, files ...string) (*job, *sources.Hub) {
	t.Helper()
	j, hub := newJob(t), sources.StartHub(t, sources.Loopback)
	hub.Put("org/tiny", tiny)
	j.plan.Repos, j.env["HF_ENDPOINT"] = []download.Repo{{RepoID: "org/tiny", Files: files}}, hub.URL+"/"
	return j, hub
}

func (j *job) inModel(name string) string {
	return filepath.Join(j.plan.Cache.MountPath, "hub", "models--org--tiny", name)
}

// model returns the files that a library finds by the branch.
func (j *job) model() map[string]string {
	j.t.Helper()
	commit, err := os.ReadFile(j.inModel("refs/main"))
	j.Expect(err).NotTo(HaveOccurred())
	return sources.Contents(j.t, j.inModel("snapshots/"+string(commit)))
}

func isWeights(r *http.Request) bool {
	return r.URL.Query().Has("Signature")
}

func TestAModelIsCachedOnce(t *testing.T) {
	j, hub := newModelJob(t)
	j.env["HF_TOKEN"], j.env["HF_HUB_OFFLINE"] = sources.HubToken+"\n", "1"
	size := len(weights) + len("{}{}notes")
	j.Expect(j.run()).To(
		endWith(0, fmt.Sprintf("progress: %d/%[1]d bytes, 5/5 files\nIt has 5 files of 3.0 MiB in all; 4 fetched, 1 there", size)))
	j.Expect(j.model()).To(Equal(tiny.Files))
	j.Expect(os.ReadDir(j.plan.Cache.MountPath)).To(HaveLen(1), "Nothing unfinished is left.")
	j.Expect(hub.Requests(hub.URL)).To(HaveEach(HaveField("Header", HaveKey("Authorization"))))
	j.Expect(hub.Requests(hub.CDN)).To(ConsistOf(HaveField("Header", And(Not(HaveKey("Authorization")), Not(HaveKey("Referer"))))))

	before := len(hub.Requests("/resolve/"))
	j.Expect(j.run()).To(endWith(0, "0 fetched, 5 there already"))
	j.Expect(hub.Requests("/resolve/")).To(HaveLen(before))
}

func TestSomeFilesOfAModel(t *testing.T) {
	j, hub := newModelJob(t, "*.safetensors", "config.json")
	j.Expect(j.run()).To(endWith(0))
	j.Expect(j.model()).To(Equal(map[string]string{"config.json": "{}", "model.safetensors": weights}))
	j.Expect(j.inModel("trees")).NotTo(BeADirectory())

	// The branch moves, and another job on the same claim wants less.
	hub.Put("org/tiny", sources.Model{Files: map[string]string{"config.json": "{ }", "model.safetensors": weights, "new": "", "other": ""}})
	j.plan.Repos[0].Files = []string{"new"}
	j.Expect(j.run()).To(endWith(0))
	j.Expect(j.model()).To(Equal(map[string]string{"config.json": "{ }", "model.safetensors": weights, "new": ""}))
}

func TestACutFileIsResumed(t *testing.T) {
	const piece = 200_000
	j, hub := newModelJob(t)
	hub.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		var from int
		if _, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from); !isWeights(r) || from+piece >= len(weights) {
			return false
		}
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, len(weights)-1, len(weights)))
		w.Header().Set("Content-Length", strconv.Itoa(len(weights)-from))
		w.WriteHeader(http.StatusPartialContent)
		fmt.Fprint(w, weights[from:from+piece])
		return true
	})
	j.Expect(j.run()).To(endWith(0))
	j.Expect(j.model()).To(Equal(tiny.Files))
	j.Expect(hub.Requests(hub.CDN)).To(HaveLen(len(weights)/piece+1), "Each request goes on where the last was cut.")
}

func TestAServerThatIgnoresRanges(t *testing.T) {
	j, hub := newModelJob(t)
	hub.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if isWeights(r) {
			w.Header().Set("Content-Length", strconv.Itoa(len(weights)))
			fmt.Fprint(w, weights[:min(len(weights), (1+len(r.Header.Get("Range")))<<20)])
		}
		return isWeights(r)
	})
	j.Expect(j.run()).To(endWith(0))
	j.Expect(j.model()).To(Equal(tiny.Files))
}

func TestWrongBytesNeverGetAName(t *testing.T) {
	for name, wrong := range map[string]string{"changed": "x" + weights[1:], "too many": weights + "x"} {
		t.Run(name, func(t *testing.T) {
			j, hub := newModelJob(t)
			var failures atomic.Int32
			hub.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				if !isWeights(r) || failures.Add(1) > 3 {
					return false
				}
				fmt.Fprint(w, wrong)
				return true
			})
			j.Expect(j.run()).To(endWith(download.ExitRefused, "model org/tiny: model.safetensors: its content does not match the hash"))
			j.Expect(sources.Contents(t, j.plan.Cache.MountPath)).NotTo(Or(ContainElement(wrong), HaveKey(HaveSuffix("refs/main"))))
			j.Expect(j.run()).To(endWith(0), "One more wrong answer is made up for.")
			j.Expect(j.model()).To(Equal(tiny.Files))
		})
	}
}

func TestFetchesIntoOneCacheShareTheWork(t *testing.T) {
	const fetches = 4
	j, hub := newModelJob(t)
	// The weights are held back until every fetch has listed the model.
	hub.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if isWeights(r) {
			j.Eventually(func() []*http.Request { return hub.Requests("/tree/") }).Should(HaveLen(3 * fetches))
		}
		return false
	})
	results := make([]result, fetches)
	var all sync.WaitGroup
	for i := range results {
		all.Go(func() { results[i] = j.run() })
	}
	all.Wait()
	j.Expect(results).To(HaveEach(endWith(0)))
	j.Expect(j.model()).To(Equal(tiny.Files))
	j.Expect(hub.Requests(hub.CDN)).To(HaveLen(1))
}

func TestAModelThatCannotBeHad(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*job, *sources.Hub)
		code   int
		says   string
	}{
		"gated": {func(_ *job, hub *sources.Hub) { hub.Put("org/tiny", sources.Model{Files: tiny.Files, Gated: true}) },
			download.ExitRefused, "model org/tiny: it is gated, and HF_TOKEN is not set"},
		"a bad token": {func(j *job, _ *sources.Hub) { j.env["HF_TOKEN"] = "hf_secret" },
			download.ExitRefused, "does not accept the token in HF_TOKEN"},
		"a token of two lines": {func(j *job, _ *sources.Hub) { j.env["HF_TOKEN"] = "hf_secret\nhf_secret" },
			download.ExitRefused, "HF_TOKEN must be the token alone"},
		"a password in the endpoint": {func(j *job, _ *sources.Hub) { j.env["HF_ENDPOINT"] = "http://me:hf_secret@127.0.0.1:1" },
			download.ExitRefused, "HF_ENDPOINT must have no user"},
		"misspelt": {func(j *job, _ *sources.Hub) { j.plan.Repos[0].RepoID = "org/tinny" },
			download.ExitRefused, "has no model of that name, or it is private"},
		"a missing file": {func(j *job, _ *sources.Hub) { j.plan.Repos[0].Files = []string{"config.yaml"} },
			download.ExitRefused, "it has no file config.yaml"},
		"a cache outside the volume": {func(j *job, _ *sources.Hub) { j.env["HF_HOME"] = "/home/kaiwo" },
			download.ExitRefused, "puts the cache at /home/kaiwo/hub, which is not in the volume"},
		"a path that escapes": {func(_ *job, hub *sources.Hub) {
			hub.Put("org/tiny", sources.Model{Files: map[string]string{"../../x": ""}})
		},
			download.ExitRefused, "../../x: it leads out of the volume"},
		"a server that quotes the token": {func(j *job, hub *sources.Hub) {
			j.env["HF_TOKEN"] = "hf_secret"
			hub.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				w.Header().Set("X-Error-Message", "no "+r.Header.Get("Authorization"))
				w.WriteHeader(http.StatusTeapot)
				return true
			})
		}, download.ExitRefused, "no Bearer [secret]"},
		"a CDN that is down": {func(_ *job, hub *sources.Hub) {
			hub.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				if isWeights(r) {
					w.WriteHeader(http.StatusBadGateway)
				}
				return isWeights(r)
			})
		}, download.ExitTryAgain, "the server is unavailable after 3 attempts: 502"},
	} {
		t.Run(name, func(t *testing.T) {
			j, hub := newModelJob(t)
			c.change(j, hub)
			j.Expect(j.run()).To(And(endWith(c.code, c.says), neverSay("hf_secret"), neverSay("ofTheCDN")))
			j.Expect(j.inModel("refs")).NotTo(BeADirectory())
		})
	}
}

func TestANextPageOnAnotherServerGetsNoToken(t *testing.T) {
	j, hub := newModelJob(t)
	j.env["HF_TOKEN"] = sources.HubToken
	sent := make(chan http.Header, 1)
	other := sources.Serve(t, sources.Loopback, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent <- r.Header
		fmt.Fprint(w, "[]")
	}))
	hub.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/tree/") && r.URL.Query().Get("cursor") == "4" {
			w.Header().Set("Link", "<"+other+`>; rel="next"`)
		}
		return false
	})
	j.Expect(j.run()).To(endWith(0))
	j.Expect(sent).To(Receive(Not(HaveKey("Authorization"))))
}
