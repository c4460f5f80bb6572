package inspect

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// draDriver is a vendor's driver for Dynamic Resource Allocation.
type draDriver struct {
	name string
	// classes are the DeviceClasses that it installs.
	classes []string
	// read describes one device, and may leave its model or size zero. The class is empty if no claim of ours could get the device.
	read func(published, evidence) (device vram.Device, integrated bool)
}

const (
	// quotaSuffix makes of a DeviceClass the resource under which Kueue is to count its devices.
	quotaSuffix    = "/dra"
	templatePrefix = "kaiwo-"
)

// DeviceClasses lists those of every vendor's DRA driver.
func DeviceClasses() []string {
	var classes []string
	for _, v := range vendors {
		classes = append(classes, v.dra.classes...)
	}
	return classes
}

// QuotaName is the resource that stands for the devices of a class, in quota and wherever Kaiwo counts them.
func QuotaName(class string) corev1.ResourceName {
	return corev1.ResourceName(class + quotaSuffix)
}

// ClassOf is the reverse of QuotaName. It returns nothing for any other resource.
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

// TemplateName names the ResourceClaimTemplate for so many devices. Pods that claim the same share one.
func TemplateName(class string, count int64) string {
	return fmt.Sprintf("%s%d-%s", templatePrefix, count, class)
}

// ParseTemplateName is the reverse of TemplateName. The count is zero for any other name.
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
