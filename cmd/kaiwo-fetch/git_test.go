package main

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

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
