// Package submit makes the KaiwoJob of `kaiwo run`, from flags or from a file.
package submit

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/manifest"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/work"
)

// Flags describe a job. The operator's webhook checks their values.
type Flags struct {
	Image, VRAM, Vendor, Queue, Priority, Storage, StorageClass string
	GPUs, Nodes                                                 int32
	Models, Env, SecretEnv                                      []string
	Stdin, TTY                                                  bool
	// Sized is the request that was worked out for a model. It takes the place of VRAM and GPUs.
	Sized *kaiwo.GPUResources
	Cache Cache
}

// Cache is a model to fetch before the job starts. Without a Repo there is none.
type Cache struct {
	Repo  download.Repo
	Bytes int64
	// Claim names an existing one to fetch it into.
	Claim string
}

// Job returns the KaiwoJob that runs a command. Without one it runs the image's own, or a shell if it is interactive.
func (f Flags) Job(name string, command []string) (*unstructured.Unstructured, error) {
	job := &kaiwo.KaiwoJob{ObjectMeta: metav1.ObjectMeta{Name: name}}
	spec := &job.Spec
	spec.Image, spec.ClusterQueue, spec.PriorityClass, spec.Nodes, spec.GPUResources = f.Image, f.Queue, f.Priority, f.Nodes, f.request()
	if len(command) > 0 {
		spec.Entrypoint = Script(command)
	} else if f.Stdin {
		spec.Entrypoint = `exec "$(command -v bash || echo sh)"`
	}
	switch {
	case f.TTY && !f.Stdin:
		return nil, errors.New("-t needs -i")
	case f.Stdin && f.Nodes > 1:
		return nil, errors.New("-i is for one pod; with --nodes, use `kaiwo exec`")
	case f.TTY:
		job.Annotations = map[string]string{keys.Interactive: keys.WithTerminal}
	case f.Stdin:
		job.Annotations = map[string]string{keys.Interactive: keys.WithStdin}
	}
	var err error
	if spec.Env, err = f.variables(); err != nil {
		return nil, err
	}
	spec.Storage = f.storage()
	return Manifest(job)
}

// Manifest returns a job as a user would write it.
func Manifest(job *kaiwo.KaiwoJob) (*unstructured.Unstructured, error) {
	job.SetGroupVersionKind(kaiwo.GroupVersion.WithKind(work.JobKind))
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(job)
	delete(fields, "status")
	return &unstructured.Unstructured{Object: fields}, err
}

// storage returns nil if no flag asks for a volume.
func (f Flags) storage() *kaiwo.Storage {
	storage := &kaiwo.Storage{StorageEnabled: true, StorageClassName: f.StorageClass}
	if f.Storage != "" {
		storage.Data = &kaiwo.DataVolume{Volume: kaiwo.Volume{StorageSize: new(intstr.FromString(f.Storage))}}
	}
	if f.Cache.Claim != "" {
		storage.HuggingFace = &kaiwo.HuggingFaceVolume{Volume: kaiwo.Volume{ClaimName: f.Cache.Claim}}
	}
	if f.Cache.Repo.RepoID != "" {
		// The file system takes some of it, and libraries put more beside the model.
		size := intstr.FromString(fmt.Sprintf("%dGi", (f.Cache.Bytes+f.Cache.Bytes/8)>>30+2))
		repo, _ := json.Marshal(f.Cache.Repo) // Texts always encode.
		storage.HuggingFace = cmp.Or(storage.HuggingFace, &kaiwo.HuggingFaceVolume{Volume: kaiwo.Volume{StorageSize: &size}})
		storage.HuggingFace.PreCacheRepos = []runtime.RawExtension{{Raw: repo}}
	}
	if storage.Data == nil && storage.HuggingFace == nil {
		return nil
	}
	if f.Nodes <= 1 {
		// Most storage classes can serve no other mode.
		storage.AccessMode = corev1.ReadWriteOnce
	}
	return storage
}

func (f Flags) variables() (env []corev1.EnvVar, _ error) {
	for _, given := range f.SecretEnv {
		name, source, _ := strings.Cut(given, "=")
		secret, key, _ := strings.Cut(source, ":")
		if name == "" || secret == "" || key == "" {
			// What was given is not shown, since it may be the secret itself.
			return nil, errors.New("--env-secret must be NAME=SECRET:KEY, with the name of a Secret and of a key in it")
		}
		env = append(env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key},
		}})
	}
	for _, given := range f.Env {
		key, value, found := strings.Cut(given, "=")
		if !found {
			if value, found = os.LookupEnv(key); !found {
				return nil, fmt.Errorf("--env %s is not NAME=VALUE, and no variable of that name is set here", given)
			}
		}
		// The kubelet would replace $(NAME) and $$.
		env = append(env, corev1.EnvVar{Name: key, Value: strings.NewReplacer("$$", "$$$$", "$(", "$$(").Replace(value)})
	}
	return env, nil
}

// request returns nil if no flag asks for GPUs.
func (f Flags) request() *kaiwo.GPUResources {
	if f.Sized != nil {
		request := *f.Sized
		request.Vendor, request.Models = f.Vendor, f.Models
		return &request
	}
	if f.VRAM == "" && f.GPUs == 0 && f.Vendor == "" && len(f.Models) == 0 {
		return nil
	}
	request := &kaiwo.GPUResources{Vendor: f.Vendor, Models: f.Models}
	if f.VRAM != "" {
		request.TotalVRAM = new(intstr.FromString(f.VRAM))
	}
	if f.GPUs != 0 {
		request.Count = &f.GPUs
	} else if f.VRAM == "" {
		request.Count = new(int32(1))
	}
	return request
}

// Script returns the entrypoint that runs a command with exactly these arguments.
func Script(command []string) string {
	var script strings.Builder
	script.WriteString("exec")
	for _, word := range command {
		script.WriteString(" '")
		for len(word) > 0 {
			letter, size := utf8.DecodeRuneInString(word)
			switch {
			case letter == '\'':
				script.WriteString(`'\''`)
			case letter == '\r', letter == utf8.RuneError && size == 1:
				// An entrypoint's line ends are tidied, and JSON holds only UTF-8.
				fmt.Fprintf(&script, `'"$(printf '\%03o')"'`, word[0])
			default:
				script.WriteRune(letter)
			}
			word = word[size:]
		}
		script.WriteString("'")
	}
	return script.String()
}

// FromFile returns the one KaiwoJob of a file, with every field as it is written.
func FromFile(name string, stdin io.Reader) (*unstructured.Unstructured, error) {
	objects, err := manifest.Read([]string{name}, stdin)
	if err != nil {
		return nil, err
	}
	if len(objects) != 1 || objects[0].Kind != work.JobKind {
		return nil, fmt.Errorf("%s must hold one KaiwoJob and nothing else; use `kubectl apply` and `kaiwo logs -f` for more", name)
	}
	return objects[0].Unstructured()
}
