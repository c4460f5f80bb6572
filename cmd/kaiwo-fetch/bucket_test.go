package main

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/test/sources"
)

// fakeGCS is a bucket with keys that a real one would be slow to get, and a sign-in, which the emulator lacks. It lists one object a page.
// The specs in test/fetch use real servers.
type fakeGCS struct {
	url     string
	objects map[string]string
	updated time.Time
	// token is the access token that it wants, if any.
	token string
	// replaced makes every object another by the time that it is read.
	replaced bool
}

func (f *fakeGCS) describe(key string) map[string]any {
	sum := crc32.Checksum([]byte(f.objects[key]), crc32.MakeTable(crc32.Castagnoli))
	return map[string]any{
		"name": key, "size": strconv.Itoa(len(f.objects[key])), "generation": fmt.Sprint(sum), "updated": f.updated,
		"crc32c": binary.BigEndian.AppendUint32(nil, sum),
	}
}

func (f *fakeGCS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key, query := strings.TrimPrefix(r.URL.Path, "/storage/v1/b/data/o/"), r.URL.Query()
	content, found := f.objects[key]
	var answer map[string]any
	switch {
	case r.URL.Path == "/token" && r.PostFormValue("assertion") != "":
		answer = map[string]any{"access_token": "anAccessToken", "expires_in": 3600}
	case strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") != f.token:
		w.WriteHeader(http.StatusForbidden)
	case r.URL.Path == "/storage/v1/b/data/o":
		for _, key := range slices.Sorted(maps.Keys(f.objects)) {
			if answer == nil && key > query.Get("pageToken") && strings.HasPrefix(key, query.Get("prefix")) {
				answer = map[string]any{"items": []any{f.describe(key)}, "nextPageToken": key}
			}
		}
	case !found:
		w.WriteHeader(http.StatusNotFound)
	case !query.Has("alt"):
		answer = f.describe(key)
	case f.replaced:
		w.WriteHeader(http.StatusPreconditionFailed)
	default:
		fmt.Fprint(w, content)
		return
	}
	_ = json.NewEncoder(w).Encode(answer) // The client has gone.
}

func newBucketJob(t *testing.T, objects map[string]string) (*job, *fakeGCS, *download.Bucket) {
	t.Helper()
	j, server := newJob(t), &fakeGCS{objects: objects, updated: time.Now().Add(-24 * time.Hour)}
	server.url = sources.Serve(t, sources.Loopback, server)
	j.env["STORAGE_EMULATOR_HOST"] = server.url
	j.plan.Sources.GCS = []download.GCS{{Buckets: []download.Bucket{{Name: "data"}}}}
	return j, server, &j.plan.Sources.GCS[0].Buckets[0]
}

func TestFoldersAndFiles(t *testing.T) {
	objects := map[string]string{"set/": "", "set/a.txt": "a", "set/deep/b.txt": "b", "set/c.bin": "c", "settings": "s"}
	for name, c := range map[string]struct {
		bucket download.Bucket
		want   map[string]string
	}{
		"all": {download.Bucket{Folders: []download.Folder{{Path: "."}}},
			map[string]string{"set/a.txt": "a", "set/deep/b.txt": "b", "set/c.bin": "c", "settings": "s"}},
		"a glob at any depth": {download.Bucket{Folders: []download.Folder{{Path: "set", TargetPath: "in", Glob: "**/*.txt"}}},
			map[string]string{"in/a.txt": "a", "in/deep/b.txt": "b"}},
		"a glob at the top": {download.Bucket{Folders: []download.Folder{{Path: "/set/", Glob: "*.{txt,bin}"}}},
			map[string]string{"a.txt": "a", "c.bin": "c"}},
		"files": {download.Bucket{Files: []download.File{{Path: "set/a.txt"}, {Path: "/set/c.bin", TargetPath: "in/"},
			{Path: "settings", TargetPath: "x/y"}}},
			map[string]string{"a.txt": "a", "in/c.bin": "c", "x/y": "s"}},
		"a file over a folder's": {
			download.Bucket{Folders: []download.Folder{{Path: "set/deep"}},
				Files: []download.File{{Path: "settings", TargetPath: "b.txt"}}},
			map[string]string{"b.txt": "s"}},
	} {
		t.Run(name, func(t *testing.T) {
			j, _, bucket := newBucketJob(t, objects)
			bucket.Files, bucket.Folders = c.bucket.Files, c.bucket.Folders
			j.Expect(j.run()).To(endWith(0))
			j.Expect(j.data()).To(Equal(c.want))
		})
	}
}

func TestWhatIsInTheVolumeAlready(t *testing.T) {
	j, server, bucket := newBucketJob(t, map[string]string{"checkpoint": "step 0", "data": "one", "stale": "new"})
	bucket.Folders = []download.Folder{{Path: "."}}
	write := func(name, content string, age time.Duration) {
		name = filepath.Join(j.plan.Data.MountPath, name)
		j.Expect(os.WriteFile(name, []byte(content), 0o600)).To(Succeed())
		j.Expect(os.Chtimes(name, time.Time{}, time.Now().Add(-age))).To(Succeed())
	}
	write("stale", "old", 2*time.Hour)
	write("other", "stays", 2*time.Hour)
	j.Expect(j.run()).To(endWith(0, "3 fetched"))
	j.Expect(j.run()).To(endWith(0, "0 fetched, 3 there already"))

	// The job writes over its checkpoint, and an object is replaced within the second of its upload.
	write("checkpoint", "step 9", time.Minute)
	server.objects["data"] = "two"
	j.Expect(j.run()).To(endWith(0, "1 fetched, 1 there already. It left 1 file that had been changed in the volume, such as checkpoint."))
	j.Expect(j.data()).To(Equal(map[string]string{"checkpoint": "step 9", "data": "two", "stale": "new", "other": "stays"}))

	server.updated = time.Now()
	j.Expect(j.run()).To(endWith(0))
	j.Expect(j.data()).To(HaveKeyWithValue("checkpoint", "step 0"), "The source is newer still.")
}

func TestNothingIsWrittenOutsideTheVolume(t *testing.T) {
	outside := t.TempDir()
	for name, key := range map[string]string{"by ..": "set/../../escaped", "by a link": "set/link/escaped", "at a link": "set/file"} {
		t.Run(name, func(t *testing.T) {
			j, _, bucket := newBucketJob(t, map[string]string{key: "x"})
			bucket.Folders = []download.Folder{{Path: "set"}}
			j.Expect(os.Symlink(outside, j.plan.Data.MountPath+"/link")).To(Succeed())
			j.Expect(os.Symlink(outside+"/escaped", j.plan.Data.MountPath+"/file")).To(Succeed())
			j.Expect(j.run()).To(endWith(download.ExitRefused, "it leads out of the volume"))
			j.Expect(os.ReadDir(outside)).To(BeEmpty())
		})
	}
}

func TestABucketThatCannotBeHad(t *testing.T) {
	for says, change := range map[string]func(*job, *fakeGCS, *download.Bucket){
		"gs://data/b: there is no such file": func(_ *job, _ *fakeGCS, b *download.Bucket) { b.Files[0].Path = "b" },
		"gs://data/a/: there is no such folder": func(_ *job, _ *fakeGCS, b *download.Bucket) {
			b.Folders = []download.Folder{{Path: "a"}}
		},
		"none of its files matches the glob *.csv": func(_ *job, _ *fakeGCS, b *download.Bucket) {
			b.Folders = []download.Folder{{Path: ".", Glob: "*.csv"}}
		},
		"access is denied (Forbidden); no applicationCredentials": func(_ *job, f *fakeGCS, _ *download.Bucket) { f.token = "another" },
		"download.gcs[0]: applicationCredentials must be the JSON key": func(j *job, _ *fakeGCS, _ *download.Bucket) {
			j.plan.Sources.GCS[0].ApplicationCredentials = j.secret("gcs", "hunter2")
		},
		"a is a folder in the volume": func(j *job, _ *fakeGCS, _ *download.Bucket) {
			j.Expect(os.Mkdir(j.plan.Data.MountPath+"/a", 0o700)).To(Succeed())
		},
	} {
		t.Run(says, func(t *testing.T) {
			j, server, bucket := newBucketJob(t, map[string]string{"a": "a"})
			bucket.Files = []download.File{{Path: "a"}}
			change(j, server, bucket)
			j.Expect(j.run()).To(And(endWith(download.ExitRefused, says), neverSay("hunter2")))
		})
	}
}

func TestAnObjectThatIsReplacedIsListedAgain(t *testing.T) {
	j, server, bucket := newBucketJob(t, map[string]string{"a": "a"})
	bucket.Files, server.replaced = []download.File{{Path: "a"}}, true
	j.Expect(j.run()).To(endWith(download.ExitTryAgain, "gs://data/a: it changed while"))
	j.Expect(os.ReadDir(j.plan.Data.MountPath)).To(BeEmpty())
}

func TestAServiceAccountSignsIn(t *testing.T) {
	j, server, bucket := newBucketJob(t, map[string]string{"a": "a"})
	bucket.Files, server.token = []download.File{{Path: "a"}}, "anAccessToken"
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	j.Expect(err).NotTo(HaveOccurred())
	signInAt := func(address string) {
		file := filepath.Join(t.TempDir(), "account.json")
		text := fmt.Sprintf("\uFEFF"+`{"client_email": "reader@example.com", "token_uri": %q, "private_key": %q}`+"\r\n",
			address, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
		j.Expect(os.WriteFile(file, []byte(text), 0o600)).To(Succeed())
		j.plan.Sources.GCS[0].ApplicationCredentials = download.Secret{File: file}
	}
	signInAt(server.url + "/revoked")
	j.Expect(j.run()).To(endWith(download.ExitRefused, "the key in applicationCredentials is not accepted"))
	signInAt(server.url + "/token")
	j.Expect(j.run()).To(endWith(0))
	j.Expect(j.data()).To(Equal(map[string]string{"a": "a"}))
}

func TestGoingBackToAnOlderObject(t *testing.T) {
	j, server, bucket := newBucketJob(t, map[string]string{"v1": "one", "v2": "two"})
	for _, step := range []struct {
		key  string
		age  time.Duration
		says string
	}{
		{"v1", 72 * time.Hour, "1 fetched"}, {"v2", time.Minute, "1 fetched"},
		{"v2", time.Minute, "1 there"}, {"v1", 72 * time.Hour, "1 fetched"},
	} {
		bucket.Files, server.updated = []download.File{{Path: step.key, TargetPath: "model"}}, j.plan.Submitted.Add(time.Hour-step.age)
		j.Expect(j.run()).To(endWith(0, step.says))
		j.Expect(j.data()).To(Equal(map[string]string{"model": server.objects[step.key]}))
	}
}

func TestMarkersOfFoldersAreNoFiles(t *testing.T) {
	j, _, bucket := newBucketJob(t, map[string]string{"a": "", "a-b": "", "a-b.c": "x", "a/b": "", "a/b/c": "x", "b": "", "c": ""})
	bucket.Folders = []download.Folder{{Path: "."}}
	j.Expect(j.run()).To(endWith(0))
	j.Expect(j.data()).To(Equal(map[string]string{"a-b": "", "a-b.c": "x", "a/b/c": "x", "b": "", "c": ""}))
}
