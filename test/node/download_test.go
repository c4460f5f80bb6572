//go:build linux

package node_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/node"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
	"github.com/kaiwo-scheduling/kaiwo/test/sources"
)

var _ = Describe("A job with downloads", func() {
	const half = 4 << 20
	weights := sources.Noise(1, 2*half)
	model := sources.Model{Gated: true, Files: map[string]string{
		"model.safetensors": weights, "original/consolidated.pth": "a copy",
		"config.json": `{"model_type": "llama", "num_hidden_layers": 2, "num_attention_heads": 4, "hidden_size": 64}`,
	}}
	const readModel = `cd $HF_HOME/hub/models--org--tiny; sha256sum <snapshots/$(cat refs/main)/model.safetensors`
	hashOfModel := fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(weights)))
	var (
		hub   *sources.Hub
		cache string
	)
	isWeights := func(r *http.Request) bool {
		return r.URL.Path == "/org/tiny/model.safetensors" && r.Header.Get("Range") == ""
	}
	// findOffline has the real huggingface_hub look for the model without a network, and prints the hash of its weights.
	findOffline := func(ctx context.Context, revision string) (string, error) {
		python := exec.CommandContext(ctx, node.Python, "-c", `import hashlib, sys, huggingface_hub as hub
folder = hub.snapshot_download("org/tiny", revision=sys.argv[1])
assert hub.hf_hub_download("org/tiny", "config.json") == folder + "/config.json"
print(hashlib.sha256(open(folder + "/model.safetensors", "rb").read()).hexdigest(), " -")`, revision)
		python.Env, python.Stderr = []string{"HF_HUB_OFFLINE=1", "HF_HOME=" + cache, "HF_ENDPOINT=" + hub.URL, "HOME=/run"}, GinkgoWriter
		output, err := python.Output()
		return string(output), err
	}
	storage := func(data string) string {
		return fmt.Sprintf(`gpus: 1, storage: {storageEnabled: true, storageClassName: %s, %s
			huggingFace: {claimName: models, preCacheRepos: [{repoId: org/tiny}]}},
			env: [{name: HF_ENDPOINT, value: %q}, {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hf, key: token, optional: true}}}]`,
			Namespace, data, hub.URL)
	}
	addToken := func(ctx context.Context) {
		Kubectl(ctx, "create", "secret", "generic", "hf", "--from-literal=token="+sources.HubToken+"\n")
	}

	BeforeEach(func(ctx context.Context) {
		addResearcher(ctx)
		hub, cache = sources.StartHub(GinkgoT(), node.Address), "/var/lib/models-"+Namespace
		hub.Put("org/tiny", model)
		Expect(os.Mkdir(cache, 0o700)).To(Succeed())
		Expect(syscall.Mount("tmpfs", cache, "tmpfs", 0, "mode=777")).To(Succeed())
		ApplyYAML(ctx, fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: models-%[1]s}
spec: {storageClassName: models, capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], hostPath: {path: %[2]s}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: models}
spec: {storageClassName: models, volumeName: models-%[1]s, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
`, Namespace, cache))
	})

	It("reads what it got from S3, git and the Hub, through an eviction and without holding quota", func(ctx context.Context) {
		addVolume(ctx)
		addToken(ctx)
		s3, err := sources.StartS3(ctx, cluster.Sandbox, node.SeaweedFS, GinkgoT().TempDir(), node.Address)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(s3.Stop)
		Expect(s3.Put(ctx, "set/a/1.txt", "from S3\n")).To(Succeed())
		git := sources.StartGit(GinkgoT(), node.Address)
		git.Commit(map[string]string{"run.sh": "#!/bin/sh\necho from git; cat /workload/data/a/1.txt; touch /workload/data/a/own\n" +
			readModel})
		Kubectl(ctx, "create", "secret", "generic", "keys",
			"--from-literal=id="+sources.S3KeyID, "--from-literal=key="+sources.S3Key, "--from-literal=git="+sources.GitToken)
		hub.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if isWeights(r) {
				w.Header().Set("Content-Length", strconv.Itoa(len(weights)))
				fmt.Fprint(w, weights[:half])
				_ = http.NewResponseController(w).Flush() // The client has gone.
				<-r.Context().Done()
			}
			return isWeights(r)
		})

		manifest := KaiwoManifest("KaiwoJob", "train", fmt.Sprintf("image: %q, entrypoint: /workload/code/run.sh, ", node.Busybox)+
			"secretVolumes: [{name: keys, secretName: keys, mountPath: /keys}], "+storage(fmt.Sprintf(`data: {storageSize: 1Gi, download: {
			git: [{repository: %q, token: {file: /keys/git}, targetPath: code}],
			s3: [{endpointUrl: %q, accessKeyId: {secretName: keys, secretKey: id}, secretKey: {secretName: keys, secretKey: key},
				buckets: [{name: %s, folders: [{path: set, targetPath: data}]}]}]}},`, git.URL, s3.URL, sources.Bucket)))
		said, ended := gbytes.NewBuffer(), make(chan sandbox.Output, 1)
		go func() { ended <- outcome(researcher(ctx, "run", "-f", "-").Stdin(manifest).TeeErrors(said)) }()
		Eventually(said).WithContext(ctx).
			Should(gbytes.Say(`kaiwojob/train is DOWNLOADING: It has 4.0 MiB of 8.0 MiB, and 4 of 5 files \(50%\)`))
		Expect(outcome(researcher(ctx, "list")).Stdout).To(MatchRegexp(`train +KaiwoJob +DOWNLOADING .* 50%`))
		Expect(Kubectl(ctx, "get", "workloads", "--output=name")).To(BeEmpty())

		job := &kaiwo.KaiwoJob{ObjectMeta: Named("train")}
		Expect(K8s.SubResource("eviction").Create(ctx, &PodsOf(ctx, job)[0], &policyv1.Eviction{})).To(Succeed())
		Eventually(ctx, ended).Should(Receive(And(HaveField("Stdout", "from git\nfrom S3\n"+hashOfModel), HaveField("ExitCode", 0))))
		Expect(hub.Requests(hub.CDN + "/org/tiny/model")).
			To(ContainElement(HaveField("Header", HaveKeyWithValue("Range", []string{"bytes=4194304-"}))))
		Expect(Latest(ctx, job)()).
			To(HaveCondition(kaiwo.ConditionDownloaded, metav1.ConditionTrue, "JobCompleted", "1 fetched, 4 there already"))
		everything := Kubectl(ctx, "get", "kaiwojobs,jobs,pods,events", "--output=yaml") + Kubectl(ctx, "logs", "job/train-download")
		for _, secret := range []string{sources.HubToken, sources.GitToken, sources.S3Key} {
			Expect(everything).NotTo(ContainSubstring(secret))
		}
		Expect(findOffline(ctx, "main")).To(Equal(hashOfModel))
		Expect(findOffline(ctx, model.Commit())).To(Equal(hashOfModel))
	})

	It("fails with the cause, for a gated model and for a full volume, and goes on when it is retried", func(ctx context.Context) {
		resize := func(size string) {
			Expect(syscall.Mount("", cache, "", syscall.MS_REMOUNT, "size="+size)).To(Succeed())
		}
		resize("2m")
		job := submit(ctx, readModel, storage(""))
		Eventually(ctx, Latest(ctx, job)).Should(And(BeIn(kaiwo.StateFailed, "DownloadFailed", "it is gated, and HF_TOKEN is not set"),
			HaveCondition(kaiwo.ConditionDownloaded, metav1.ConditionFalse, "JobFailed")))
		Expect(outcome(researcher(ctx, "logs", "train"))).To(HaveField("Stderr", ContainSubstring("it is gated")))

		addToken(ctx)
		Expect(researcher(ctx, "retry", "train").Run()).Error().NotTo(HaveOccurred())
		Eventually(ctx, Latest(ctx, job)).
			Should(BeIn(kaiwo.StateFailed, "DownloadFailed", "volume is full", "PersistentVolumeClaim models"))

		resize("64m")
		Expect(researcher(ctx, "retry", "train").Run()).Error().NotTo(HaveOccurred())
		Expect(researcher(ctx, "logs", "train", "-f").Run()).To(HaveField("Stdout", hashOfModel))
	})

	It("is sized by kaiwo run --model, and shares a cache that outlives it", func(ctx context.Context) {
		addToken(ctx)
		// The weights are held back until both downloads have asked whether they may have them.
		hub.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			if isWeights(r) {
				defer GinkgoRecover()
				Eventually(func() []*http.Request { return hub.Requests(hub.CDN) }).Should(HaveLen(3))
			}
			return false
		})
		script := fmt.Sprintf(`export HF_ENDPOINT=%s HF_TOKEN=%s
for name in one two; do
  kaiwo --as researcher -n %s run $name --image %s --model org/tiny --context 4k --model-cache models --env-secret HF_TOKEN=hf:token \
    -- sh -c '%s' &
done
wait`, hub.URL, sources.HubToken, Namespace, node.Busybox, readModel)
		Expect(cluster.Shell(ctx, script).Run()).
			To(And(HaveField("Stdout", strings.Repeat(hashOfModel, 2)), HaveField("Stderr", ContainSubstring("org/tiny needs 9Gi"))))
		Expect(hub.Requests(hub.CDN)).To(HaveLen(3), "The weights are fetched once, and their copy not at all.")
		Expect(Latest(ctx, &kaiwo.KaiwoJob{ObjectMeta: Named("one")})()).To(HaveField("Status.TotalGPUs", int64(1)))

		Kubectl(ctx, "delete", "kaiwojobs", "--all", "--cascade=foreground")
		Expect(Latest(ctx, &corev1.PersistentVolumeClaim{ObjectMeta: Named("models")})()).To(HaveField("DeletionTimestamp", BeNil()))
		Expect(findOffline(ctx, "main")).To(Equal(hashOfModel))
	})
})
