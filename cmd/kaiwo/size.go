package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/sizing"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/submit"
)

type sizeOptions struct {
	source

	load          loadFlags
	vendor, queue string
	output        *format
}

func newSizeCommand(kubectl *genericclioptions.ConfigFlags) *cobra.Command {
	o := &sizeOptions{source: source{kubectl: kubectl}}
	command := &cobra.Command{
		Use:   "size MODEL",
		Short: "Show the GPU memory that a language model needs for inference",
		Long: `Show the GPU memory that a language model needs for inference with vLLM, the gpuResources
to ask for, and where in the cluster that fits. Training needs several times as much.

MODEL is a name on the Hugging Face Hub or a folder. No weights are fetched. HF_TOKEN and
HF_ENDPOINT are read. The exit code is 1 if it fits nowhere, and 2 for bad input.`,
		Example: `  kaiwo size Qwen/Qwen3-32B --context 8192 --concurrency 16
  kaiwo size ./checkpoint --nodes nodes.yaml`,
		Args: cobra.ExactArgs(1), RunE: o.run,
	}
	o.load.add(command, command.Flags(), kubectl)
	command.Flags().StringVar(&o.vendor, "vendor", "", "Look only at the GPUs of one `VENDOR`: amd, nvidia or intel")
	command.Flags().StringVar(&o.queue, "queue", "", "The `CLUSTERQUEUE` in which it is to fit")
	o.addFlags(command)
	o.output = addFormatFlag(command)
	return command
}

func (o *sizeOptions) run(command *cobra.Command, args []string) error {
	if _, known := anyVendor[kaiwo.Vendor(strings.ToLower(o.vendor))]; o.vendor != "" && !known {
		return errors.New("--vendor must be amd, nvidia or intel")
	}
	estimate, _, err := o.load.estimate(command, args[0])
	if err != nil {
		return err
	}
	requests := estimate.Requests()
	jobs := make([]*unstructured.Unstructured, len(requests))
	for i := range requests {
		requests[i].Vendor = strings.ToLower(o.vendor)
		spec := kaiwo.KaiwoJobSpec{WorkloadSpec: kaiwo.WorkloadSpec{GPUResources: &requests[i], Images: anyVendor, ClusterQueue: o.queue}}
		if jobs[i], err = submit.Manifest(&kaiwo.KaiwoJob{ObjectMeta: metav1.ObjectMeta{Name: "model"}, Spec: spec}); err != nil {
			return err
		}
	}
	report := sizing.Report{Model: args[0], Estimate: estimate, GPUResources: requests[0]}
	switch best, fit, err := o.bestFit(command, jobs); {
	case err == nil:
		if report.GPUResources, report.Fit = requests[best], &fit; fit.Choice != nil {
			report.GPUResources.Vendor = string(fit.Choice.Vendor)
		}
	case o.offline() || o.settingsFile != "":
		return err
	default:
		note(command, "cannot say where it fits: "+err.Error())
	}
	if err := o.output.print(command, report); err != nil || report.Fit == nil || report.Fit.Schedulable {
		return err
	}
	return errDoesNotFit
}

// anyVendor has a job solved for the GPUs of every vendor.
var anyVendor = map[kaiwo.Vendor]kaiwo.Image{kaiwo.AMD: "any", kaiwo.NVIDIA: "any", kaiwo.Intel: "any"}
