package download

import (
	"fmt"
	"slices"
	"strings"
)

// Progress is how far a download has come. The totals are those of the files that have been found so far.
type Progress struct {
	Bytes, TotalBytes int64
	Files, TotalFiles int64
}

const progressLine = "progress: %d/%d bytes, %d/%d files"

// Line is the form in which kaiwo-fetch logs it.
func (p Progress) Line() string {
	return fmt.Sprintf(progressLine, p.Bytes, p.TotalBytes, p.Files, p.TotalFiles)
}

// LastProgress finds the last such line in a log. Nothing but these numbers leaves the log.
func LastProgress(log string) (Progress, bool) {
	for _, line := range slices.Backward(strings.Split(log, "\n")) {
		var p Progress
		_, err := fmt.Sscanf(line, progressLine, &p.Bytes, &p.TotalBytes, &p.Files, &p.TotalFiles)
		if err == nil && min(p.Bytes, p.TotalBytes, p.Files, p.TotalFiles) >= 0 {
			return p, true
		}
	}
	return Progress{}, false
}

// Percent is rounded down, so that 100 means all.
func (p Progress) Percent() int {
	if p.TotalBytes == 0 {
		return 0
	}
	return int(min(float64(p.Bytes)/float64(p.TotalBytes), 1) * 100)
}

// String gives, for example, "1.5 GiB of 14.0 GiB, and 3 of 10 files".
func (p Progress) String() string {
	return fmt.Sprintf("%s of %s, and %d of %d files", Size(p.Bytes), Size(p.TotalBytes), p.Files, p.TotalFiles)
}

// Size gives a number of bytes in the unit that suits it.
func Size(bytes int64) string {
	size, unit := float64(bytes), ""
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if size >= 1024 {
			size, unit = size/1024, larger
		}
	}
	if unit == "" {
		return fmt.Sprintf("%d B", bytes)
	}
	return fmt.Sprintf("%.1f %s", size, unit)
}
