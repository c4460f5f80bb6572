//go:build linux

package node_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	policyv1 "k8s.io/api/policy/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/node"
)

// writeProgram begins a script. It writes the program train, which runs until SIGTERM unless it finds a checkpoint. Its handler takes
// a while, so the checkpoint is lost if the container ends before the program has.
const writeProgram = `cd "$HOME"
cat >train <<'END'
#!/bin/sh
if [ -f /workload/checkpoint ]; then
  echo "resumed from $(cat /workload/checkpoint)"
  exit 0
fi
trap 'sleep 2; echo "step 7" >/workload/checkpoint; exit 0' TERM
touch /workload/started
while true; do sleep 1; done
END
chmod +x train
`

var _ = DescribeTable("An evicted KaiwoJob saves a checkpoint on SIGTERM, and its next pod reads it",
	func(ctx context.Context, lastLines string) {
		install(ctx, node.WorkingTree)
		volume := addVolume(ctx)
		job := submit(ctx, writeProgram+lastLines, fmt.Sprintf(
			"gpus: 1, storage: {storageEnabled: true, storageClassName: %s, data: {storageSize: 1Gi}}", Namespace))
		Eventually(ctx, Latest(ctx, job)).Should(beInState(kaiwo.StateRunning))
		Eventually(ctx, func() string { return filepath.Join(volume, "started") }).Should(BeARegularFile())

		Expect(K8s.SubResource("eviction").Create(ctx, &PodsOf(ctx, job)[0], &policyv1.Eviction{})).To(Succeed())

		Eventually(ctx, Latest(ctx, job)).Should(beInState(kaiwo.StateComplete))
		Expect(logOf(ctx, job)).To(Equal("resumed from step 7\nfinished\n"))
	},
	Entry("with its program run by the script", "./train\necho finished\n"),
	Entry("with its program run by a nested shell", "printf './train\\necho finished\\n' >run.sh\nsh run.sh\ntrue\n"),
)

// writableFolder makes the spec's own folder on the node, for a hostPath.
func writableFolder() string {
	GinkgoHelper()
	dir := filepath.Join("/var/lib", Namespace) // This is the node's own /var/lib, which the specs share.
	Expect(os.Mkdir(dir, 0o700)).To(Succeed())
	Expect(os.Chmod(dir, 0o777)).To(Succeed()) // The kubelet applies no fsGroup to a hostPath.
	return dir
}

// addVolume makes a PersistentVolume whose storage class has the name of the spec's namespace, and returns its directory.
func addVolume(ctx context.Context) string {
	GinkgoHelper()
	dir := writableFolder()
	ApplyYAML(ctx, fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec: {storageClassName: %[1]s, capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], hostPath: {path: %[2]s}}
`, Namespace, dir))
	return dir
}
