package limits

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

func sizeOf(t *testing.T, text string) Size {
	t.Helper()
	size, err := SizeOf([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return size
}

func listOf(key string) func(int) string {
	return func(n int) string { return `{"` + key + `": [` + strings.Repeat("0,", n-1) + "0]}" }
}

func TestSizeLimitsAreExactAndSpareWhatIsStored(t *testing.T) {
	mappingOf := func(key string) func(int) string {
		return func(n int) string {
			entries := make([]string, n)
			for i := range entries {
				entries[i] = fmt.Sprintf(`"%d": 0`, i)
			}
			return `{"` + key + `": {` + strings.Join(entries, ",") + "}}"
		}
	}
	for m, with := range [measures]func(int) string{
		values:    func(n int) string { return listOf("args")(n - 2) },
		jsonBytes: func(n int) string { return strings.Repeat(" ", n-1) + "0" },
		pathBytes: func(n int) string { return strings.Repeat("[", n+1) + strings.Repeat("]", n+1) },
		groups:    listOf("workerGroupSpecs"),
		containers: func(n int) string {
			return "[" + listOf("containers")(n-1) + "," + listOf(`\u0069nitContainers`)(1) + "]"
		},
		resourceNames:    func(n int) string { return "[" + mappingOf("requests")(n) + "," + mappingOf("limits")(n) + "]" },
		labels:           mappingOf("annotations"),
		tolerations:      listOf("tolerations"),
		terms:            listOf("nodeSelectorTerms"),
		requirements:     listOf("matchExpressions"),
		requiredValues:   listOf("values"),
		serveConfigBytes: func(n int) string { return `{"serveConfigV2": "` + strings.Repeat("x", n) + `"}` },
		choiceBytes:      func(n int) string { return `{"kaiwo.silogen.ai/gpu-choice": "` + strings.Repeat("x", n) + `"}` },
	} {
		bound := bounds[m]
		atLimit, over, farOver := sizeOf(t, with(bound.most)), sizeOf(t, with(bound.most+1)), sizeOf(t, with(bound.most+2))
		if err := atLimit.Check(Size{}); err != nil {
			t.Errorf("%s: refused at the limit: %v", bound.what, err)
		}
		if err := over.Check(atLimit); !strings.Contains(fmt.Sprint(err), bound.what) {
			t.Errorf("%s: going over the limit gives %v", bound.what, err)
		}
		if over.Check(over) != nil || over.Check(farOver) != nil || farOver.Check(over) == nil {
			t.Errorf("%s: what is stored may stay or shrink, and must not grow", bound.what)
		}
	}
}

func TestErrorsAndWarningsAreFewShortAndPlain(t *testing.T) {
	odd := "\x1b[2J" + strings.Repeat("x", 100000)
	var errs field.ErrorList
	var warnings []string
	for i := range 50 {
		errs = append(errs, field.Invalid(field.NewPath(odd).Index(i), []any{odd, []string{odd}}[i%2], odd))
		warnings = append(warnings, odd)
	}
	errs, warnings = Errors(errs), Warnings(warnings)
	if len(errs) != maxMessages || len(warnings) != maxMessages || !strings.Contains(warnings[maxMessages-1], "41 more") {
		t.Fatalf("got %d errors and %d warnings", len(errs), len(warnings))
	}
	for _, message := range []string{errs[0].Error(), errs[1].Error(), warnings[0], Refusal(odd)} {
		if len(message) > maxRefusal || strings.Contains(message, "\x1b") {
			t.Errorf("got %d bytes: %.200q", len(message), message)
		}
	}
}
