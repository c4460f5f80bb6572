// Package download is the contract between the operator and kaiwo-fetch: the plan that one gives, and the progress that the other
// reports. The sources have the fields that manifests give them under spec.storage.
package download

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	strictjson "sigs.k8s.io/json"
)

// PlanVariable is the environment variable in which kaiwo-fetch gets its Plan, as JSON.
const PlanVariable = "KAIWO_DOWNLOADS"

// The exit codes of kaiwo-fetch. It has also written the cause to its termination message.
const (
	// ExitRefused is for a failure that would happen again, such as a missing file.
	ExitRefused = 1
	// ExitTryAgain is for one that may pass, such as a server that is down.
	ExitTryAgain = 3
)

// Plan is all that one workload needs fetched. It names secrets, and holds none.
type Plan struct {
	Data    Volume  `json:"data,omitzero"`
	Sources Sources `json:"sources,omitzero"`

	Cache Volume `json:"cache,omitzero"`
	Repos []Repo `json:"repos,omitempty"`

	// Submitted is when the workload was made. A file that has been written since then may be its own work, such as a checkpoint.
	Submitted time.Time `json:"submitted,omitzero"`
}

// Volume is a PersistentVolumeClaim and where it is mounted.
type Volume struct {
	Claim     string `json:"claim"`
	MountPath string `json:"mountPath"`
}

// Sources is the field data.download.
type Sources struct {
	S3        []S3        `json:"s3,omitempty"`
	GCS       []GCS       `json:"gcs,omitempty"`
	AzureBlob []AzureBlob `json:"azureBlob,omitempty"`
	Git       []Git       `json:"git,omitempty"`
}

// Empty says whether there is no source.
func (s Sources) Empty() bool {
	return len(s.S3)+len(s.GCS)+len(s.AzureBlob)+len(s.Git) == 0
}

// S3 is an S3 server. Requests are signed if both keys are given.
type S3 struct {
	EndpointURL Endpoint `json:"endpointUrl,omitzero"`
	AccessKeyID Secret   `json:"accessKeyId,omitzero"`
	SecretKey   Secret   `json:"secretKey,omitzero"`
	Buckets     []Bucket `json:"buckets,omitempty"`
}

// GCS is Google Cloud Storage, as one service account sees it, or as anybody does.
type GCS struct {
	ApplicationCredentials Secret   `json:"applicationCredentials,omitzero"`
	Buckets                []Bucket `json:"buckets,omitempty"`
}

// AzureBlob is one Azure storage account.
type AzureBlob struct {
	ConnectionString Secret   `json:"connectionString,omitzero"`
	Containers       []Bucket `json:"containers,omitempty"`
}

// Bucket lists what to fetch from a bucket, or from a container of Azure's.
type Bucket struct {
	Name    string   `json:"name"`
	Files   []File   `json:"files,omitempty"`
	Folders []Folder `json:"folders,omitempty"`
}

// File is one object, and where in the volume it goes.
type File struct {
	Path       string `json:"path"`
	TargetPath string `json:"targetPath,omitempty"`
}

// Folder is the objects below a path that match a glob, and where in the volume they go.
type Folder struct {
	Path       string `json:"path"`
	TargetPath string `json:"targetPath,omitempty"`
	Glob       string `json:"glob,omitempty"`
}

// Git is a file or a folder of a repository, by default all of it.
type Git struct {
	Repository string `json:"repository"`
	Branch     string `json:"branch,omitempty"`
	Commit     string `json:"commit,omitempty"`
	Username   Secret `json:"username,omitzero"`
	Token      Secret `json:"token,omitzero"`
	Path       string `json:"path,omitempty"`
	TargetPath string `json:"targetPath,omitempty"`
}

// Repo is an entry of huggingFace.preCacheRepos. Files are names or globs; without any, all are fetched.
type Repo struct {
	RepoID string   `json:"repoId"`
	Files  []string `json:"files,omitempty"`
}

// Secret is a key of a Secret, or else a file in the download's container. The zero value stands for none.
type Secret struct {
	SecretName string `json:"secretName,omitempty"`
	SecretKey  string `json:"secretKey,omitempty"`
	File       string `json:"file,omitempty"`
}

// Variable is the environment variable in which the kubelet gives kaiwo-fetch the key's value. The operator never reads a Secret.
func (s Secret) Variable() string {
	hash := sha256.Sum256([]byte(s.SecretName + "/" + s.SecretKey))
	return fmt.Sprintf("KAIWO_SECRET_%X", hash[:8])
}

// Endpoint is a URL, which older manifests keep in a secret.
type Endpoint struct {
	URL    string
	Secret Secret
}

// UnmarshalJSON takes a text or a secret.
func (e *Endpoint) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &e.URL) == nil {
		return nil
	}
	if unknown, err := strictjson.UnmarshalStrict(data, &e.Secret); err != nil || len(unknown) > 0 {
		return errEndpointForm
	}
	return nil
}

// MarshalJSON gives the form that was read.
func (e Endpoint) MarshalJSON() ([]byte, error) {
	if e.URL != "" {
		return json.Marshal(e.URL)
	}
	return json.Marshal(e.Secret)
}
