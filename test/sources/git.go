package sources

import (
	"context"
	"fmt"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// GitToken is the password that a Git server wants, beside any user.
const GitToken = "aTokenForTheRepository"

// gitEnvironment keeps the user's own configuration away from git.
var gitEnvironment = []string{
	"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_HTTP_EXPORT_ALL=1",
	"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
}

// Git is one private repository behind `git http-backend`.
type Git struct {
	// URL is the repository's, and Dir its work tree.
	URL, Dir string

	tb TB
}

// StartGit starts a server for a repository without commits.
func StartGit(tb TB, host string) *Git {
	tb.Helper()
	program, err := exec.LookPath("git")
	must(tb, err)
	root := tb.TempDir()
	g := &Git{Dir: filepath.Join(root, "code"), tb: tb}
	must(tb, os.Mkdir(g.Dir, 0o700))
	g.Run("init", "--initial-branch=main")
	backend := &cgi.Handler{
		Path: program, Args: []string{"http-backend"}, Env: append([]string{"GIT_PROJECT_ROOT=" + root}, gitEnvironment...),
	}
	g.URL = Serve(tb, host, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != GitToken {
			http.Error(w, "The password "+password+" is wrong.", http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})) + "/code"
	return g
}

// Run runs git in the work tree, and returns its output.
func (g *Git) Run(args ...string) string {
	g.tb.Helper()
	command := exec.CommandContext(context.Background(), "git", args...)
	command.Dir, command.Env = g.Dir, append(os.Environ(), gitEnvironment...)
	output, err := command.CombinedOutput()
	if err != nil {
		g.tb.Fatal(fmt.Sprintf("%s: %v: %s", command, err, output))
	}
	return strings.TrimSpace(string(output))
}

// Commit writes files, commits all that is in the work tree, and returns the commit's hash. A file that starts with #! is executable.
func (g *Git) Commit(files map[string]string) string {
	g.tb.Helper()
	for name, content := range files {
		name, mode := filepath.Join(g.Dir, name), os.FileMode(0o600)
		if strings.HasPrefix(content, "#!") {
			mode = 0o700
		}
		must(g.tb, os.MkdirAll(filepath.Dir(name), 0o700))
		must(g.tb, os.WriteFile(name, []byte(content), mode))
	}
	g.Run("add", "--all")
	g.Run("commit", "--message=Change")
	return g.Run("rev-parse", "HEAD")
}
