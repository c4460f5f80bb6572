// Package cloud runs the real Karpenter in a sandbox, and makes the nodes of its kwok provider join as a cloud's do: first with
// their CPUs and memory, and a moment later with the GPUs and labels that a vendor's agents publish.
package cloud

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
)

// Karpenter's nodes have these labels from birth.
const (
	NodePoolLabel     = "karpenter.sh/nodepool"
	CapacityTypeLabel = "karpenter.sh/capacity-type"
)

// These are the kinds of Karpenter and of its provider.
var (
	NodePoolKind  = schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1", Kind: "NodePool"}
	NodeClaimKind = schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1", Kind: "NodeClaim"}
	NodeClassKind = schema.GroupVersionKind{Group: "karpenter.kwok.sh", Version: "v1alpha1", Kind: "KWOKNodeClass"}
)

var gpuResources = []corev1.ResourceName{fleet.GPU, fleet.NVIDIAGPU}

// Cloud plays the kubelet's registration and the vendor's agents for each node that Karpenter launches.
type Cloud struct {
	client  client.Client
	webhook *httptest.Server
	cancel  context.CancelFunc
	booting sync.WaitGroup
}

// Start runs Karpenter in a sandbox that has Options.Autoscalers. The context bounds only the start.
func Start(ctx context.Context, box *sandbox.Sandbox) (*Cloud, error) {
	instanceTypes, err := instanceTypesJSON()
	if err != nil {
		return nil, err
	}
	c := &Cloud{}
	if c.client, err = client.New(box.Config, client.Options{}); err != nil {
		return nil, err
	}
	lifetime, cancel := context.WithCancel(context.WithoutCancel(ctx))
	c.cancel = cancel
	c.webhook = httptest.NewTLSServer(&admission.Webhook{
		Handler: admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
			if request.Kind.Kind == NodeClaimKind.Kind {
				return correctClaim(request)
			}
			return c.register(lifetime, request)
		}),
	})
	if err := errors.Join(c.client.Create(ctx, c.webhookConfiguration()), box.StartKarpenter(ctx, instanceTypes)); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// Stop keeps further nodes from joining. Karpenter itself ends with the sandbox.
func (c *Cloud) Stop() {
	c.cancel()
	c.webhook.Close()
	c.booting.Wait()
}

// ClaimOf names the NodeClaim of one of Karpenter's nodes. The provider uses that name as the hostname.
func ClaimOf(node *corev1.Node) *metav1.PartialObjectMetadata {
	claim := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: node.Labels[corev1.LabelHostname]}}
	claim.SetGroupVersionKind(NodeClaimKind)
	return claim
}

func (c *Cloud) webhookConfiguration() *admissionregistrationv1.MutatingWebhookConfiguration {
	return &admissionregistrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "sandbox-cloud"},
		Webhooks: []admissionregistrationv1.MutatingWebhook{{
			Name: "nodes.sandbox.kaiwo.silogen.ai",
			ClientConfig: admissionregistrationv1.WebhookClientConfig{
				URL:      &c.webhook.URL,
				CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.webhook.Certificate().Raw}),
			},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
				Rule: admissionregistrationv1.Rule{
					APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"nodes"},
				},
			}, {
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Update},
				Rule: admissionregistrationv1.Rule{
					APIGroups: []string{NodeClaimKind.Group}, APIVersions: []string{NodeClaimKind.Version},
					Resources: []string{"nodeclaims/status"},
				},
			}},
			// Only the provider sets this label, so a spec's own nodes are left alone.
			ObjectSelector:          &metav1.LabelSelector{MatchLabels: map[string]string{"kwok.x-k8s.io/node": "fake"}},
			SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}
}

// correctClaim gives a launched NodeClaim its machine's capacity, which counts against the pool's limits until the node is ready.
func correctClaim(request admission.Request) admission.Response {
	var claim metav1.PartialObjectMetadata
	if err := json.Unmarshal(request.Object.Raw, &claim); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	return admission.Patched("", jsonpatch.NewOperation("add", "/status/capacity", machineOf(&claim).Status.Capacity))
}

// machineOf returns what a Node or NodeClaim will look like once the vendor's agents have run.
func machineOf(object metav1.Object) *corev1.Node {
	return machines[InstanceType(object.GetLabels()[corev1.LabelInstanceTypeStable])].Node()
}

// register corrects a node as it is created. The provider gives it the pending pods' requests as its capacity, and a later
// patch would let the operator see that shape first.
func (c *Cloud) register(ctx context.Context, request admission.Request) admission.Response {
	node := &corev1.Node{}
	if err := json.Unmarshal(request.Object.Raw, node); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	// The provider creates a slow node even if its claim was given up meanwhile, perhaps by an earlier spec.
	claim := ClaimOf(node)
	if err := c.client.Get(ctx, client.ObjectKeyFromObject(claim), claim); err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	if claim.DeletionTimestamp != nil {
		return admission.Denied("the machine was terminated before it joined")
	}

	machine := machineOf(node)
	node.Status.Capacity = machine.Status.Capacity.DeepCopy()
	for _, name := range gpuResources {
		delete(node.Status.Capacity, name)
		delete(node.Status.Allocatable, name)
	}
	registered, err := json.Marshal(node)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	c.booting.Go(func() {
		if err := c.publish(ctx, node, machine); err != nil && ctx.Err() == nil {
			log.Log.Error(err, "Could not publish a node's GPUs", "node", node.Name)
		}
	})
	return admission.PatchResponseFromRaw(request.Object.Raw, registered)
}

// publish adds the machine's GPUs and the vendor's labels to the node, after its delay.
func (c *Cloud) publish(ctx context.Context, node, machine *corev1.Node) error {
	delay, err := time.ParseDuration(node.Annotations[agents.PublishDelayAnnotation])
	if err != nil {
		delay = time.Second
	}
	if !agents.Pause(ctx, delay) {
		return ctx.Err()
	}
	labels, gpus := maps.Clone(machine.Labels), machine.Status.Capacity.DeepCopy()
	delete(labels, corev1.LabelHostname)
	maps.DeleteFunc(gpus, func(name corev1.ResourceName, _ resource.Quantity) bool { return !slices.Contains(gpuResources, name) })
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"labels": labels},
		"status":   map[string]any{"capacity": gpus, "allocatable": gpus},
	})
	if err != nil {
		return err
	}
	// With a short delay the node may not be stored yet. If it stays missing, it has been removed.
	var patchErr error
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 5*time.Second, true, func(context.Context) (bool, error) {
		patchErr = c.client.Status().Patch(ctx, node, client.RawPatch(types.MergePatchType, patch))
		return patchErr == nil, nil
	})
	return client.IgnoreNotFound(patchErr)
}
