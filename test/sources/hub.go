// Package sources has the servers from which tests download: a stand-in for the Hugging Face Hub, git's own HTTP server, and SeaweedFS.
package sources

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Loopback is the host for servers that no pod needs to reach.
const Loopback = "127.0.0.1"

// TB is what a Go test and a Ginkgo spec have in common.
type TB interface {
	Helper()
	Cleanup(func())
	TempDir() string
	Fatal(args ...any)
}

func must(tb TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Serve starts a server on a free port of a host, until the test ends. It returns the server's URL.
func Serve(tb TB, host string, handler http.Handler) string {
	tb.Helper()
	listener, err := (&net.ListenConfig{}).Listen(context.Background(), "tcp", host+":0")
	must(tb, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// Model is a repository of a Hub.
type Model struct {
	Files map[string]string
	// Sizes has files that are only listed, since nothing may fetch them.
	Sizes map[string]int64
	Gated bool
}

// Commit is the hash of the model's main branch.
func (m Model) Commit() string {
	return fmt.Sprintf("%x", sha1.Sum(fmt.Append(nil, m.Files, m.Sizes)))
}

// HubToken is the one token that a Hub knows.
const HubToken = "hf_aTokenOfTheStandIn"

// pageSize is small, so that every listing has several pages.
const pageSize = 2

// Hub answers as huggingface_hub expects the Hub to. Like the Hub, it leaves files in LFS to a second server.
type Hub struct {
	URL, CDN string

	lock     sync.Mutex
	models   map[string]Model
	requests []*http.Request
	// interceptor may answer a request to either server in its place, and says whether it has.
	interceptor func(http.ResponseWriter, *http.Request) bool
}

// StartHub starts a Hub without models.
func StartHub(tb TB, host string) *Hub {
	tb.Helper()
	h, api, cdn := &Hub{models: map[string]Model{}}, http.NewServeMux(), http.NewServeMux()
	api.HandleFunc("/api/models/{org}/{name}/revision/main", h.handle(h.revision))
	api.HandleFunc("/api/models/{org}/{name}/tree/{commit}", h.handle(h.tree))
	files := http.NewServeMux()
	files.HandleFunc("/{org}/{name}/resolve/{commit}/{file...}", h.handle(h.resolve))
	api.Handle("/", files)
	cdn.HandleFunc("/{org}/{name}/{file...}", h.handle(sendFile))
	h.URL, h.CDN = Serve(tb, host, api), Serve(tb, host, cdn)
	return h
}

// Put adds a model, or moves its branch.
func (h *Hub) Put(id string, model Model) {
	h.lock.Lock()
	defer h.lock.Unlock()
	h.models[id] = model
}

// Intercept sets the interceptor.
func (h *Hub) Intercept(interceptor func(http.ResponseWriter, *http.Request) bool) {
	h.lock.Lock()
	defer h.lock.Unlock()
	h.interceptor = interceptor
}

// Requests returns those so far whose URL, with its host, has a text.
func (h *Hub) Requests(text string) []*http.Request {
	h.lock.Lock()
	defer h.lock.Unlock()
	return slices.DeleteFunc(slices.Clone(h.requests), func(r *http.Request) bool {
		return !strings.Contains("http://"+r.Host+r.URL.Path, text)
	})
}

func (h *Hub) handle(answer func(http.ResponseWriter, *http.Request, Model)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h.lock.Lock()
		model, found := h.models[r.PathValue("org")+"/"+r.PathValue("name")]
		interceptor := h.interceptor
		h.requests = append(h.requests, r)
		h.lock.Unlock()
		switch token := r.Header.Get("Authorization"); {
		case interceptor != nil && interceptor(w, r):
		case token != "" && token != "Bearer "+HubToken:
			w.Header().Set("X-Error-Message", "Invalid credentials in Authorization header")
			w.WriteHeader(http.StatusUnauthorized)
		case !found:
			w.WriteHeader(http.StatusUnauthorized)
		default:
			answer(w, r, model)
		}
	}
}

func (*Hub) revision(w http.ResponseWriter, _ *http.Request, model Model) {
	gated := json.RawMessage("false")
	if model.Gated {
		gated = json.RawMessage(`"manual"`)
	}
	fmt.Fprintf(w, `{"sha": %q, "gated": %s}`, model.Commit(), gated)
}

func inLFS(file string) bool {
	return slices.Contains([]string{".safetensors", ".bin", ".pth"}, path.Ext(file))
}

func (h *Hub) tree(w http.ResponseWriter, r *http.Request, model Model) {
	names := slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(model.Files)), maps.Keys(model.Sizes))))
	first, _ := strconv.Atoi(r.URL.Query().Get("cursor")) // The first page has none.
	if first+pageSize < len(names) {
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?recursive=true&cursor=%d>; rel="next"`, h.URL, r.URL.Path, first+pageSize))
	}
	entries := []map[string]any{{"type": "directory", "path": "folder"}}
	for _, name := range names[first:min(first+pageSize, len(names))] {
		content := model.Files[name]
		entry := map[string]any{
			"type": "file", "path": name, "size": max(int64(len(content)), model.Sizes[name]),
			"oid": fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))),
		}
		if inLFS(name) {
			entry["lfs"] = map[string]any{"oid": fmt.Sprintf("%x", sha256.Sum256([]byte(content))), "size": entry["size"]}
		}
		entries = append(entries, entry)
	}
	_ = json.NewEncoder(w).Encode(entries) // The client has gone.
}

func (h *Hub) resolve(w http.ResponseWriter, r *http.Request, model Model) {
	file := r.PathValue("file")
	switch _, found := model.Files[file]; {
	case model.Gated && r.Header.Get("Authorization") == "":
		w.Header().Set("X-Error-Code", "GatedRepo")
		w.WriteHeader(http.StatusUnauthorized)
	case !found || r.PathValue("commit") != model.Commit():
		w.Header().Set("X-Error-Code", "EntryNotFound")
		w.WriteHeader(http.StatusNotFound)
	case inLFS(file):
		http.Redirect(w, r, h.CDN+"/"+path.Join(r.PathValue("org"), r.PathValue("name"), file)+"?Signature=ofTheCDN", http.StatusFound)
	default:
		sendFile(w, r, model)
	}
}

func sendFile(w http.ResponseWriter, r *http.Request, model Model) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader([]byte(model.Files[r.PathValue("file")])))
}
