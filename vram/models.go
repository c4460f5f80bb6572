package vram

import (
	"cmp"
	"regexp"
	"slices"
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
	// Products has the names that drivers give to cards, and Aliases gives the model for other names. The keys are from NameKey.
	Products map[string]NamedProduct
	Aliases  map[string]string
}

// Product is one model without its variants, such as h200 and not h200-nvl.
type Product struct {
	Model string `json:"model"`
	// MinGiB and MaxGiB tell a whole GPU from the model's other sizes. Zero is no bound.
	MinGiB int64 `json:"minGiB,omitempty"`
	MaxGiB int64 `json:"maxGiB,omitempty"`
}

// NamedProduct is what a product's name stands for.
type NamedProduct struct {
	Product

	// Bytes is the size in the name, if it has one and that is of the GPU's memory.
	Bytes int64
}

var (
	// packaging matches the words for a form factor or a memory type. They do not make a different model, and none of
	// Kaiwo's labels records them.
	packaging  = regexp.MustCompile(`^(oam|pcie|sxm\d?|hbm\de?)$`)
	sizeInName = regexp.MustCompile(`^(\d{1,4})gb$`)
	// afterModel matches the packaging and the size that may follow a model, run together. Its group is the gigabytes, which have two
	// digits or more so that sxm216gb is an SXM2 of 16 and sxm40gb is no SXM4.
	afterModel = regexp.MustCompile(`^(?:oam|pcie|sxm[2-6]?)?(?:([1-9]\d\d?)gb?)?(?:oam|pcie|sxm[2-6]?|hbm[23]e?)*$`)
	// ending matches the words that AMD and Intel put after a model, with or without spaces.
	ending     = regexp.MustCompile(`(-?(graphics|oam|mcm|vf|hf))+$`)
	trademarks = strings.NewReplacer("(r)", " ", "(tm)", " ")
)

func wordsOf(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
}

// ModelName turns a product's name into the form of a model label: "AMD Instinct MI300X" is
// mi300x, teslak80 is k80, and NVIDIA-A100-SXM4-80GB is a100 with a size of 80 GB.
func ModelName(product string, brands []string) (model string, bytes int64) {
	var tokens []string
	for _, word := range wordsOf(product) {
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

// NameKey returns the letters and digits of a name in lower case, without the brands at its start. It is the same however the name
// is typed. Unlike ModelName it keeps every later word, so an RTX PRO 6000 is no RTX 6000.
func NameKey(name string, brands []string) string {
	key := strings.Join(wordsOf(name), "")
	for before := ""; key != before; {
		before = key
		for _, brand := range brands {
			key = strings.TrimPrefix(key, brand)
		}
	}
	return key
}

// Model returns the value of the model label for a name as people type it, and any size in the name.
func (c Catalogue) Model(name string) (model string, bytes int64) {
	named, _ := c.read(name)
	return named.Model, named.Bytes
}

// read works out what a name stands for. It is exact if it is a product's name, and not just a model's: it has a brand, is one
// that a driver gives, or says SXM, which rules out a variant such as NVL.
func (c Catalogue) read(name string) (named NamedProduct, exact bool) {
	name = trademarks.Replace(strings.ToLower(name))
	key := NameKey(name, c.Brands)
	branded := key != NameKey(name, nil)
	exact = branded || strings.Contains(key, "sxm")
	if product, found := c.Products[key]; found {
		return product, branded || key != joined(product.Model)
	}
	if model, found := c.Aliases[key]; found {
		return NamedProduct{Product: Product{Model: model}}, false
	}
	named.Model, named.Bytes = ModelName(name, c.Brands)
	named.Model = ending.ReplaceAllString(named.Model, "")
	key = joined(named.Model)
	if c.Models[named.Model] == "" {
		for model := range c.Models {
			// Take the least of any that differ only in their hyphens, so that the answer is always the same.
			if joined(model) == key && (c.Models[named.Model] == "" || model < named.Model) {
				named.Model = model
			}
		}
	}
	named.Model = cmp.Or(c.Aliases[key], named.Model)
	if c.Models[named.Model] == "" {
		if model, bytes := c.cutModel(key); model != "" {
			named.Model, named.Bytes = model, cmp.Or(bytes, named.Bytes)
		}
	}
	return named, exact
}

// cutModel reads a key that runs a known model together with its packaging or size, such as a10080gb. It takes the longest model that
// fits, and returns "" if none does.
func (c Catalogue) cutModel(key string) (model string, bytes int64) {
	for known := range c.Models {
		rest, starts := strings.CutPrefix(key, joined(known))
		if !starts || cmp.Or(cmp.Compare(len(joined(known)), len(joined(model))), cmp.Compare(model, known)) < 0 {
			continue
		}
		if match := afterModel.FindStringSubmatch(rest); match != nil {
			gigabytes, _ := strconv.ParseInt(match[1], 10, 64) // No size gives zero.
			model, bytes = known, gigabytes*1e9
		}
	}
	return model, bytes
}

func joined(model string) string { return strings.ReplaceAll(model, "-", "") }

// ModelMatches reports whether a model is the wanted one or a variant of it. The wanted one must be a run of the model's whole words,
// with or without hyphens: h100 matches h100-nvl, rtx4090 matches rtx-4090, and l4 does not match l40s.
func ModelMatches(wanted, model string) bool {
	wanted = joined(wanted)
	for more := wanted != ""; more; _, model, more = strings.Cut(model, "-") {
		rest := wanted
		for word := range strings.SplitSeq(model, "-") {
			var follows bool
			if rest, follows = strings.CutPrefix(rest, word); !follows {
				break
			} else if rest == "" {
				return true
			}
		}
	}
	return false
}

// isAlone reports whether the catalogue knows a product, and no other size or variant of its model.
func (c Catalogue) isAlone(product Product) bool {
	for model := range c.Models {
		if model != product.Model && ModelMatches(product.Model, model) {
			return false
		}
	}
	return c.Models[product.Model] != "" && !product.hasSize()
}

func (p Product) hasSize() bool { return p.MinGiB > 0 || p.MaxGiB > 0 }

// is reports whether a device is this product, or a part of one. A part does not show the size of its card.
func (p Product) is(device Device) bool {
	return joined(p.Model) == joined(device.Model) &&
		(device.Kind != kaiwo.Whole || device.GiB >= p.MinGiB && device.GiB <= cmp.Or(p.MaxGiB, device.GiB))
}

// among returns the request with only those of its products that the pod could get from the pools. The name of another stands for its
// model's variants too, as "NVIDIA H100" does for most who write it.
func (r Request) among(pools []Pool) Request {
	r.Products = slices.DeleteFunc(slices.Clone(r.Products), func(product Product) bool {
		return !slices.ContainsFunc(pools, func(pool Pool) bool {
			return pool.Barred == nil && pool.Device.Kind == r.Kind && product.is(pool.Device)
		})
	})
	return r
}

// accepts reports whether a device is of a model that the request names.
func (r Request) accepts(device Device) bool {
	if len(r.Models) == 0 || slices.ContainsFunc(r.Products, func(product Product) bool { return product.is(device) }) {
		return true
	}
	return slices.ContainsFunc(r.Models, func(wanted string) bool {
		return ModelMatches(wanted, device.Model) && !slices.ContainsFunc(r.Products, func(p Product) bool { return p.Model == wanted })
	})
}

// vendorsOf lists the vendors of the wanted models. It ignores models that the catalogue does not know.
func (c Catalogue) vendorsOf(wanted []string) []kaiwo.Vendor {
	var vendors []kaiwo.Vendor
	for _, name := range wanted {
		for model, vendor := range c.Models {
			if ModelMatches(name, model) {
				vendors = append(vendors, vendor)
			}
		}
	}
	return distinct(vendors)
}
