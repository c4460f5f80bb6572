package main

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/test/sources"
)

func newGitJob(t *testing.T) (*job, *sources.Git, *download.Git) {
	t.Helper()
	j, server := newJob(t), sources.StartGit(t, sources.Loopback)
	j.plan.Sources.Git = []download.Git{{Repository: server.URL, Token: j.secret("git", sources.GitToken), TargetPath: "code"}}
	return j, server, &j.plan.Sources.Git[0]
}

func TestTheCommitThatIsWanted(t *testing.T) {
	j, server, source := newGitJob(t)
	first := server.Commit(map[string]string{"version": "1"})
	server.Commit(map[string]string{"version": "2"})
	server.Run("tag", "--annotate", "--message=Two", "v2")
	server.Run("switch", "--create", "feature/three")
	server.Commit(map[string]string{"version": "3"})
	server.Run("switch", "main")
	server.Commit(map[string]string{"version": "4"})
	// All go to one folder, so each must also replace a file of the same size from a later or an earlier commit.
	for _, c := range []struct{ branch, commit, want string }{
		{"", "", "4"}, {"feature/three", "", "3"}, {"v2", "", "2"}, {"main", first, "1"}, {"", "", "4"},
		{"", strings.ToUpper(first[:7]), "1"},
	} {
		source.Branch, source.Commit = c.branch, c.commit
		j.Expect(j.run()).To(endWith(0), "%v", c)
		j.Expect(j.data()).To(Equal(map[string]string{"code/version": c.want}), "%v", c)
	}
	server.Run("config", "uploadpack.allowReachableSHA1InWant", "true")
	source.Commit = first
	j.Expect(j.run()).To(endWith(0, "0 fetched, 1 there already", "is at commit "+first[:12]))
}

func TestWhatARepositoryHolds(t *testing.T) {
	j, server, source := newGitJob(t)
	large := sources.Noise(2, 3<<20)
	j.Expect(os.Symlink("src/run.sh", filepath.Join(server.Dir, "start"))).To(Succeed())
	server.Commit(map[string]string{
		"src/run.sh": "#!/bin/sh", "src/large": large, "weights": "version https://git-lfs.github.com/spec/v1\n",
	})
	server.Run("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("a", 40)+",vendored")
	server.Run("commit", "--message=Add a submodule")
	j.Expect(j.run()).To(endWith(0, "submodules, such as code/vendored, are not fetched", "Git LFS, such as code/weights"))
	j.Expect(j.data()).To(And(HaveLen(4), HaveKeyWithValue("code/start", "#!/bin/sh"), HaveKeyWithValue("code/src/large", large)))
	j.Expect(os.Stat(j.plan.Data.MountPath + "/code/start")).
		To(WithTransform(func(i fs.FileInfo) bool { return i.Mode()&0o100 != 0 }, BeTrue()))

	for _, c := range []struct{ path, target, want string }{
		{"src/", ".", "run.sh"}, {"/src/run.sh", "bin/", "bin/run.sh"}, {"src/run.sh", "go", "go"},
	} {
		j.plan.Data.MountPath, source.Path, source.TargetPath = t.TempDir(), c.path, c.target
		j.Expect(j.run()).To(endWith(0))
		j.Expect(j.data()).To(HaveKeyWithValue(c.want, "#!/bin/sh"))
	}
}

// The server sends one of these files as its differences from the other, which read that one out of order.
func TestLargeFilesThatAreAlike(t *testing.T) {
	j, server, _ := newGitJob(t)
	whole := sources.Noise(3, 2<<20)
	edited := whole[1000:2000] + whole[:1000] + whole[9000:]
	server.Commit(map[string]string{"whole": whole, "edited": edited})
	j.Expect(j.run()).To(endWith(0))
	j.Expect(j.data()).To(Equal(map[string]string{"code/whole": whole, "code/edited": edited}))
}

func TestALinkOutOfTheVolumeIsRefused(t *testing.T) {
	for name, links := range map[string]map[string]string{
		"absolute": {"out": "/etc"}, "relative": {"out": "../.."}, "through another": {"out": "top/..", "top": ".."},
	} {
		t.Run(name, func(t *testing.T) {
			j, server, _ := newGitJob(t)
			for link, to := range links {
				j.Expect(os.Symlink(to, filepath.Join(server.Dir, link))).To(Succeed())
			}
			server.Commit(nil)
			j.Expect(j.run()).To(endWith(download.ExitRefused, "the link code/out to", "leads out of the volume"))
			j.Expect(os.Lstat(j.plan.Data.MountPath + "/code/out")).Error().To(MatchError(fs.ErrNotExist))
		})
	}
}

func TestARepositoryThatCannotBeHad(t *testing.T) {
	for says, change := range map[string]func(*job, *download.Git){
		"access is denied, or there is no such repository; check token": func(j *job, s *download.Git) {
			s.Token = j.secret("git", "hunter2")
		},
		"no token is given":                  func(_ *job, s *download.Git) { s.Token = download.Secret{} },
		"the key key of Secret git is empty": func(j *job, s *download.Git) { s.Token = j.secret("git", " ") },
		"mount the file with secretVolumes":  func(j *job, s *download.Git) { s.Token = download.Secret{File: j.t.TempDir() + "/token"} },
		"there is no such repository":        func(_ *job, s *download.Git) { s.Repository += "s" },
		"it has no branch or tag mian":       func(_ *job, s *download.Git) { s.Branch = "mian" },
		"has the commit abcdef1":             func(_ *job, s *download.Git) { s.Commit = "abcdef1" },
		"has no file or folder src":          func(_ *job, s *download.Git) { s.Path = "src" },
	} {
		t.Run(says, func(t *testing.T) {
			j, server, source := newGitJob(t)
			server.Commit(map[string]string{"version": "1"})
			change(j, source)
			j.Expect(j.run()).To(And(endWith(download.ExitRefused, says), neverSay("hunter2"), neverSay(sources.GitToken)))
			j.Expect(os.ReadDir(j.plan.Data.MountPath)).To(BeEmpty())
		})
	}
}

func TestAGitTokenFollowsNoRedirect(t *testing.T) {
	j, server, source := newGitJob(t)
	server.Commit(map[string]string{"version": "1"})
	source.Repository = sources.Serve(t, sources.Loopback, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, server.URL+r.URL.RequestURI(), http.StatusFound)
	}))
	// The other server would have taken the token.
	j.Expect(j.run()).To(endWith(download.ExitRefused, "access is denied"))
}

func TestAGitServerThatIsDownIsTriedAgain(t *testing.T) {
	j, _, source := newGitJob(t)
	source.Repository = sources.Serve(t, sources.Loopback, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	j.Expect(j.run()).To(endWith(download.ExitTryAgain, "503"))
}

func TestANewCommitLeavesTheJobsOwnWork(t *testing.T) {
	j, server, _ := newGitJob(t)
	inVolume := func(name string) string { return filepath.Join(j.plan.Data.MountPath, "code", name) }
	j.Expect(os.Symlink("model.pt", filepath.Join(server.Dir, "latest"))).To(Succeed())
	t.Setenv("GIT_COMMITTER_DATE", time.Now().Add(-2*time.Hour).Format(time.RFC3339))
	server.Commit(map[string]string{"train.py": "broken", "model.pt": "step 0"})
	j.Expect(j.run()).To(endWith(0))
	j.Expect(errors.Join(os.WriteFile(inVolume("model.pt"), []byte("step 8"), 0), os.WriteFile(inVolume("9.pt"), []byte("step 9"), 0o600),
		os.Remove(inVolume("latest")), os.Symlink("9.pt", inVolume("latest")))).To(Succeed())

	t.Setenv("GIT_COMMITTER_DATE", time.Now().Add(time.Minute).Format(time.RFC3339))
	server.Commit(map[string]string{"train.py": "fixed!"})
	for range 2 {
		j.Expect(j.run()).To(endWith(0, "such as code/model.pt"))
		j.Expect(j.data()).To(Equal(map[string]string{
			"code/train.py": "fixed!", "code/model.pt": "step 8", "code/9.pt": "step 9", "code/latest": "step 9",
		}))
	}
}

func TestPathsThatGoOrChangeTheirKind(t *testing.T) {
	j, server, _ := newGitJob(t)
	j.Expect(os.Symlink("v1", filepath.Join(server.Dir, "was-link"))).To(Succeed())
	server.Commit(map[string]string{"was-file": "", "was-folder/a": "", "linked/a": "", "v1/a": "1", "gone/deep/a": "", "edited": ""})
	j.Expect(j.run()).To(endWith(0))
	for _, name := range []string{"was-folder/cache", "edited"} {
		j.Expect(os.WriteFile(filepath.Join(j.plan.Data.MountPath, "code", name), []byte("own"), 0o600)).To(Succeed())
	}

	server.Run("rm", "-r", "was-link", "was-file", "was-folder", "linked", "gone", "edited")
	j.Expect(os.Symlink("v1/a", filepath.Join(server.Dir, "linked"))).To(Succeed())
	server.Commit(map[string]string{"was-file/a": "2", "was-folder": "2", "was-link/a": "2"})
	j.Expect(j.run()).To(endWith(0, "code/was-folder was in the way, and is now code/was-folder.2"))
	j.Expect(j.data()).To(And(HaveLen(7), HaveKeyWithValue(MatchRegexp(`^code/was-folder\.[-0-9]+/cache$`), "own"),
		HaveKeyWithValue("code/was-file/a", "2"), HaveKeyWithValue("code/was-folder", "2"), HaveKeyWithValue("code/was-link/a", "2"),
		HaveKeyWithValue("code/v1/a", "1"), HaveKeyWithValue("code/linked", "1"), HaveKeyWithValue("code/edited", "own")))
	j.Expect(j.plan.Data.MountPath + "/code/gone").NotTo(BeADirectory())
}

func TestAServerThatDemandsMultiAck(t *testing.T) {
	j, server, source := newGitJob(t)
	server.Commit(map[string]string{"version": "1"})
	address, err := url.Parse(server.URL)
	j.Expect(err).NotTo(HaveOccurred())
	source.Repository = sources.Serve(t, sources.Loopback, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		wants, _ := io.ReadAll(r.Body)
		if r.Method == http.MethodPost && !bytes.Contains(wants, []byte("multi_ack")) {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(wants))
		httputil.NewSingleHostReverseProxy(address).ServeHTTP(w, r)
	}))
	j.Expect(j.run()).To(endWith(0, "1 fetched"))
}
