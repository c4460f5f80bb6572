package inspect

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// draDriver describes a vendor's driver for Dynamic Resource Allocation (DRA).
type draDriver struct {
	name string
	// classes are the DeviceClasses that it installs.
	classes []string
	// read describes one device of a ResourceSlice, and reports whether it is an integrated GPU. It may leave the model
	// or size zero. It leaves the class empty if no ResourceClaim that Kaiwo makes could get the device.
	read func(publishedDevice, nodeInfo) (device vram.Device, integrated bool)
}

const (
	// quotaSuffix is appended to a DeviceClass to name the resource under which Kueue counts its devices.
	quotaSuffix    = "/dra"
	templatePrefix = "kaiwo-"
)

// DeviceClasses lists the DeviceClasses of every vendor's DRA driver.
func DeviceClasses() []string {
	var classes []string
	for _, v := range vendors {
		classes = append(classes, v.dra.classes...)
	}
	return classes
}

// QuotaName returns the resource name that stands for the devices of a DeviceClass, in quota and wherever Kaiwo counts them.
func QuotaName(class string) corev1.ResourceName {
	return corev1.ResourceName(class + quotaSuffix)
}

// ClassOf returns the DeviceClass for a resource name that QuotaName made, and "" for any other resource.
func ClassOf(name corev1.ResourceName) string {
	if class, found := strings.CutSuffix(string(name), quotaSuffix); found && vendorOfClass(class) != nil {
		return class
	}
	return ""
}

// ClassesOf lists the DeviceClasses of a DRA driver, if it is a known one for GPUs.
func ClassesOf(driver string) []string {
	if v := vendorOfDriver(driver); v != nil {
		return v.dra.classes
	}
	return nil
}

// DriverOf names a vendor's DRA driver, if it has one.
func DriverOf(name kaiwo.Vendor) string {
	return vendorNamed(name).dra.name
}

// TemplateName returns the name of the ResourceClaimTemplate for count devices of a class. Pods that claim the same
// devices share one template.
func TemplateName(class string, count int64) string {
	return fmt.Sprintf("%s%d-%s", templatePrefix, count, class)
}

// ParseTemplateName returns the class and count in a name that TemplateName made. The count is zero for any other name.
func ParseTemplateName(name string) (class string, count int64) {
	number, class, _ := strings.Cut(strings.TrimPrefix(name, templatePrefix), "-")
	if count = positive(number); vendorOfClass(class) == nil || name != TemplateName(class, count) {
		return "", 0
	}
	return class, count
}

func vendorOfClass(class string) *vendor {
	return vendorWhere(func(v *vendor) bool { return slices.Contains(v.dra.classes, class) })
}

func vendorOfDriver(driver string) *vendor {
	return vendorWhere(func(v *vendor) bool { return driver != "" && v.dra.name == driver })
}
