package parent

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// DownloadName returns the name of the Job that downloads the parent's data.
// A long one is cut, and gets a hash so that it stays distinct.
func (p *Parent) DownloadName() string {
	name := p.GetName()
	if room := validation.LabelValueMaxLength - len(keys.DownloadSuffix); len(name) > room {
		hash := Hash(name)[:8]
		name = strings.TrimRight(name[:room-len(hash)], ".-") + hash
	}
	return name + keys.DownloadSuffix
}

// DownloadRunID returns the run ID of that Job and its pods. It is not the parent's own, so that nothing takes them for the workload's.
func (p *Parent) DownloadRunID() string {
	return p.RunID() + keys.DownloadSuffix
}

// DownloadHash changes with any edit that gives the parent other data to download. It is empty if there is none.
func (p *Parent) DownloadHash() string {
	storage := p.Spec.Storage
	if storage == nil || !storage.StorageEnabled {
		return ""
	}
	entries := 0
	if storage.HuggingFace != nil {
		entries = len(storage.HuggingFace.PreCacheRepos)
	}
	if storage.Data != nil {
		for _, sources := range storage.Data.Download {
			entries += len(sources)
		}
	}
	if entries == 0 {
		return ""
	}
	return Hash(storage)
}
