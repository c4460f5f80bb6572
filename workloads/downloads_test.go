package workloads

import (
	"encoding/json"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/render"
)

func downloading(sources string) string {
	return "storage: {storageEnabled: true, data: {storageSize: 1Gi, download: {" + sources + "}}, huggingFace: {claimName: models}}"
}

const code = "git: [{repository: 'https://example.com/a.git'}]"

func downloadOf(t *testing.T, p *parent.Parent) *batchv1.Job {
	t.Helper()
	g := NewWithT(t)
	draft, errs := render.NewDraft(p, settings.Default(), snapshot)
	g.Expect(errs).To(BeEmpty())
	job, err := draft.RenderDownload(draft.Solve(snapshot), "kaiwo:test")
	g.Expect(err).NotTo(HaveOccurred())
	return job
}

func TestTheJobOfADownload(t *testing.T) {
	for name, c := range map[string]struct {
		spec string
		want map[string]string
	}{
		"beside a generated pod": {"gpus: 8, priorityClass: high, podTemplateSpecLabels: {app: llm}", map[string]string{
			".metadata.labels": "{kaiwo.silogen.ai/name:w,kaiwo.silogen.ai/run-id:u-download," +
				"kaiwo.silogen.ai/type:job,team:a}",
			".spec.template.metadata.labels.app": "llm", "POD.readinessGates[0].conditionType": "kaiwo.silogen.ai/never-ready",
			"MAIN.resources":      "{limits:{memory:2Gi},requests:{cpu:250m,memory:256Mi}}",
			"POD.volumes[*].name": "kaiwo-data", "POD.securityContext.runAsUser": "1000", "POD.automountServiceAccountToken": "false",
			"POD.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution":                                           "",
			"POD.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].preference.matchExpressions[0].values": "[amd]",
		}},
		"beside an embedded one": {`job: {spec: {template: {spec: {serviceAccountName: s, securityContext: {fsGroup: 7},
			volumes: [{name: ca, configMap: {name: ca}}, {name: disk, hostPath: {path: /}}],
			containers: [{name: istio-proxy}, {name: main, securityContext: {runAsUser: 5, privileged: true},
			envFrom: [{secretRef: {name: hf}}],
			volumeMounts: [{name: ca, mountPath: /ca}, {name: disk, mountPath: /disk}]}]}}}}, gpus: 1`, map[string]string{
			"POD.containers[*].name": "fetch", "POD.serviceAccountName": "s", "MAIN.envFrom[0].secretRef.name": "hf",
			"POD.securityContext['runAsUser', 'fsGroup']": "5 7",
			"MAIN.securityContext.privileged":             "", "MAIN.securityContext.runAsNonRoot": "true",
			"MAIN.volumeMounts[*].mountPath": "/ca /workload",
		}},
		"beside Ray":              {"ray: true, entrypoint: a, gpus: 1", map[string]string{"MAIN.volumeMounts[*].mountPath": "/workload"}},
		"beside the image's user": {"dangerous: true", map[string]string{"POD.securityContext['runAsUser', 'runAsGroup']": "0 1000"}},
	} {
		t.Run(name, func(t *testing.T) {
			job := downloadOf(t, parent.Of(manifest(t, parent.Job, c.spec+", "+downloading(code))))
			for path, want := range c.want {
				NewWithT(t).Expect(query(t, job, path)).To(Equal(want), path)
			}
		})
	}
}

func TestThePlanOfADownload(t *testing.T) {
	g := NewWithT(t)
	const secret = "{secretName: s3, secretKey: key}"
	env := downloadOf(t, parent.Of(manifest(t, parent.Job, downloading(`s3: [{endpointUrl: `+secret+`, secretKey: `+secret+`,
		buckets: [{name: data, files: [{path: "$(HOME) $$", targetPath: /workload/in/}]}]}]`)))).Spec.Template.Spec.Containers[0].Env
	given, key := env[len(env)-2], download.Secret{SecretName: "s3", SecretKey: "key"}
	g.Expect(given).To(And(HaveField("Name", download.PlanVariable), HaveField("Value", Not(ContainSubstring("$")))))
	g.Expect(env[len(env)-1]).To(And(HaveField("Name", key.Variable()), HaveField("ValueFrom.SecretKeyRef.Key", "key")))
	g.Expect(env).To(ContainElement(corev1.EnvVar{Name: "HF_HOME", Value: "/hf_cache"}))
	var plan download.Plan
	g.Expect(json.Unmarshal([]byte(given.Value), &plan)).To(Succeed())
	g.Expect(plan.Sources.S3).To(ConsistOf(download.S3{
		EndpointURL: download.Endpoint{Secret: key}, SecretKey: key,
		Buckets: []download.Bucket{{Name: "data", Files: []download.File{{Path: "$(HOME) $$", TargetPath: "in/"}}}},
	}))
}

func TestLongNamesGetDistinctDownloads(t *testing.T) {
	g, names := NewWithT(t), map[string]bool{}
	long := strings.Repeat("a", 62)
	for _, name := range []string{long + "a", long + "b", strings.Repeat("a.", 31) + "b", long[:54]} {
		p := parent.Of(manifest(t, parent.Service, downloading(code)))
		p.SetName(name)
		made := downloadOf(t, p).Name
		g.Expect(append(validation.IsDNS1123Subdomain(made), validation.IsValidLabelValue(made)...)).To(BeEmpty())
		names[made] = true
	}
	g.Expect(names).To(HaveLen(4))
}

func TestMalformedDownloads(t *testing.T) {
	bucket := func(fields string) string { return downloading("gcs: [{buckets: [{name: b, " + fields + "}]}]") }
	git := func(fields string) string { return downloading("git: [{repository: example.com/a, " + fields + "}]") }
	for spec, want := range map[string]string{
		downloading("http: [{}]"):                                      `download: Unsupported value: "http"`,
		downloading("s3: [{}]"):                                        `s3\[0\].buckets: Required`,
		downloading("s3: [{bucket: a}]"):                               `s3\[0\]: .*unknown field "bucket"`,
		downloading("s3: [{secretKey: hunter2}]"):                      `s3\[0\]: .*a credential is \{secretName, secretKey\}`,
		downloading("s3: [{endpointUrl: 'http://s3/data'}]"):           `endpointUrl: .*name the bucket under buckets`,
		downloading("s3: [{endpointUrl: {name: a}}]"):                  `endpointUrl must be a URL, or`,
		downloading("azureBlob: [{containers: [{name: 'az://a'}]}]"):   `connectionString: Required.*name: .*no scheme`,
		downloading("git: [{repository: 'https://a:hunter2@host/a'}]"): `repository: .*put credentials in a Secret`,
		downloading("git: [{repository: 'git@host:a.git'}]"):           `repository: .*SSH is not supported`,
		downloading("git: [{repository: 'file:///etc'}]"):              `repository: .*starts with https://`,
		git("commit: v1.0"):                                            `commit: .*a tag goes in branch`,
		git("branch: 'a:refs/heads/b'"):                                `branch: .*one branch`,
		git("targetPath: a/../../b"):                                   `targetPath: .*inside the volume`,
		git("targetPath: /workloads"):                                  `targetPath: .*from /workload on`,
		git("token: {secretName: a}"):                                  `token.secretKey`,
		git("token: {file: token}"):                                    `token.file: .*absolute`,
		bucket("files: []"):                                            `folders: Required.*all of it`,
		bucket("files: [{path: a/}]"):                                  `files\[0\].path: .*under folders`,
		bucket("folders: [{path: a, glob: '[a'}]"):                     `folders\[0\].glob`,
		bucket("files: [" + strings.Repeat("{path: "+strings.Repeat("a", 900)+"},", 120) +
			"]"): `may take 102400; use folders`,
		"storage: {storageEnabled: true, huggingFace: {claimName: a, " +
			"preCacheRepos: [{repoId: a/b/c}]}}": `repoId: .*such as Qwen`,
		"storage: {storageEnabled: true, accessMode: ReadOnlyMany, huggingFace: {storageSize: 1Gi, " +
			"preCacheRepos: [{repoId: a}]}}": `accessMode`,
	} {
		NewWithT(t).Expect(Explain(snapshot, settings.Default(), manifest(t, parent.Job, spec))).Error().
			To(MatchError(And(MatchRegexp(want), Not(ContainSubstring("hunter2")))))
	}
}
