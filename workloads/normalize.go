package workloads

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	patcher "github.com/evanphx/json-patch/v5"
	"gomodules.xyz/jsonpatch/v2"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
)

// maxDurationLength is the CRDs' limit on spec.duration.
const maxDurationLength = 24

// leadingDays splits a duration into its number of days and the rest.
var leadingDays = regexp.MustCompile(`^([0-9]{1,4}(?:\.[0-9]+)?)d((?:[0-9].*)?)$`)

// writtenSpec holds the fields that people write in forms which the Go types cannot hold.
type writtenSpec struct {
	Duration     json.RawMessage `json:"duration"`
	GPUResources struct {
		TotalVRAM     json.RawMessage `json:"totalVram"`
		MinVRAMPerGPU json.RawMessage `json:"minVramPerGpu"`
	} `json:"gpuResources"`
	Storage struct {
		Data        writtenVolume `json:"data"`
		HuggingFace writtenVolume `json:"huggingFace"`
	} `json:"storage"`
}

type writtenVolume struct {
	StorageSize json.RawMessage `json:"storageSize"`
}

// writtenSize is a field that takes a number or a text, with its path.
type writtenSize struct {
	path  string
	value json.RawMessage
}

func (s writtenSpec) sizes() []writtenSize {
	return []writtenSize{
		{"spec.gpuResources.totalVram", s.GPUResources.TotalVRAM},
		{"spec.gpuResources.minVramPerGpu", s.GPUResources.MinVRAMPerGPU},
		{"spec.storage.data.storageSize", s.Storage.Data.StorageSize},
		{"spec.storage.huggingFace.storageSize", s.Storage.HuggingFace.StorageSize},
	}
}

// NormalizingRegistration has the API server send the Validator those workloads that Normalize would change, before it checks them
// against the CRD. So only what the Go types can hold is ever stored, and every program that is built on them can read it.
func NormalizingRegistration() registrationv1.MutatingWebhook {
	var sizes []string
	for _, size := range (writtenSpec{}).sizes() {
		sizes = append(sizes, "dyn(object.?"+strings.ReplaceAll(size.path, ".", ".?")+".orValue(0))")
	}
	return registrationv1.MutatingWebhook{
		Name:  "workloads.normalize.kaiwo.silogen.ai",
		Rules: Registration().Rules,
		MatchConditions: []registrationv1.MatchCondition{{
			Name: "has-days-or-a-size-that-is-no-int32",
			Expression: "[dyn(object.?spec.?duration.orValue(''))].exists(d, type(d) == string && d.contains('d')) || [" +
				strings.Join(sizes, ", ") + "].exists(n, type(n) == double || type(n) == int && (n > 2147483647 || n < -2147483648))",
		}},
	}
}

// Normalize rewrites the JSON of a KaiwoJob or KaiwoService as admission does, so that it can be decoded into its Go type.
// Days in the duration become hours, and a size that is a number but no int32 becomes text.
func Normalize(data []byte) ([]byte, error) {
	changes, err := normalizations(data)
	if err != nil || len(changes) == 0 {
		return data, err
	}
	encoded, err := json.Marshal(changes)
	if err != nil {
		return nil, err
	}
	patch, err := patcher.DecodePatch(encoded)
	if err != nil {
		return nil, err
	}
	return patch.Apply(data)
}

// normalizations returns what Normalize changes, as a JSON patch.
func normalizations(data []byte) ([]jsonpatch.Operation, error) {
	var written struct {
		Spec writtenSpec `json:"spec"`
	}
	// A field of the wrong type stays empty here. The CRD or the full decoding reports it.
	_ = strictjson.UnmarshalCaseSensitivePreserveInts(data, &written)

	var changes []jsonpatch.Operation
	for _, size := range written.Spec.sizes() {
		text := string(size.value)
		isNumber := strings.IndexAny(text, "-0123456789") == 0
		if _, err := strconv.ParseInt(text, 10, 32); isNumber && err != nil {
			changes = append(changes, jsonpatch.NewOperation("replace", "/"+strings.ReplaceAll(size.path, ".", "/"), text))
		}
	}
	raw := string(written.Spec.Duration)
	if raw == "" || raw == "null" {
		return changes, nil
	}
	var text string
	_ = json.Unmarshal(written.Spec.Duration, &text) // What is not text stays empty, which is no duration.
	inHours, valid := withoutDays(text)
	if !valid {
		return nil, limits.Errors(field.ErrorList{field.Invalid(field.NewPath("spec", "duration"), strings.Trim(raw, `"`),
			"must be a time with a unit of s, m, h or d, such as 90m, 48h or 2d")})[0]
	}
	if inHours != text {
		changes = append(changes, jsonpatch.NewOperation("replace", "/spec/duration", inHours))
	}
	return changes, nil
}

// withoutDays returns a duration as Go reads it, so 1d12h gives 36h. One without days stays as it is.
func withoutDays(text string) (inHours string, valid bool) {
	if len(text) > maxDurationLength {
		return "", false
	}
	match := leadingDays.FindStringSubmatch(text)
	if match == nil {
		duration, err := time.ParseDuration(text)
		return text, err == nil && duration >= 0
	}
	days, _ := strconv.ParseFloat(match[1], 64) // The pattern has checked it.
	duration, err := time.ParseDuration(fmt.Sprintf("%.3fs%s", days*24*60*60, match[2]))
	// Zero minutes and seconds are left out.
	short := strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(duration.String())
	return short, err == nil
}
