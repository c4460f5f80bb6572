package sandbox

import "os"

// StartEmpty returns a sandbox with no cluster, for tests that need other servers. Only Launch and Stop apply.
func StartEmpty(dir string) (*Sandbox, error) {
	s, err := newSandbox(Options{Dir: dir})
	if err == nil {
		s.processes.environment = []string{"PATH=" + os.Getenv("PATH")}
	}
	return s, err
}
