// Package limits checks text from users before it reaches a parser whose cost the text can choose, and makes such text safe to print.
// Every check takes time in proportion to the size of its input.
package limits

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	maxQuantityLength = 64
	maxExponent       = 99
)

// ParseQuantity is resource.ParseQuantity for text that cannot be trusted. It first bounds the length and the exponent, because
// Kubernetes computes every digit of a number such as 1e-999999999. An error completes a sentence about the text, without repeating it.
func ParseQuantity(text string) (resource.Quantity, error) {
	if len(text) > maxQuantityLength {
		return resource.Quantity{}, fmt.Errorf("must be a quantity of at most %d characters, such as 500m or 16Gi", maxQuantityLength)
	}
	if i := strings.LastIndexAny(text, "eE"); i >= 0 {
		// What is no number, as in 2Ei, gives 0 here. A number that is too long gives the nearest int.
		if exponent, _ := strconv.Atoi(text[i+1:]); exponent < -maxExponent || exponent > maxExponent {
			return resource.Quantity{}, fmt.Errorf("must be a quantity with an exponent from -%d to %[1]d, such as 500m or 16Gi",
				maxExponent)
		}
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return resource.Quantity{}, errors.New("must be a quantity, such as 500m or 16Gi")
	}
	return quantity, nil
}
