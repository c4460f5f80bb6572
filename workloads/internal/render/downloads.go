package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
)

// maxPlanBytes keeps the plan below what Linux allows one environment variable.
const maxPlanBytes = 100 << 10

// fullHash is the length of a commit's hash that has not been cut short.
const fullHash = 40

var commitHash = regexp.MustCompile(`^[0-9a-fA-F]{7,40}$`)

// downloads is what must be fetched before the child is made. Reading it from the spec also checks it.
type downloads struct {
	download.Plan

	// secrets are those that the plan names, each once.
	secrets []download.Secret
	errs    field.ErrorList
}

// decodeEach decodes a list of the spec strictly, and checks each entry.
func decodeEach[T any](d *downloads, entries []runtime.RawExtension, at *field.Path, check func(*T, *field.Path)) []T {
	decoded := make([]T, len(entries))
	for i, entry := range entries {
		problems, err := strictjson.UnmarshalStrict(entry.Raw, &decoded[i])
		if err != nil {
			problems = []error{err}
		}
		for _, problem := range problems {
			d.refuse(at.Index(i), problem.Error()+"; `kubectl explain` lists the fields, and a credential is {secretName, secretKey}")
		}
		if len(problems) == 0 {
			check(&decoded[i], at.Index(i))
		}
	}
	return decoded
}

// refuse never quotes the value, which may be a credential in the wrong place.
func (d *downloads) refuse(at *field.Path, fix string) {
	d.errs = append(d.errs, field.Invalid(at, field.OmitValueType{}, fix))
}

func (d *downloads) require(given bool, at *field.Path, what string) {
	if !given {
		d.errs = append(d.errs, field.Required(at, what))
	}
}

// readSources reads data.download.
func (d *downloads) readSources(kinds map[string][]runtime.RawExtension, at *field.Path) {
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		switch entries := kinds[kind]; kind {
		case "s3":
			d.Sources.S3 = decodeEach(d, entries, at.Child(kind), d.checkS3)
		case "gcs":
			d.Sources.GCS = decodeEach(d, entries, at.Child(kind), func(s *download.GCS, at *field.Path) {
				d.checkSecret(s.ApplicationCredentials, at.Child("applicationCredentials"))
				d.checkBuckets(s.Buckets, at.Child("buckets"))
			})
		case "azureBlob":
			d.Sources.AzureBlob = decodeEach(d, entries, at.Child(kind), func(s *download.AzureBlob, at *field.Path) {
				d.require(s.ConnectionString != download.Secret{}, at.Child("connectionString"),
					"such as {secretName: azure, secretKey: cs}")
				d.checkSecret(s.ConnectionString, at.Child("connectionString"))
				d.checkBuckets(s.Containers, at.Child("containers"))
			})
		case "git":
			d.Sources.Git = decodeEach(d, entries, at.Child(kind), d.checkGit)
		default:
			if len(entries) > 0 {
				d.errs = append(d.errs, field.NotSupported(at, kind, []string{"s3", "gcs", "azureBlob", "git"}))
			}
		}
	}
}

// readRepos reads huggingFace.preCacheRepos.
func (d *downloads) readRepos(entries []runtime.RawExtension, at *field.Path) {
	d.Repos = decodeEach(d, entries, at, func(repo *download.Repo, at *field.Path) {
		if repo.RepoID = strings.TrimSpace(repo.RepoID); !download.IsRepoID(repo.RepoID) {
			d.refuse(at.Child("repoId"), "must be a model's name on the Hub, such as Qwen/Qwen3-8B")
		}
		for i, file := range repo.Files {
			if _, inside := download.Below(".", file); !inside || file == "" {
				d.refuse(at.Child("files").Index(i), "must be a path in the repository or a glob, such as config.json or *.safetensors")
			}
		}
	})
}

func (d *downloads) checkS3(s *download.S3, at *field.Path) {
	if _, err := download.ParseEndpoint(s.EndpointURL.URL); s.EndpointURL.URL != "" && err != nil {
		d.refuse(at.Child("endpointUrl"), err.Error())
	}
	d.checkSecret(s.EndpointURL.Secret, at.Child("endpointUrl"))
	d.checkSecret(s.AccessKeyID, at.Child("accessKeyId"))
	d.checkSecret(s.SecretKey, at.Child("secretKey"))
	d.checkBuckets(s.Buckets, at.Child("buckets"))
}

func (d *downloads) checkGit(s *download.Git, at *field.Path) {
	if _, err := download.ParseURL(s.Repository); strings.HasPrefix(s.Repository, "git@") || strings.HasPrefix(s.Repository, "ssh:") {
		d.refuse(at.Child("repository"), "SSH is not supported; give its https:// address, and a token if it is private")
	} else if err != nil {
		d.refuse(at.Child("repository"), err.Error())
	}
	if s.Commit != "" && !commitHash.MatchString(s.Commit) {
		d.refuse(at.Child("commit"), "must be 7 to 40 hexadecimal digits; a tag goes in branch")
	}
	if strings.ContainsAny(s.Branch, " :*?[\\^~\t\r\n") || strings.HasPrefix(s.Branch, "+") {
		d.refuse(at.Child("branch"), "must be the name of one branch or tag")
	}
	if len(s.Branch) == fullHash && commitHash.MatchString(s.Branch) {
		d.refuse(at.Child("branch"), "is the hash of a commit; give it as commit")
	}
	if _, inside := download.Below(".", strings.TrimLeft(s.Path, "/")); !inside {
		d.refuse(at.Child("path"), "must be a file or a folder in the repository")
	}
	d.checkSecret(s.Username, at.Child("username"))
	d.checkSecret(s.Token, at.Child("token"))
	d.checkTarget(&s.TargetPath, at)
}

func (d *downloads) checkBuckets(buckets []download.Bucket, at *field.Path) {
	d.require(len(buckets) > 0, at, "such as [{name: data, folders: [{path: train, targetPath: train}]}]")
	for i, bucket := range buckets {
		at := at.Index(i)
		if bucket.Name == "" || strings.ContainsAny(bucket.Name, "/: ") {
			d.refuse(at.Child("name"), "must be the name alone, with no scheme or path")
		}
		d.require(len(bucket.Files)+len(bucket.Folders) > 0, at.Child("folders"), "or files; [{path: .}] is all of it")
		for j, file := range bucket.Files {
			if strings.Trim(file.Path, "./") == "" || strings.HasSuffix(file.Path, "/") {
				d.refuse(at.Child("files").Index(j).Child("path"), "must be the key of one object; list a folder under folders")
			}
			d.checkTarget(&bucket.Files[j].TargetPath, at.Child("files").Index(j))
		}
		for j, folder := range bucket.Folders {
			if _, err := path.Match(folder.Glob, ""); err != nil {
				d.refuse(at.Child("folders").Index(j).Child("glob"), "must be a glob such as **/*.parquet")
			}
			d.checkTarget(&bucket.Folders[j].TargetPath, at.Child("folders").Index(j))
		}
	}
}

// checkTarget makes a targetPath relative to the volume. A slash at its end stays, since it marks a folder.
func (d *downloads) checkTarget(target *string, at *field.Path) {
	relative, inside := download.Below(d.Data.MountPath, *target)
	if !inside {
		d.refuse(at.Child("targetPath"), "must be inside the volume: a path from "+d.Data.MountPath+" on, with no / or .. in front")
	}
	if strings.HasSuffix(*target, "/") {
		relative += "/"
	}
	*target = relative
}

func (d *downloads) checkSecret(secret download.Secret, at *field.Path) {
	switch {
	case secret.SecretName+secret.SecretKey == "":
		if secret.File != "" && !path.IsAbs(secret.File) {
			d.refuse(at.Child("file"), "must be an absolute path, at which secretVolumes mounts it")
		}
	case len(validation.IsDNS1123Subdomain(secret.SecretName)) > 0:
		d.refuse(at.Child("secretName"), "must be the name of a Secret in this namespace")
	case len(validation.IsConfigMapKey(secret.SecretKey)) > 0:
		d.refuse(at.Child("secretKey"), "must be the name of a key in that Secret")
	case !slices.ContainsFunc(d.secrets, func(known download.Secret) bool { return known.Variable() == secret.Variable() }):
		d.secrets = append(d.secrets, secret)
	}
}

// finish returns all that is wrong with the downloads of a storage block.
func (d *downloads) finish(mode corev1.PersistentVolumeAccessMode, at *field.Path) field.ErrorList {
	if d.Sources.Empty() && len(d.Repos) == 0 {
		return d.errs
	}
	if mode == corev1.ReadOnlyMany {
		d.refuse(at.Child("accessMode"), "must allow writing, or nothing can be downloaded")
	}
	if size := len(d.encoded()); size > maxPlanBytes {
		d.refuse(at, fmt.Sprintf("its downloads take %d bytes to list, and may take %d; use folders and globs", size, maxPlanBytes))
	}
	return d.errs
}

// encoded returns the plan as a variable's value, in which the kubelet would replace $(NAME).
func (d *downloads) encoded() string {
	text, _ := json.Marshal(d.Plan) // Its fields are texts and a time.
	return strings.ReplaceAll(string(text), "$", `\u0024`)
}
