//go:build linux

package node_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/creack/pty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/node"
)

// shell is `kaiwo run -it` on a terminal.
type shell struct {
	job      *kaiwo.KaiwoJob
	process  *os.Process
	keyboard io.Writer
	screen   *gbytes.Buffer
	exit     chan int
}

func startShell(ctx context.Context, name string) shell {
	GinkgoHelper()
	command := exec.CommandContext(ctx, "kaiwo", "--kubeconfig", cluster.Kubeconfig, "--as", "researcher", "--namespace", Namespace,
		"run", name, "--image", node.Busybox, "--gpus", "1", "-it")
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Rows: 24, Cols: 200})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(terminal.Close)
	s := shell{&kaiwo.KaiwoJob{ObjectMeta: Named(name)}, command.Process, terminal, gbytes.BufferReader(terminal), make(chan int, 1)}
	go func() {
		_ = command.Wait() // The code tells.
		s.exit <- command.ProcessState.ExitCode()
	}()
	return s
}

func (s shell) awaitAnswer(ctx context.Context) {
	GinkgoHelper()
	Eventually(s.screen).WithContext(ctx).Should(gbytes.Say("press Enter"))
	fmt.Fprintln(s.keyboard, "echo $((NUM_GPUS + 41))")
	Eventually(s.screen).WithContext(ctx).Should(gbytes.Say(`\b42\r`))
}

var _ = Describe("A shell on a terminal", func() {
	It("gives its exit code, and its GPUs back when its terminal or its pod goes", func(ctx context.Context) {
		addResearcher(ctx)
		left, hungUp, evicted := startShell(ctx, "left"), startShell(ctx, "hung-up"), startShell(ctx, "evicted")
		for _, s := range []shell{left, hungUp, evicted} {
			s.awaitAnswer(ctx)
		}
		Expect(Latest(ctx, left.job)()).To(HaveField("Annotations", HaveKey(keys.Attended)))

		fmt.Fprintln(left.keyboard, "exit 7")
		Expect(hungUp.process.Signal(syscall.SIGHUP)).To(Succeed())
		// A shell does not end on SIGTERM.
		soon := &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}}
		Expect(K8s.SubResource("eviction").Create(ctx, &PodsOf(ctx, evicted.job)[0], soon)).To(Succeed())

		Eventually(ctx, left.exit).Should(Receive(Equal(7)))
		Eventually(ctx, hungUp.exit).Should(Receive(Equal(130)))
		Eventually(evicted.screen).WithContext(ctx).Should(gbytes.Say("its pod has been evicted"))
		for _, s := range []shell{hungUp, evicted} {
			Eventually(ctx, Latest(ctx, s.job)).Should(BeIn(kaiwo.StatePending, "Suspended"))
		}
	})
})
