package limits

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/test/budget"
)

func TestParseQuantity(t *testing.T) {
	for text, want := range map[string]string{
		"500m": "", "2Ei": "", "1E": "", "1e99": "", "1e-99": "", strings.Repeat("1", 64): "",
		"1e100": "exponent", "1E-100": "exponent", "1e-999999999": "exponent", "12345678901234567890e99999999": "exponent",
		"1e4294967296": "exponent", "1e" + strings.Repeat("9", 30): "exponent",
		strings.Repeat("1", 65): "64 characters", "6e1.4": "must be a quantity", "": "must be a quantity",
	} {
		if _, err := ParseQuantity(text); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

// podSpecs maps pod specs to the field at which CheckJSON refuses them, if it does.
var podSpecs = map[string]string{
	`{"containers": [{}, {"resources": {"limits": {"cpu": "1e-999999999"}}}]}`: "spec.containers[1].resources.limits[cpu]",
	`{"volumes": [{"emptyDir": {"sizeLimit": 1e-999999999}}]}`:                 "spec.volumes[0].emptyDir.sizeLimit",
	`{"OVERHEAD": {"cpu": "1e999"}}`:                                           "spec.OVERHEAD[cpu]",
	`{"reſources": {"limits": {"cpu": "1e999"}}}`:                              "spec.reſources.limits[cpu]",
	`{"\u006fverhead": {"\u001b": "1e999"}}`:                                   `spec.overhead[\x1b]`,
	`{"overhead": {"cpu": "1e999", "cpu": "1"}, "overhead": {}}`:               "spec.overhead[cpu]",
	`{"x": ["\"]\\", {}], "containers": [ ], "overhead": {"cpu": {"a": 1}}}`:   "spec.overhead[cpu]",
	`{"overhead": {"cpu": "\u0031"}}`:                                          "spec.overhead[cpu]",
	`{} {"overhead": 1}`:                                                       "<nil>",
	` { "overhead" : { "cpu" : " 1 " , "memory" : null , "pods" : 2 } } `:      "",

	`{"nodeSelector": {"cpu": "1e999999999"}, "containers": [{"env": [{"value": "1e999999999"}]}]}`: "",
	`{"containers": {"resources": 1}, "overhead": [1e999]}`:                                         "",
	`7`: "",
}

func TestCheckJSONNamesBadQuantities(t *testing.T) {
	for spec, want := range podSpecs {
		errs := CheckJSON([]byte(`{"spec": `+spec+`}`), &corev1.Pod{}, nil)
		if got := len(errs) > 0; got != (want != "") || got && errs[0].Field != want {
			t.Errorf("%s gives %v, want an error at %q", spec, errs, want)
		}
	}
}

func TestCheckJSONReturnsFewShortErrors(t *testing.T) {
	long := strings.Repeat("9", 10000)
	errs := CheckJSON([]byte(`{`+strings.Repeat(`"`+long+`": `+long+`,`, 50)+`"cpu": 1}`), corev1.ResourceList{}, nil)
	if len(errs) != maxMessages || len(errs[0].Error()) > 400 {
		t.Errorf("got %d errors, such as %.500v", len(errs), errs)
	}
}

// aliasBomb returns YAML in which each of the levels repeats the one before it ten times.
func aliasBomb(levels int) string {
	var text strings.Builder
	text.WriteString("a0: &a0 x\n")
	for i := range levels {
		fmt.Fprintf(&text, "a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	return text.String()
}

func TestCheckYAML(t *testing.T) {
	nested := func(depth int, value string) string {
		return strings.Repeat("[", depth) + value + strings.Repeat("]", depth)
	}
	for name, c := range map[string]struct{ text, want string }{
		"merge keys":             {"base: &base {image: x}\njobs:\n" + strings.Repeat("- {<<: *base, name: y}\n", 1000), ""},
		"many small values":      {"[" + strings.Repeat("0,", 100000) + "]", ""},
		"a syntax error":         {"a: [", ""},
		"nesting at the limit":   {nested(200, "x"), ""},
		"nesting over the limit": {nested(201, "x"), "nested"},
		"nesting by aliases":     {"a: &a " + nested(150, "x") + "\nb: " + nested(150, "*a"), "nested"},
		"aliases of aliases":     {aliasBomb(30), "aliases"},
		"a later document":       {"a: 1\n---\n" + aliasBomb(9), "aliases"},
		"aliases of a long text": {"a: &a " + strings.Repeat("x", 10000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]", "aliases"},
		"a cycle":                {"&a [*a]", "inside"},
		"an unknown anchor":      {"a: *b", "unknown anchor"},
	} {
		if err := CheckYAML([]byte(c.text)); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"työ \"a\"": "työ \"a\"", "p\x1b[2J": `p\x1b[2J`, "a\nb\xff": `a\nb\xff`, "\u202e": `\u202e`, "\u009b": `\u009b`,
		"0123456789": "0123456789", "0123456789a": "0123456...", "ääääää": "äää...", "01234\x1b\x1b": "01234...",
	} {
		if got := Text(text, 10); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

// FuzzChecks shows that whatever a check passes is cheap for the parser behind it.
func FuzzChecks(f *testing.F) {
	for spec := range podSpecs {
		f.Add(spec)
	}
	f.Add(aliasBomb(3))
	f.Add(aliasBomb(9))
	f.Add("1e-99")
	f.Fuzz(func(t *testing.T, text string) {
		defer budget.Limit(t, len(text))()
		_, _ = ParseQuantity(text)
		if len(CheckJSON([]byte(text), &corev1.PodSpec{}, nil)) == 0 {
			if err := json.Unmarshal([]byte(text), &corev1.PodSpec{}); strings.HasPrefix(fmt.Sprint(err), "quantities must") {
				t.Errorf("passed a quantity that does not parse: %v", err)
			}
		}
		if CheckYAML([]byte(text)) == nil {
			_, _ = yaml.YAMLToJSON([]byte(text))
		}
		_, _ = SizeOf([]byte(text))
		safe := Text(text, 40)
		if len(safe) > 40 || !utf8.ValidString(safe) || strings.ContainsFunc(safe, unicode.IsControl) || Text(safe, 40) != safe {
			t.Errorf("Text gives %q", safe)
		}
	})
}
