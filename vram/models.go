package vram

import (
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// Catalogue is what is known of vendors and their models, whether or not the cluster has them.
type Catalogue struct {
	// Resources has each vendor's usual resource name.
	Resources map[kaiwo.Vendor]corev1.ResourceName
	// Models maps values of the model label to their vendors.
	Models map[string]kaiwo.Vendor
	// Brands are the words in a product's name that do not say which model it is.
	Brands []string
}

var (
	// packaging matches the words for a form factor or a memory type. They do not make a different model, and none of
	// Kaiwo's labels records them.
	packaging  = regexp.MustCompile(`^(oam|pcie|sxm\d?|hbm\de?)$`)
	sizeInName = regexp.MustCompile(`^(\d{1,4})gb$`)
)

// ModelName turns a product's name into the form of a model label: "AMD Instinct MI300X" is
// mi300x, teslak80 is k80, and NVIDIA-A100-SXM4-80GB is a100 with a size of 80 GB.
func ModelName(product string, brands []string) (model string, bytes int64) {
	words := strings.FieldsFunc(strings.ToLower(product), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	var tokens []string
	for _, word := range words {
		for _, brand := range brands {
			word = strings.TrimPrefix(word, brand)
		}
		if size := sizeInName.FindStringSubmatch(word); size != nil {
			gigabytes, _ := strconv.ParseInt(size[1], 10, 64) // The pattern has checked it.
			bytes = gigabytes * 1e9
		} else if word != "" && !packaging.MatchString(word) {
			tokens = append(tokens, word)
		}
	}
	return strings.Join(tokens, "-"), bytes
}

// read returns the model and the size in a product name, as ModelName does. It also joins the words if the catalogue
// knows the model in that form, so that "Flex 170" becomes flex170.
func (c Catalogue) read(product string) (model string, bytes int64) {
	model, bytes = ModelName(product, c.Brands)
	if joined := strings.ReplaceAll(model, "-", ""); c.Models[joined] != "" {
		return joined, bytes
	}
	return model, bytes
}

// modelMatches reports whether a model is the wanted one or a variant of it. It compares whole words, so that h100
// matches h100-nvl and l4 does not match l40s.
func modelMatches(wanted, model string) bool {
	return strings.Contains("-"+model+"-", "-"+wanted+"-")
}

// vendorsOf lists the vendors of the wanted models. It ignores models that the catalogue does not know.
func (c Catalogue) vendorsOf(wanted []string) []kaiwo.Vendor {
	var vendors []kaiwo.Vendor
	for _, name := range wanted {
		for model, vendor := range c.Models {
			if modelMatches(name, model) {
				vendors = append(vendors, vendor)
			}
		}
	}
	return distinct(vendors)
}
