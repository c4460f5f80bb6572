//go:build linux

package node_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/node"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// researcher prepares a command of a user who has only the role edit.
func researcher(ctx context.Context, args ...string) sandbox.Command {
	return cluster.Kaiwo(ctx, append([]string{"--as", "researcher", "--namespace", Namespace}, args...)...)
}

// outcome runs a command whatever its exit code.
func outcome(command sandbox.Command) sandbox.Output {
	output, _ := command.Run()
	return output
}

// addResearcher gives that user the spec's namespace.
func addResearcher(ctx context.Context) {
	GinkgoHelper()
	install(ctx, node.WorkingTree)
	// The node has far fewer CPUs than its GPUs would get by default.
	ApplyYAML(ctx, "# YAML\n{apiVersion: v1, kind: LimitRange, metadata: {name: small}, "+
		"spec: {limits: [{type: Container, max: {cpu: 100m, memory: 256Mi}}]}}")
	Kubectl(ctx, "create", "rolebinding", "researcher", "--clusterrole=edit", "--user=researcher")
	Eventually(ctx, func() (sandbox.Output, error) { return researcher(ctx, "list").Run() }).Should(HaveField("ExitCode", 0))
	DeferCleanup(func(ctx context.Context) { Kubectl(ctx, "delete", "kaiwoservices", "--all") })
}

var _ = Describe("A researcher", func() {
	BeforeEach(addResearcher)

	It("runs a command that waits behind another job, is told why, and gets its output and its exit code", func(ctx context.Context) {
		holder := submit(ctx, "sleep 600", "gpus: 8")
		Eventually(ctx, Latest(ctx, holder)).Should(BeRunning())
		Expect(outcome(researcher(ctx, "exec", "train", "--", "sh", "-c", "echo $NUM_GPUS; exit 4"))).
			To(Equal(sandbox.Output{Stdout: "8\n", ExitCode: 4}))

		ended := make(chan sandbox.Output, 1)
		go func() {
			ended <- outcome(researcher(ctx, "run", "hello", "--vram", "100Gi", "--image", node.Busybox, "--", "sh", "-c",
				"echo hi; exit 3"))
		}()
		Eventually(ctx, func() string { return outcome(researcher(ctx, "list")).Stdout }).
			Should(MatchRegexp(`hello +KaiwoJob +PENDING +1 +0/1 +1 +0.0 +\d+s +QuotaInUse`))
		Expect(researcher(ctx, "suspend", "train").Run()).To(HaveField("Stdout", "kaiwojob/train suspended\n"))
		Eventually(ctx, ended).Should(Receive(And(HaveField("Stdout", "hi\n"), HaveField("ExitCode", 3),
			HaveField("Stderr", ContainSubstring("kaiwojob/hello is PENDING (QuotaInUse)")))))
	})

	It("passes any arguments unchanged, and standard input with -i", func(ctx context.Context) {
		args := []string{"", "a b", "it's", `"$HOME" $(HOME) $$ \n`, "`id`;*", "one\r\ntwo\n", "\xff", "--gpus"}
		// They are encoded, since the container runtime drops the CR of a line's end from a log.
		echo := []string{"run", "args", "--image", node.Busybox, "--", "sh", "-c", `printf '<%s>' "$@" | base64 | tr -d '\n'`, "sh"}
		Expect(researcher(ctx, append(echo, args...)...).Run()).
			To(HaveField("Stdout", base64.StdEncoding.EncodeToString([]byte("<"+strings.Join(args, "><")+">"))))
		Expect(outcome(researcher(ctx, "run", "shell", "--image", node.Busybox, "--gpus", "1", "-i").Stdin("exit $((NUM_GPUS + 4))\n"))).
			To(HaveField("ExitCode", 5))
		Expect(researcher(ctx, "run", "pipe", "--image", node.Busybox, "-i", "--", "sh", "-c", "echo header; cat").Stdin("a\n").Run()).
			To(HaveField("Stdout", "header\na\n"))
	})

	It("has the pods of two nodes reach each other, and both start again if one is evicted", func(ctx context.Context) {
		job := submit(ctx, `mkdir "$HOME/www" && echo "rank $NODE_RANK" >"$HOME/www/index.html"
httpd -f -p "$MASTER_PORT" -h "$HOME/www" &
until master=$(wget -qO- "$MASTER_ADDR:$MASTER_PORT") && other=$(wget -qO- "train-1.train:$MASTER_PORT"); do sleep 1; done 2>/dev/null
echo "$PET_NODE_RANK of $PET_NNODES with $PET_NPROC_PER_NODE GPUs sees $master and $other"
sleep 600`, "nodes: 2, gpuResources: {count: 2}")
		met := func() string { return outcome(researcher(ctx, "logs", "train")).Stdout }
		const both = `^\[train-0-\w+\] 0 of 2 with 2 GPUs sees rank 0 and rank 1\n` +
			`\[train-1-\w+\] 1 of 2 with 2 GPUs sees rank 0 and rank 1\n$`
		Eventually(ctx, met).Should(MatchRegexp(both))

		before := PodsOf(ctx, job)
		Expect(K8s.SubResource("eviction").Create(ctx, &before[1], &policyv1.Eviction{})).To(Succeed())
		Eventually(ctx, met).Should(And(MatchRegexp(both), Not(ContainSubstring(before[0].Name)), Not(ContainSubstring(before[1].Name))))
	})

	It("retries a job that failed, and it reads its checkpoint", func(ctx context.Context) {
		addVolume(ctx)
		job := submit(ctx, `cat /workload/checkpoint 2>/dev/null && exit; echo "step 7" >/workload/checkpoint; exit 1`,
			fmt.Sprintf("gpus: 1, storage: {storageEnabled: true, storageClassName: %s, data: {storageSize: 1Gi}}", Namespace))
		Kubectl(ctx, "wait", "kwjob/train", "--for=condition=Failed", "--timeout=90s")
		Expect(researcher(ctx, "retry", "train").Run()).To(HaveField("Stdout", "kaiwojob/train runs again\n"))
		Expect(researcher(ctx, "logs", "train", "-f").Run()).To(HaveField("Stdout", "step 7\n"))
		Expect(Latest(ctx, job)()).To(And(beInState(kaiwo.StateComplete), HaveField("Status.Attempt", int32(1))))
	})

	It("has a service answer all through a rollout, and be Ready only once it listens", func(ctx context.Context) {
		const server = `mkdir "$HOME/www"; echo %s >"$HOME/www/index.html"; until [ -f "$HOME/go" ]; do sleep 0.2; done
trap '' TERM; httpd -f -p 8000 -h "$HOME/www" & trap 'sleep 3; kill -9 $!' TERM; wait`
		deploy := func(version string) *kaiwo.KaiwoService {
			return SubmitService(ctx, fmt.Sprintf("image: %q, entrypoint: %q, gpus: 1, ports: [{containerPort: 8000}]",
				node.Busybox, fmt.Sprintf(server, version)))
		}
		letListen := func(service *kaiwo.KaiwoService, pods int) {
			GinkgoHelper()
			Eventually(ctx, func() []corev1.Pod { return PodsOf(ctx, service) }).
				Should(And(HaveLen(pods), HaveEach(HaveField("Status.Phase", corev1.PodRunning))))
			Consistently(ctx, Latest(ctx, service)).WithTimeout(2 * time.Second).ShouldNot(BeRunning())
			for _, pod := range PodsOf(ctx, service) {
				Expect(researcher(ctx, "exec", "serve", "--pod", pod.Name, "--", "sh",
					"-c", `touch "$HOME/go"`).Run()).Error().NotTo(HaveOccurred())
			}
			Eventually(ctx, Latest(ctx, service)).Should(BeRunning())
		}
		letListen(deploy("old"), 1)
		submit(ctx, `until wget -qO- serve:8000 2>/dev/null; do sleep 1; done
while sleep 0.1; do timeout 2 wget -qO- serve:8000 || echo lost; done`, "")
		answers := func() string { return outcome(researcher(ctx, "logs", "train")).Stdout }
		Eventually(ctx, answers).Should(HavePrefix("old\n"))

		letListen(deploy("new"), 2)
		Eventually(ctx, podsIn(ctx, Namespace)).Should(HaveLen(2))
		Expect(answers()).To(And(MatchRegexp(`^((old|new)\n)+$`), HaveSuffix("new\n")))
	})

	It("can run every command of the quickstart", func(ctx context.Context) {
		ApplyYAML(ctx, "# YAML\n{apiVersion: v1, kind: PersistentVolume, metadata: {name: "+Namespace+"}, "+
			"spec: {capacity: {storage: 1Gi}, "+
			"accessModes: [ReadWriteOnce], hostPath: {path: "+writableFolder()+"}}}")
		page, err := os.ReadFile(node.Repository + "/docs/quickstart.md")
		Expect(err).NotTo(HaveOccurred())
		script := fmt.Sprintf(`cd %[2]s
kaiwo() { command kaiwo --as researcher -n %[1]s "$@"; }
kubectl() { command kubectl --as researcher -n %[1]s "$@"; }
`, Namespace, node.Repository)
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
			script += block[1]
		}
		script = regexp.MustCompile(`(?m)^(.*) -f (config/\S+)$`).ReplaceAllString(script, "sed 's|rocm/[a-z]*|IMAGE|' $2 | $1 -f -")
		script = strings.NewReplacer("rocm/pytorch", node.Busybox, "IMAGE", node.Busybox).Replace(script)
		Expect(cluster.Shell(ctx, script).Run()).To(HaveField("Stdout", And(
			ContainSubstring("I have 1 GPU\n"), MatchRegexp(`train runs again\nrun at .*\nrun at `),
			ContainSubstring("rank 1 of 2 meets the others at pair-0.pair:29500"), MatchRegexp(`sweep +KaiwoJob +COMPLETE +\d +6/6`))))

		llm := &kaiwo.KaiwoService{ObjectMeta: Named("llm")}
		Eventually(ctx, func() []corev1.Pod { return PodsOf(ctx, llm) }).Should(ContainElement(HaveField("Spec.Containers",
			ConsistOf(HaveField("Env", ContainElement(corev1.EnvVar{Name: "NUM_GPUS_PER_REPLICA", Value: "2"}))))))
		Kubectl(ctx, "get", "service/llm", "service/notebook")
	})
})
