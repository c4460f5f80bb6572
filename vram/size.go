package vram

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	mib = 1 << 20
	gib = 1 << 30

	// These limits keep count × size, in bytes, within an int64.
	maxCount = 1 << 16
	maxGiB   = 1 << 16
)

// sizePattern matches a size in lower case. Its groups are the number, the unit's letter, and the i of a binary unit.
var sizePattern = regexp.MustCompile(`^(\d{1,20}(?:\.\d{1,9})?|\.\d{1,9})[\s\p{Zs}]*(?:([mgt])(i?)b?)?$`)

// parseSize reads an amount of memory as people type it, and returns bytes.
func parseSize(text string) (int64, error) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, errors.New("must be a positive size with a unit, such as 80Gi, 80GB or 1.5Ti")
	}
	number, unit := match[1], strings.ToUpper(match[2])+match[3]
	size, err := resource.ParseQuantity(number + unit)
	switch {
	case err != nil:
		return 0, fmt.Errorf("must be a size such as 80Gi: %w", err)
	case size.CmpInt64(maxGiB*gib) > 0:
		return 0, fmt.Errorf("must be at most %dTi", maxGiB/1024)
	case size.IsZero():
		return 0, errors.New("must be above zero; leave it out if any size will do")
	case unit == "" && size.Value() >= gib:
		return 0, fmt.Errorf("needs a unit: did you mean %s?", formatSize(size.Value()))
	case unit == "":
		return 0, fmt.Errorf("needs a unit: did you mean %sGi?", number)
	}
	return size.Value(), nil
}

// formatSize prints bytes in Gi with at most two decimals, which is still a valid quantity.
func formatSize(bytes int64) string {
	return strconv.FormatFloat(math.Round(float64(bytes)/gib*100)/100, 'f', -1, 64) + "Gi"
}

func ceilDiv(a, b int64) int64 {
	return (a + b - 1) / b
}
