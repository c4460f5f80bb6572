package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/kubectl/pkg/util/term"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/follow"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/submit"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/work"
)

// errInterrupted is the exit code after Ctrl-C, as a shell would give it.
const errInterrupted exitCodeError = 130

type runOptions struct {
	kubectl *genericclioptions.ConfigFlags
	job     submit.Flags
	model   string
	load    loadFlags
	// jobFlags are those that describe the job, and so cannot stand beside a file.
	jobFlags       *pflag.FlagSet
	file           string
	detach, dryRun bool
	output         *format
}

func newRunCommand(kubectl *genericclioptions.ConfigFlags) *cobra.Command {
	o := &runOptions{kubectl: kubectl, jobFlags: pflag.NewFlagSet("job", pflag.ContinueOnError)}
	command := &cobra.Command{
		Use:   "run (NAME [--image IMAGE] [-- COMMAND…] | -f FILE)",
		Short: "Submit a job, and follow it to its end",
		Long: `Submit a KaiwoJob, say why it waits, print its logs, and exit with its code.

Ctrl-C leaves the job running, unless it is interactive. The arguments after -- reach the program as they are.`,
		Example: `  kaiwo run train --image rocm/pytorch --vram 230Gi -- python train.py
  kaiwo run train --image rocm/pytorch --gpus 8 --nodes 2 -- torchrun train.py
  kaiwo run eval --image rocm/vllm --model Qwen/Qwen3-32B --context 8192 -- python eval.py
  kaiwo run shell --image rocm/pytorch --gpus 1 -it
  kaiwo run -f job.yaml --detach`,
		Args: o.check, RunE: o.run, ValidArgsFunction: cobra.NoFileCompletions,
	}
	job := o.jobFlags
	job.StringVar(&o.job.Image, "image", "", "The `IMAGE`; without one, the operator's default")
	job.StringVar(&o.job.VRAM, "vram", "", "The GPU memory that each pod needs in all, a `SIZE` such as 80Gi")
	job.Int32Var(&o.job.GPUs, "gpus", 0, "The `NUMBER` of GPUs for each pod")
	job.StringVar(&o.job.Vendor, "vendor", "", "The `VENDOR` of the GPUs: amd, nvidia or intel")
	job.StringSliceVar(&o.job.Models, "gpu-model", nil, "A GPU `MODEL` that will do, such as mi300x; may be repeated")
	job.Int32Var(&o.job.Nodes, "nodes", 0, "A `NUMBER` of pods that start together and can find each other")
	job.StringVar(&o.job.Queue, "queue", "", "The `CLUSTERQUEUE` to run in")
	job.StringVar(&o.job.Priority, "priority", "", "A Kueue WorkloadPriorityClass, by `NAME`")
	job.StringVar(&o.job.Storage, "storage", "", "The `SIZE` of a volume at /workload, which lasts until the job is deleted")
	job.StringVar(&o.job.StorageClass, "storage-class", "", "The `CLASS` of that volume, and of a model's; by default the cluster's")
	job.StringArrayVarP(&o.job.Env, "env", "e", nil, "A variable as `NAME=VALUE`, or NAME for its value here; may be repeated")
	job.StringArrayVar(&o.job.SecretEnv, "env-secret", nil, "A variable from a Secret, as `NAME=SECRET:KEY`; may be repeated")
	job.StringVar(&o.model, "model", "", "A language `MODEL` on the Hub to fetch first, and to ask for the memory of, as kaiwo size does")
	job.StringVar(&o.job.Cache.Claim, "model-cache", "", "An existing `CLAIM` to keep the model in; by default one that goes with the job")
	o.load.add(command, job, kubectl)
	job.BoolVarP(&o.job.Stdin, "stdin", "i", false, "Pass standard input to the job, which ends when that closes")
	job.BoolVarP(&o.job.TTY, "tty", "t", false, "Give the job a terminal")
	command.Flags().AddFlagSet(job)
	command.Flags().StringVarP(&o.file, "filename", "f", "", "A `FILE` with one KaiwoJob; - is standard input")
	command.Flags().BoolVarP(&o.detach, "detach", "d", false, "Return once the job is submitted")
	command.Flags().BoolVar(&o.dryRun, "dry-run", false, "Print the manifest, and submit nothing")
	command.MarkFlagsMutuallyExclusive("detach", "stdin")
	o.output = addFormatFlag(command)
	return command
}

func (o *runOptions) check(command *cobra.Command, args []string) error {
	names := len(args)
	if dash := command.ArgsLenAtDash(); dash >= 0 {
		names = dash
	}
	described := len(args) > 0
	o.jobFlags.VisitAll(func(flag *pflag.Flag) { described = described || flag.Changed })
	switch {
	case o.file != "" && described:
		return errors.New("-f describes the whole job, so it takes no name, command or flags of the job; put those in the file")
	case o.file == "" && names == 0:
		return errors.New("give the job a name, as in `kaiwo run train --image IMAGE -- python train.py`, or give -f FILE")
	case names > 1:
		return fmt.Errorf("put -- before the command, which starts at %s", args[1])
	case o.model != "" && o.job.VRAM != "":
		return errors.New("--model works out the memory, so leave out --vram; --context and --concurrency give it more")
	case o.model == "" && slices.ContainsFunc([]string{"model-cache", "concurrency", "kv-cache-dtype"}, o.jobFlags.Changed):
		return errors.New("--model-cache, --concurrency and --kv-cache-dtype need --model")
	case o.job.TTY && o.job.Stdin && !o.dryRun && !(term.TTY{In: command.InOrStdin()}).IsTerminalIn():
		return errors.New("-t needs a terminal; for input from a pipe or a file, give -i alone")
	case *o.output != asTable && !o.detach && !o.dryRun:
		return errors.New("-o needs --detach or --dry-run, since the output is otherwise the job's log")
	}
	return nil
}

func (o *runOptions) run(command *cobra.Command, args []string) (err error) {
	if o.model == "" {
		*o.kubectl.Context = cmp.Or(*o.kubectl.Context, o.load.context.number) // A kubeconfig context may be named by a number.
	}
	var manifest *unstructured.Unstructured
	switch {
	case o.file != "":
		manifest, err = submit.FromFile(o.file, command.InOrStdin())
	case o.model != "":
		manifest, err = o.modelJob(command, args)
	default:
		manifest, err = o.job.Job(args[0], args[1:])
	}
	if err != nil {
		return err
	}
	if given, written := *o.kubectl.Namespace, manifest.GetNamespace(); given != "" && written != "" && given != written {
		return fmt.Errorf("%s is for namespace %s, and -n says %s; leave one out", o.file, written, given)
	} else if given != "" {
		manifest.SetNamespace(given)
	}
	if o.dryRun {
		return o.output.printObject(command, manifest)
	}
	s, err := newSession(command, o.kubectl)
	if err != nil {
		return err
	}
	manifest.SetNamespace(cmp.Or(manifest.GetNamespace(), s.namespace))
	err = s.api.Create(command.Context(), manifest, client.FieldValidation(metav1.FieldValidationStrict))
	if apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("there is a KaiwoJob %s already; `kaiwo logs -f %[1]s` follows it and `kaiwo retry %[1]s` runs it again, "+
			"or choose another name", manifest.GetName())
	} else if err != nil {
		return err
	}
	job := work.OfJob(&kaiwo.KaiwoJob{
		ObjectMeta: metav1.ObjectMeta{Namespace: manifest.GetNamespace(), Name: manifest.GetName(), UID: manifest.GetUID()},
	})
	switch {
	case o.detach && *o.output != asTable:
		return o.output.printObject(command, manifest)
	case o.detach:
		_, err = fmt.Fprintln(command.OutOrStdout(), job, "created")
		return err
	}
	s.say(job.String() + " created")
	return o.accompany(s, job)
}

// accompany stays with a job until it ends or the user leaves.
func (o *runOptions) accompany(s *session, job work.Workload) error {
	ctx, stop := signal.NotifyContext(s.command.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	var (
		final work.Workload
		pods  []corev1.Pod
		err   error
	)
	if o.job.Stdin {
		final, pods, err = o.interact(ctx, s, job)
	} else {
		final, pods, err = s.follower(corev1.PodLogOptions{Follow: true}).Follow(ctx, job)
	}
	switch names := job.GetName() + " -n " + job.GetNamespace(); {
	case err != nil && o.job.Stdin && !errors.Is(err, work.ErrDeleted):
		// Nobody could ever end a shell that runs without its user.
		if err := job.Suspend(s.command.Context(), s.api); err != nil {
			return err
		}
		s.say(job.String() + " is suspended, so that it holds no GPUs without you.")
	case ctx.Err() != nil:
		s.say(fmt.Sprintf("\n%s goes on. `kaiwo logs -f %s` follows it again, and `kaiwo suspend %[2]s` stops it.", job, names))
	}
	if ctx.Err() != nil {
		return errInterrupted
	} else if err != nil {
		return err
	}
	if code := follow.ExitCode(final, pods); code != 0 {
		s.say(final.Standing())
		return exitCodeError(code)
	}
	return nil
}
