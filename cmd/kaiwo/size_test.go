package main

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/sizing"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sources"
)

const llama8B = `{"model_type": "llama", "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_size": 4096,
	"max_position_embeddings": 131072}`

// useHub starts a Hub with org/llama, whose weights can be listed and not fetched. There is no cluster.
func useHub(t *testing.T, gated bool) *sources.Hub {
	t.Helper()
	hub := sources.StartHub(t, sources.Loopback)
	hub.Put("org/llama", sources.Model{
		Gated: gated, Files: map[string]string{"config.json": llama8B},
		Sizes: map[string]int64{"model.safetensors": 15 << 30, "original/consolidated.pth": 15 << 30},
	})
	for name, value := range map[string]string{
		"HF_ENDPOINT": hub.URL, "HF_TOKEN": "", "HUGGING_FACE_HUB_TOKEN": "", "HF_TOKEN_PATH": "", "HF_HOME": t.TempDir(),
		"KUBECONFIG": save(t, "{apiVersion: v1, kind: Config, current-context: none}"), "KUBERNETES_SERVICE_HOST": "",
	} {
		t.Setenv(name, value)
	}
	return hub
}

func TestSizeFromTheHub(t *testing.T) {
	g, hub := NewWithT(t), useHub(t, false)
	result := execute("", "size", "https://huggingface.co/org/llama", "--context", "8K", "--concurrency", "4")
	g.Expect(result).To(And(HaveField("Code", 0), HaveField("Stderr", ContainSubstring("cannot say where it fits"))))
	g.Expect(result.Stdout).To(And(
		MatchRegexp(`GPUS +WEIGHTS +KV CACHE +OVERHEAD +UNUSED +PER GPU +IN ALL\n +1 +15.0Gi +4.0Gi +7.5Gi +2.9Gi +29.4Gi +29.4Gi\n`),
		ContainSubstring("--max-model-len 8192"),
		HaveSuffix("gpuResources:\n    totalVram: 30Gi\n    allowedCounts: [1, 2, 4, 8]\n    minVramPerGpu: 19Gi\n")))
	g.Expect(hub.Requests("/resolve/")).To(ConsistOf(HaveField("URL.Path", HaveSuffix("/config.json"))))
}

func TestSizeOfAFolderOnSavedNodes(t *testing.T) {
	g, folder := NewWithT(t), t.TempDir()
	useHub(t, false)
	g.Expect(os.WriteFile(filepath.Join(folder, "config.json"), []byte("\uFEFF"+llama8B+"\r\n"), 0o600)).To(Succeed())
	pointer := "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 16106127360\n"
	g.Expect(os.WriteFile(filepath.Join(folder, "model.safetensors"), []byte(pointer), 0o600)).To(Succeed())

	// The request for the usual GPU would rule these out, since the model needs four of them.
	small := save(t, documents(t, fleet.NVIDIA("l4", "NVIDIA-L4", 23034, 4).Node()))
	report := decoded[sizing.Report](t, execute("", "size", folder, "--nodes", small, "-o", "json"))
	g.Expect(report.Fit).To(HaveField("Choice.Count", int32(4)))
	request, err := yaml.Marshal(report.GPUResources)
	g.Expect(err).NotTo(HaveOccurred())
	pasted, err := yaml.YAMLToJSON(request)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(execute(kaiwoJob("gpuResources: "+string(pasted)), "explain", "-f", "-", "--nodes", small)).
		To(HaveField("Stdout", ContainSubstring("It gets 4 × nvidia.com/gpu")))

	g.Expect(execute("", "size", filepath.Dir(folder))).To(HaveField("Stderr", ContainSubstring("one model, such as "+folder)))
	index := `{"metadata": {"total_size": 32212254720}, "weight_map": {"a": "model.safetensors"}}`
	g.Expect(os.WriteFile(filepath.Join(folder, "model.safetensors.index.json"), []byte(index), 0o600)).To(Succeed())
	g.Expect(execute("", "size", folder, "--nodes", small)).To(HaveField("Stdout", ContainSubstring("30.0 GiB")), "It is half there.")

	g.Expect(execute("", "size", folder, "--nodes", small, "--concurrency", "100")).
		To(And(HaveField("Code", 1), HaveField("Stdout", ContainSubstring("It does not fit."))))
	g.Expect(decoded[sizing.Report](t, execute("", "size", folder, "--nodes", small, "--vendor", "amd", "-o", "json")).Fit).
		To(HaveField("Message", HaveSuffix("Leave the vendor out to use nvidia.")), "The user has named no image.")
}

func TestSizeRefusals(t *testing.T) {
	useHub(t, true)
	for says, args := range map[string][]string{
		"it is gated, and HF_TOKEN is not set": {"size", "org/llama"},
		"has no model of that name":            {"size", "org/other"},
		"it is no folder here, and":            {"size", "checkpoints/run1"},
		"neither a folder here nor a name":     {"size", "./missing"},
		"must be 1 or more":                    {"size", "org/llama", "--context", "0"},
		"such as --context 8192":               {"size", "org/llama", "--context", "32kb"},
		"-t needs a terminal":                  {"run", "x", "-it"},
		"must be auto or fp8":                  {"size", "org/llama", "--kv-cache-dtype", "int4"},
		"leave out --vram":                     {"run", "x", "--model", "org/llama", "--vram", "80Gi"},
		"need --model":                         {"run", "x", "--model-cache", "models"},
		"must be NAME=SECRET:KEY":              {"run", "x", "--env-secret", "HF_TOKEN=hf_secret", "--dry-run"},
	} {
		NewWithT(t).Expect(execute("", args...)).To(And(HaveField("Code", 2), HaveField("Stderr", ContainSubstring(says))))
	}
}

func TestRunWithAModel(t *testing.T) {
	g, hub := NewWithT(t), useHub(t, true)
	// The token is the one that `hf auth login` has saved.
	g.Expect(os.WriteFile(filepath.Join(os.Getenv("HF_HOME"), "token"), []byte(sources.HubToken+"\n"), 0o600)).To(Succeed())
	run := []string{"run", "eval", "--model", "org/llama", "--dry-run", "-o", "json"}
	g.Expect(execute("", run...)).To(HaveField("Stderr", ContainSubstring("add --env-secret HF_TOKEN=SECRET:KEY")))

	run = append(run, "--env-secret", "HF_TOKEN=hf:token", "--context", "8192", "--context", "none")
	result := execute("", run...)
	g.Expect(result.Stdout + result.Stderr).NotTo(ContainSubstring(sources.HubToken))
	spec := decoded[kaiwo.KaiwoJob](t, result).Spec
	g.Expect(spec.GPUResources.TotalVRAM.String()).To(Equal("27Gi"))
	g.Expect(spec.Env).To(ConsistOf(HaveField("ValueFrom.SecretKeyRef.Name", "hf"), HaveField("Value", hub.URL)))
	g.Expect(spec.Storage.HuggingFace.StorageSize.String()).To(Equal("18Gi"))
	g.Expect(spec.Storage.HuggingFace.PreCacheRepos).
		To(ConsistOf(HaveField("Raw", MatchJSON(`{"repoId": "org/llama", "files": ["*.safetensors", "config.json"]}`))))

	g.Expect(decoded[kaiwo.KaiwoJob](t, execute("", append(run, "--gpus", "2")...)).Spec.GPUResources).
		To(And(HaveField("Count", HaveValue(BeEquivalentTo(2))), HaveField("TotalVRAM.StrVal", "35Gi")))
	g.Expect(execute("", append(run, "--gpus", "3")...)).To(HaveField("Stderr", ContainSubstring("only over [1 2 4 8]")))
}
