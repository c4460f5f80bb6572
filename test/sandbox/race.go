package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
)

// withRaceDetector says whether this program has the race detector, in which case the operator gets it too.
func withRaceDetector() bool {
	info, _ := debug.ReadBuildInfo()
	return info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// checkForRaces fails if the race detector has reported in the operator's log. A race does not stop the operator.
func (s *Sandbox) checkForRaces() error {
	log, _ := os.ReadFile(s.path("logs", "kaiwo.log")) // There is none if the operator never started.
	if i := bytes.Index(log, []byte("WARNING: DATA RACE")); i >= 0 {
		return fmt.Errorf("the operator had a data race:\n%.4000s", log[i:])
	}
	return nil
}
