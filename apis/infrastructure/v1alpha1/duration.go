package v1alpha1

import "time"

// Duration is a time such as 90s, 15m or 1h30m. It stays text, so that no stored value can fail to decode.
//
// +kubebuilder:validation:MaxLength=24
// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')",message="must be a time with a unit of s, m or h, such as 90s, 15m or 48h"
type Duration string

// Value returns the parsed duration.
func (d Duration) Value() time.Duration {
	value, _ := time.ParseDuration(string(d)) // The API server checks the form.
	return value
}
