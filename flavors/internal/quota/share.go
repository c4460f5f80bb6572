// Package quota divides the nodes' quota among ClusterQueues. It is pure, with no client, clock or I/O.
//
// What admins have written themselves comes off first. Then teams get their guarantees in GPUs, then their shares, and Kaiwo's own queues
// get the rest. The controller that writes the queues and the model of Kueue both call Divide, so they cannot disagree.
package quota

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// DRAPrefix starts the name of every flavor whose GPUs are offered through DRA.
const DRAPrefix = "dra-"

// hundredPercent is the denominator of a percentage, which may have two decimals.
const hundredPercent = 10000

// Fraction is a part of some quota, such as 25% or 1/3. Its zero value is none.
type Fraction struct {
	numerator, denominator int64
}

var (
	percentage = regexp.MustCompile(`^(\d{1,9}(?:[.,]\d{1,2})?)[\s\p{Zs}]*%$`)
	ratio      = regexp.MustCompile(`^(\d{1,6})[\s\p{Zs}]*/[\s\p{Zs}]*([1-9]\d{0,5})$`)
)

// parseFraction reads the value of an annotation.
func parseFraction(annotation, text string) (Fraction, error) {
	// The patterns have checked the numbers.
	if match := percentage.FindStringSubmatch(strings.TrimSpace(text)); match != nil {
		number, _ := strconv.ParseFloat(strings.Replace(match[1], ",", ".", 1), 64)
		return Fraction{int64(math.Round(number * 100)), hundredPercent}, nil
	}
	if match := ratio.FindStringSubmatch(strings.TrimSpace(text)); match != nil {
		numerator, _ := strconv.ParseInt(match[1], 10, 64)
		denominator, _ := strconv.ParseInt(match[2], 10, 64)
		return Fraction{numerator, denominator}, nil
	}
	return Fraction{}, fmt.Errorf("the annotation %s is %.20q; write a percentage such as 25%% or 12.5%%, or a fraction such as 1/3",
		annotation, text)
}

// String returns the fraction as it was written, without spaces.
func (f Fraction) String() string {
	if f.denominator != hundredPercent && f.denominator != 0 {
		return fmt.Sprintf("%d/%d", f.numerator, f.denominator)
	}
	return strconv.FormatFloat(float64(f.numerator)/100, 'f', -1, 64) + "%"
}

// of returns that part of an amount, rounded down.
func (f Fraction) of(amount int64) int64 {
	high, low := bits.Mul64(uint64(max(amount, 0)), uint64(f.numerator))
	if high >= uint64(max(f.denominator, 1)) {
		return vram.Unlimited
	}
	part, _ := bits.Div64(high, low, uint64(max(f.denominator, 1)))
	return int64(min(part, vram.Unlimited))
}

// ofDevices is of for a number of devices. It takes a percentage with two decimals for a rounded figure, so that 33.33% of 48 is 16.
func (f Fraction) ofDevices(devices int64) int64 {
	if f.denominator == hundredPercent && f.numerator%10 != 0 {
		f = Fraction{2*f.numerator + 1, 2 * hundredPercent}
	}
	return f.of(devices)
}

func (f Fraction) exact() *big.Rat {
	return big.NewRat(f.numerator, max(f.denominator, 1))
}

// Share is the part of the cluster's quota that a team's ClusterQueue gets, of all flavors or of some.
type Share struct {
	part Fraction
	// flavors are the names of the flavors that the share applies to, in which * stands for any text. Empty means all.
	flavors []string
}

// Of returns the share's portion of an amount of a flavor's quota, rounded down. It is 0 for a flavor that the share does not cover.
func (s Share) Of(flavor string, amount int64) int64 {
	if !s.Covers(flavor) {
		return 0
	}
	return s.part.of(amount)
}

// String returns the share as the annotation keys.QuotaApplied has it, such as "25% of mi300x-*". Clusters store that, so its form must
// not change.
func (s Share) String() string {
	return s.part.String() + s.ofFlavors()
}

func (s Share) ofFlavors() string {
	if len(s.flavors) == 0 {
		return ""
	}
	return " of " + strings.Join(s.flavors, ",")
}

// Covers reports whether the share applies to a flavor. A share applies to one family: that of the flavors which it names, and else the
// usual one.
func (s Share) Covers(flavor string) bool {
	family := Usual
	if len(s.flavors) > 0 {
		family = FamilyOf(s.flavors[0])
	}
	if FamilyOf(flavor) != family {
		return false
	}
	return len(s.flavors) == 0 || slices.ContainsFunc(s.flavors, func(pattern string) bool {
		matches, _ := path.Match(pattern, flavor) // parseFlavors lets no malformed one through.
		return matches
	})
}

// unmatched tells of the first of the share's patterns that matches none of some flavors, with the likely fix. It returns "" if all match.
func (s Share) unmatched(flavors []string) string {
	matches := func(pattern string) bool {
		return slices.ContainsFunc(flavors, Share{flavors: []string{pattern}}.Covers)
	}
	for _, pattern := range s.flavors {
		if matches(pattern) {
			continue
		}
		problem := fmt.Sprintf("the annotation %s has %q, which matches no flavor; ", keys.QuotaFlavors, pattern)
		core := strings.Trim(pattern, "*-")
		for _, likely := range []string{core + "-*", "*-" + core, core + "*", "*" + core + "*"} {
			if matches(likely) {
				return problem + "you may mean " + likely
			}
		}
		return problem + "the cluster has " + some(flavors)
	}
	return ""
}

// some lists the first of some names, for a message.
func some(names []string) string {
	const most = 8
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// Family is the flavors that can stand in one queue. Only the usual ones have a topology, which one flavor without would turn off.
type Family string

// The families, by the prefix of their flavors' names.
const (
	Usual   Family = ""
	DRA     Family = DRAPrefix
	Elastic Family = keys.ElasticPrefix
)

// FamilyOf returns the family of a flavor's name, or of a pattern for such names.
func FamilyOf(flavor string) Family {
	for _, family := range []Family{DRA, Elastic} {
		if strings.HasPrefix(flavor, string(family)) {
			return family
		}
	}
	return Usual
}

var flavorPattern = regexp.MustCompile(`^[a-z0-9.*-]{1,253}$`)

// parseFlavors reads the value of the annotation keys.QuotaFlavors.
func parseFlavors(text string) ([]string, error) {
	patterns := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return strings.ContainsRune(`,[]"'`, r) || unicode.IsSpace(r)
	})
	if i := slices.IndexFunc(patterns, func(pattern string) bool { return !flavorPattern.MatchString(pattern) }); i >= 0 {
		return nil, fmt.Errorf("the annotation %s has %.40q; list flavors by name, such as mi300x-*, cpu-64c-256gi",
			keys.QuotaFlavors, patterns[i])
	}
	if slices.ContainsFunc(patterns, func(pattern string) bool { return FamilyOf(pattern) != FamilyOf(patterns[0]) }) {
		return nil, fmt.Errorf("the annotation %s mixes DRA or elastic flavors with others, which Kueue cannot place together; "+
			"give each sort a queue", keys.QuotaFlavors)
	}
	return patterns, nil
}
