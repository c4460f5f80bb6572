package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("The Helm chart's values", func() {
	digest := "sha256:" + strings.Repeat("0", 64)
	decode := func(object *unstructured.Unstructured, into any) {
		GinkgoHelper()
		text, err := yaml.Marshal(object)
		Expect(err).NotTo(HaveOccurred())
		Expect(yaml.Unmarshal(text, into)).To(Succeed())
	}

	It("are refused, by name, if they are unknown or would stop the operator", func(ctx context.Context) {
		for value, named := range map[string]string{
			"replica=3":                                 "'replica'",
			"replicas=0":                                "/replicas",
			"image.digest=latest":                       "/image/digest",
			"extraArgs={debug}":                         "/extraArgs/0",
			"extraArgs={--config=/other}":               "/extraArgs/0",
			`podLabels.app\.kubernetes\.io/name=other`:  "/podLabels/",
			"settings.topology.rack=foo":                "/settings/topology",
			"settings.vramPolicy=Best":                  "/settings/vramPolicy",
			"settings.defaultQueue=Not_A_Name":          "/settings/defaultQueue",
			"settings.excludeNodes={a=b=c}":             "/settings/excludeNodes/0",
			"settings.models.amd[0].name=lacks-its-ids": "/settings/models/amd/0",
		} {
			_, err := RenderChart(ctx, "--set", value)
			Expect(err).To(HaveField("Stderr", And(ContainSubstring("schema"), ContainSubstring(named))), value)
		}
	})

	It("are refused, with the fix, if they would make an image or a quantity that is not valid", func(ctx context.Context) {
		for value, fix := range map[string]string{
			"image.repository=example.com:5000/kaiwo:v1": `set it to "example.com:5000/kaiwo", and give the rest as image.tag`,
			"image.repository=kaiwo@" + digest:           `set it to "kaiwo"`,
			"image.tag=":                                 "image.tag is empty; set it, or image.digest",
			"resources.limits.memory=2GB":                `resources.limits.memory is "2GB"; write a Kubernetes quantity, such as 2Gi`,
		} {
			_, err := RenderChart(ctx, "--set", value)
			Expect(err).To(HaveField("Stderr", ContainSubstring(fix)), value)
		}
	})

	It("are taken as people and parent charts write them", func(ctx context.Context) {
		for flag, want := range map[string]OmegaMatcher{
			"--set=image.tag=20261231":                       HaveField("Image", "kaiwo:20261231"),
			"--set-json=image.tag=20261231":                  HaveField("Image", "kaiwo:20261231"),
			"--set=image.tag=,image.digest=" + digest:        HaveField("Image", "kaiwo@"+digest),
			"--set=image.tag=null,image.digest=" + digest:    HaveField("Image", "kaiwo@"+digest),
			"--set=image.repository=example.com:5000/kaiwo":  HaveField("Image", "example.com:5000/kaiwo:dev"),
			"--set=image.repository=a@sha256,image.tag=0abc": HaveField("Image", "a@sha256:0abc"),
			"--set=enabled=true":                             HaveField("Image", "kaiwo:dev"),
			"--set=resources.limits=null":                    HaveField("Resources.Limits", BeEmpty()),
			"--set=resources.requests.cpu=null":              HaveField("Resources.Requests", HaveLen(1)),
			"--set-json=resources.limits.cpu=1.5":            HaveField("Resources.Limits", HaveLen(2)),
		} {
			objects, err := RenderChart(ctx, flag)
			Expect(err).NotTo(HaveOccurred(), flag)
			var deployment appsv1.Deployment
			decode(objects["Deployment/kaiwo-operator"], &deployment)
			Expect(deployment.Spec.Template.Spec.Containers).To(ConsistOf(want), flag)
		}
	})

	It("reach the operator's pod", func(ctx context.Context) {
		objects, err := RenderChart(ctx, "--set-json", `{
			"image": {"repository": "example.com/kaiwo", "digest": "`+digest+`", "pullPolicy": "Always"},
			"podLabels": {"team": "platform"}, "podAnnotations": {"note": "a: {{ b }}"}, "extraArgs": ["--zap-log-level=debug"],
			"env": [{"name": "GOMEMLIMIT", "value": "900MiB"}, {"name": "TZ", "value": "UTC"}],
			"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}},
			"networkPolicy": {"enabled": true, "webhookFrom": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}}`)
		Expect(err).NotTo(HaveOccurred())
		var deployment appsv1.Deployment
		decode(objects["Deployment/kaiwo-operator"], &deployment)
		pod, container := deployment.Spec.Template, deployment.Spec.Template.Spec.Containers[0]
		Expect(pod.Labels).To(And(HaveLen(3), HaveKeyWithValue("team", "platform")))
		Expect(pod.Annotations).To(And(HaveKey("checksum/settings"), HaveKeyWithValue("note", "a: {{ b }}")))
		Expect(pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution).
			To(ConsistOf(HaveField("TopologyKey", "zone")))
		Expect(container).To(And(
			HaveField("Image", "example.com/kaiwo@"+digest), HaveField("ImagePullPolicy", corev1.PullAlways),
			HaveField("Args", ContainElements("operator", "--zap-log-level=debug")),
			HaveField("Env", HaveExactElements(
				And(HaveField("Name", "POD_NAME"), HaveField("ValueFrom.FieldRef.FieldPath", "metadata.name")),
				corev1.EnvVar{Name: "GOMEMLIMIT", Value: "900MiB"}, corev1.EnvVar{Name: "TZ", Value: "UTC"})),
		))

		var policy networkingv1.NetworkPolicy
		decode(objects["NetworkPolicy/kaiwo-operator"], &policy)
		Expect(policy.Spec.PodSelector).To(Equal(*deployment.Spec.Selector))
		peers := map[string][]networkingv1.NetworkPolicyPeer{}
		for _, rule := range policy.Spec.Ingress {
			var port corev1.ContainerPort
			Expect(container.Ports).To(ContainElement(HaveField("ContainerPort", rule.Ports[0].Port.IntVal), &port))
			peers[port.Name] = rule.From
		}
		monitoring := &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: "monitoring"}}
		Expect(peers).To(Equal(map[string][]networkingv1.NetworkPolicyPeer{
			"webhook": {{IPBlock: &networkingv1.IPBlock{CIDR: "192.0.2.0/24"}}}, "metrics": {{NamespaceSelector: monitoring}},
		}))
	})

	It("add the PodMonitor, alerts and dashboard that kustomize does", func(ctx context.Context) {
		charted, err := RenderChart(ctx, "--set=podMonitor.enabled=true,alerts.enabled=true,dashboard.enabled=true",
			"--set=alerts.labels.release=ours")
		Expect(err).NotTo(HaveOccurred())
		Expect(charted["PrometheusRule/kaiwo"].GetLabels()).To(HaveKeyWithValue("release", "ours"))
		Expect(charted["ConfigMap/kaiwo-dashboard"].GetLabels()).To(HaveKeyWithValue("grafana_dashboard", "1"))
		kustomized := ByKindAndName(Kubectl(ctx, "kustomize", "../../config/observability"))
		Expect(kustomized).To(HaveLen(3))
		for name, want := range kustomized {
			Expect(charted).To(HaveKey(name))
			want.SetLabels(charted[name].GetLabels())
			Expect(charted[name].Object).To(BeComparableTo(want.Object), name)
		}
	})

	It("can leave partitioning out with its CRDs and rights, and authenticate metrics", Slow, func(ctx context.Context) {
		UseOwnSandbox(ctx, sandbox.Options{HelmNamespace: OperatorNamespace, HelmValues: `{
			partitioning: {enabled: false}, metrics: {authenticate: true}, networkPolicy: {enabled: true}, dashboard: {enabled: true},
			extraArgs: [--zap-log-level=info], settings: {vramPolicy: LeastWaste, topology: {rackLabel: example.com/rack}}}`})
		Expect(Kubectl(ctx, "get", "crds,clusterroles", "-o", "name")).NotTo(ContainSubstring("partitioning"))
		for _, right := range []string{
			"create pods --subresource=eviction", "get configmaps", "update configmaps/default-dcm-config",
			"list daemonsets", "list poddisruptionbudgets", "list partitioningpolicies.infrastructure.silogen.ai",
		} {
			args := append([]string{"auth", "can-i", "--as=system:serviceaccount:kaiwo-system:kaiwo-operator"}, strings.Fields(right)...)
			answer, _ := Box.Kubectl(ctx, args...).Run()
			Expect(answer.Stdout).To(Equal("no\n"), right)
		}

		By("running work, and answering the command line")
		AddNodes(ctx, fleet.MI300X("whole").Node(), fleet.MI300XCPX("split").Node())
		job := RunJob(ctx, "train", "gpuResources: {count: 4, partitioned: true}")
		Eventually(ctx, Latest(ctx, SubmitService(ctx, "gpus: 2"))).Should(BeRunning())
		Kubectl(ctx, "create", "rolebinding", "ada", "--clusterrole=kaiwo-editor", "--user=ada")
		Eventually(ctx, func() (sandbox.Output, error) { return Box.Kaiwo(ctx, "gpus", "--as=ada").Run() }).
			Should(HaveField("Stdout", ContainSubstring("mi300x-64x24gi")))
		Expect(Box.Kaiwo(ctx, "explain", "kaiwojob/train").Run()).To(HaveField("Stdout", ContainSubstring("was admitted")))
		Expect(Box.Kaiwo(ctx, "doctor").Run()).To(HaveField("Stdout", Not(MatchRegexp("warning|failed|unknown"))))
		asUser, _ := Box.Kaiwo(ctx, "doctor", "--as=ada").Run()
		Expect(asUser.Stdout).To(MatchRegexp(`kaiwo +ok`))

		By("scraping as the PodMonitor says, since the sandbox has no Prometheus Operator")
		objects, err := RenderChart(ctx, "--set=metrics.authenticate=true,podMonitor.enabled=true")
		Expect(err).NotTo(HaveOccurred())
		for _, kind := range []string{"ServiceAccount", "Secret", "ClusterRoleBinding"} {
			Expect(K8s.Create(ctx, objects[kind+"/kaiwo-metrics-reader"])).To(Succeed())
		}
		var monitor struct {
			Spec struct{ PodMetricsEndpoints []metricsEndpoint }
		}
		decode(objects["PodMonitor/kaiwo-operator"], &monitor)
		endpoint := monitor.Spec.PodMetricsEndpoints[0]
		Eventually(ctx, endpoint.scrape).WithArguments(secretValue(ctx, endpoint.Authorization.Credentials)).Should(And(
			HavePrefix("200 "), ContainSubstring(`kaiwo_allocated_gpus{cluster_queue="kaiwo",model="mi300x",namespace="default"} 2.5`)))
		Expect(endpoint.scrape(ctx, "")).To(HavePrefix("401 "))
		Expect(endpoint.scrape(ctx, "malformed")).To(HavePrefix("401 "))
		Expect(endpoint.scrape(ctx, strings.TrimSpace(Kubectl(ctx, "create", "token", "default")))).To(HavePrefix("403 "))
		Expect(Fetch(ctx, Box.OperatorURL("metrics"))).To(HavePrefix("400 "))

		EndPods(ctx, job, "0")
		Eventually(ctx, Latest(ctx, job)).Should(HaveField("Status.Status", kaiwo.StateComplete))
		Expect(Box.OperatorLog()).NotTo(MatchRegexp(`cannot \w+ resource|infrastructure\.silogen\.ai`))

		By("adding partitioning in an upgrade")
		Expect(Box.StopOperator(ctx)).To(Succeed())
		Helm(ctx, "upgrade", "kaiwo", Chart, "--set=partitioning.enabled=true")
		Expect(Kubectl(ctx, "get", "crds", "-o", "name")).To(ContainSubstring("partitioningplans"))
	})

	It("render without the sections that an older release lacks, as under --reuse-values", func(ctx context.Context) {
		usual, err := RenderChart(ctx)
		Expect(err).NotTo(HaveOccurred())
		older, err := RenderChart(ctx, "--set=partitioning=null,metrics=null,podMonitor=null,alerts=null,dashboard=null,networkPolicy=null",
			"--set=affinity=null,podLabels=null,podAnnotations=null,env=null,extraArgs=null,image.digest=null,image.pullPolicy=null")
		Expect(err).NotTo(HaveOccurred())
		Expect(older).To(BeComparableTo(usual))
	})
})

// metricsEndpoint has the fields of a PodMonitor's endpoint that say how to connect.
type metricsEndpoint struct {
	Scheme        string
	Authorization struct{ Credentials corev1.SecretKeySelector }
	TLSConfig     struct {
		ServerName string
		CA         struct{ Secret corev1.SecretKeySelector }
	}
}

// scrape returns the status and body of the operator's answer.
func (e metricsEndpoint) scrape(ctx context.Context, token string) (string, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(secretValue(ctx, e.TLSConfig.CA.Secret)))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, Box.OperatorURL("metrics"), nil)
	if err != nil {
		return "", err
	}
	request.URL.Scheme, request.Close = e.Scheme, true
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: e.TLSConfig.ServerName}}).RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, body), err
}

// secretValue waits until a Secret in the operator's namespace has a key, and returns its value.
func secretValue(ctx context.Context, selector corev1.SecretKeySelector) string {
	GinkgoHelper()
	var secret corev1.Secret
	Eventually(ctx, func() ([]string, error) {
		err := K8s.Get(ctx, client.ObjectKey{Namespace: OperatorNamespace, Name: selector.Name}, &secret)
		return slices.Collect(maps.Keys(secret.Data)), err
	}).Should(ContainElement(selector.Key))
	return string(secret.Data[selector.Key])
}
