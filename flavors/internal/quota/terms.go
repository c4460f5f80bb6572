package quota

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// maxModels bounds the models in one guarantee.
const maxModels = 64

// Terms are what a team's ClusterQueue asks for in its annotations: a share or a guarantee, and limits on borrowing and lending.
type Terms struct {
	// Share is of nothing beside a guarantee, and then only says which flavors the queue lists.
	Share Share
	// GPUs is the guarantee, in physical GPUs by model.
	GPUs map[string]int64
	// Borrow and Lend are parts of the queue's own quota. Each is nil unless it is given.
	Borrow, Lend *Fraction
}

// Asks says whether a ClusterQueue has any of the annotations with which it asks Kaiwo to write its quota.
func Asks(queue *kueue.ClusterQueue) bool {
	return slices.ContainsFunc([]string{keys.QuotaShare, keys.QuotaGPUs, keys.QuotaBorrow, keys.QuotaLend}, func(key string) bool {
		_, found := queue.Annotations[key]
		return found
	})
}

// Asked reads the terms that a queue asks for.
func Asked(queue *kueue.ClusterQueue) (Terms, error) {
	terms, err := parse(queue.Annotations)
	if err == nil && (terms.Borrow != nil || terms.Lend != nil) && queue.Spec.CohortName == "" {
		err = fmt.Errorf("the annotations %s and %s need a cohort; set spec.cohortName, or remove them", keys.QuotaBorrow, keys.QuotaLend)
	}
	return terms, err
}

// InForce returns the terms by which a queue's quota is written. It returns nil if the queue asks for none, or none have been applied yet.
func InForce(queue *kueue.ClusterQueue) *Terms {
	_, hasShare := queue.Annotations[keys.QuotaShare]
	_, hasGPUs := queue.Annotations[keys.QuotaGPUs]
	clauses := strings.Split(queue.Annotations[keys.QuotaApplied], "; ")
	amount, flavors, _ := strings.Cut(clauses[0], " of ")
	annotations := map[string]string{keys.QuotaFlavors: flavors}
	if strings.Contains(amount, ":") {
		annotations[keys.QuotaGPUs] = amount
	} else {
		annotations[keys.QuotaShare] = amount
	}
	for _, clause := range clauses[1:] {
		word, limit, _ := strings.Cut(clause, " ")
		annotations[keys.Prefix+"quota-"+word] = limit
	}
	terms, err := parse(annotations)
	if err != nil || !hasShare && !hasGPUs {
		return nil
	}
	return &terms
}

// String returns the value of the annotation keys.QuotaApplied, such as "25% of mi300x-*" or "mi300x: 16; borrow 0%". InForce reads it.
func (t Terms) String() string {
	text := t.Share.String()
	if t.GPUs != nil {
		var models []string
		for _, model := range slices.Sorted(maps.Keys(t.GPUs)) {
			models = append(models, fmt.Sprintf("%s: %d", model, t.GPUs[model]))
		}
		text = strings.Join(models, ", ") + t.Share.ofFlavors()
	}
	if t.Borrow != nil {
		text += "; borrow " + t.Borrow.String()
	}
	if t.Lend != nil {
		text += "; lend " + t.Lend.String()
	}
	return text
}

// Limits returns what a queue with a nominal quota may borrow and lend. Each is nil unless the terms set it.
func (t Terms) Limits(nominal int64) (borrowing, lending *int64) {
	if t.Borrow != nil {
		borrowing = new(t.Borrow.of(nominal))
	}
	if t.Lend != nil {
		lending = new(t.Lend.of(nominal))
	}
	return borrowing, lending
}

func parse(annotations map[string]string) (Terms, error) {
	var terms Terms
	var amountErr, flavorsErr, borrowErr, lendErr error
	share, hasShare := annotations[keys.QuotaShare]
	switch gpus, hasGPUs := annotations[keys.QuotaGPUs]; {
	case hasShare && hasGPUs:
		amountErr = fmt.Errorf("it has both %s and %s; remove one", keys.QuotaShare, keys.QuotaGPUs)
	case hasShare:
		terms.Share.part, amountErr = parsePart(keys.QuotaShare, share, "the whole cluster")
	case hasGPUs:
		terms.GPUs, amountErr = parseGPUs(gpus)
	default:
		amountErr = errors.New("limits apply only to quota that Kaiwo writes; add " + keys.QuotaShare + " or " + keys.QuotaGPUs)
	}
	terms.Share.flavors, flavorsErr = parseFlavors(annotations[keys.QuotaFlavors])
	if text, found := annotations[keys.QuotaBorrow]; found {
		terms.Borrow = &Fraction{}
		*terms.Borrow, borrowErr = parseFraction(keys.QuotaBorrow, text)
	}
	if text, found := annotations[keys.QuotaLend]; found {
		terms.Lend = &Fraction{}
		*terms.Lend, lendErr = parsePart(keys.QuotaLend, text, "its own quota")
	}
	return terms, cmp.Or(amountErr, flavorsErr, borrowErr, lendErr)
}

// parsePart reads a fraction that cannot be more than some whole.
func parsePart(annotation, text, whole string) (Fraction, error) {
	part, err := parseFraction(annotation, text)
	if part.numerator > part.denominator {
		err = fmt.Errorf("the annotation %s is %s, more than %s; write at most 100%%", annotation, part, whole)
	}
	return part, err
}

var (
	modelAndCount = regexp.MustCompile(`^([^:=]{1,100})[:=][\s\p{Zs}"']*(\d{1,7})[\s\p{Zs}"']*$`)
	resourceName  = regexp.MustCompile(`(?i)^["'\s]*(cpus?|gpus?|memory|pods|ephemeral-storage|[a-z0-9.-]+\.[a-z]+/\S+)["'\s]*$`)
	catalogue     = inspect.New(settings.Default()).Catalogue()
)

// parseGPUs reads the value of the annotation keys.QuotaGPUs. It also takes JSON, and YAML with one model to a line.
func parseGPUs(text string) (map[string]int64, error) {
	const fix = `write models and whole numbers of GPUs, such as "mi300x: 16, h100: 8"`
	gpus := map[string]int64{}
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(",;{}\n", r) }) {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		match := modelAndCount.FindStringSubmatch(item)
		if match == nil {
			return nil, fmt.Errorf("the annotation %s has %.40q; %s", keys.QuotaGPUs, item, fix)
		}
		model, size := catalogue.Model(match[1])
		_, repeated := gpus[model]
		switch {
		case resourceName.MatchString(match[1]):
			return nil, fmt.Errorf("the annotation %s has %.40q, which names a resource; %s. CPU and memory come with the GPUs",
				keys.QuotaGPUs, item, fix)
		case model == "" || repeated || len(gpus) == maxModels:
			return nil, fmt.Errorf("the annotation %s has %.40q; name up to %d models, each once", keys.QuotaGPUs, item, maxModels)
		case size > 0:
			return nil, fmt.Errorf("the annotation %s has %.40q; write the model as %s, and pick its size with %s",
				keys.QuotaGPUs, item, model, keys.QuotaFlavors)
		}
		gpus[model], _ = strconv.ParseInt(match[2], 10, 64) // The pattern has checked it.
	}
	if len(gpus) == 0 {
		return nil, fmt.Errorf("the annotation %s is empty; %s", keys.QuotaGPUs, fix)
	}
	return gpus, nil
}
