package vram

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Amounts holds an amount of each resource: CPU in millicores, and every other resource in its own unit.
type Amounts map[corev1.ResourceName]int64

// Unlimited is the largest amount. It is small enough that adding two amounts cannot overflow.
const Unlimited = 1 << 61

// AmountOf converts a quantity of the named resource to an amount between 0 and Unlimited.
func AmountOf(name corev1.ResourceName, quantity resource.Quantity) int64 {
	// The comparison is approximate, because an exact one with 1e999999999 would take minutes.
	approximate := quantity.AsApproximateFloat64()
	switch {
	case quantity.Sign() <= 0:
		return 0
	case name == corev1.ResourceCPU && approximate*1000 < Unlimited:
		return quantity.MilliValue()
	case name != corev1.ResourceCPU && approximate < Unlimited:
		return quantity.Value()
	}
	return Unlimited
}

// AmountsOf converts a resource list, leaving out what is zero.
func AmountsOf(resources corev1.ResourceList) Amounts {
	amounts := make(Amounts, len(resources))
	for name, quantity := range resources {
		if amount := AmountOf(name, quantity); amount > 0 {
			amounts[name] = amount
		}
	}
	return amounts
}

// Quantities converts the amounts back to a resource list.
func (a Amounts) Quantities() corev1.ResourceList {
	list := make(corev1.ResourceList, len(a))
	for name, amount := range a {
		list[name] = quantityOf(name, amount)
	}
	return list
}

// Sum adds two amounts, stopping at Unlimited.
func Sum(a, b int64) int64 {
	return min(a+b, Unlimited)
}

// quantityOf converts an amount back to a quantity.
func quantityOf(name corev1.ResourceName, amount int64) resource.Quantity {
	switch {
	case name == corev1.ResourceCPU:
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	case inBytes(name):
		return *resource.NewQuantity(amount, resource.BinarySI)
	}
	return *resource.NewQuantity(amount, resource.DecimalSI)
}

// formatAmount prints an amount for a message. Byte amounts of 1Gi or more are printed in Gi.
func formatAmount(name corev1.ResourceName, amount int64) string {
	if inBytes(name) && amount >= gib {
		return formatSize(amount)
	}
	quantity := quantityOf(name, amount)
	return quantity.String()
}

// inBytes reports whether the resource is measured in bytes.
func inBytes(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage ||
		strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}
