package worstcase

import (
	"strings"
)

func workload(kind, spec string) string {
	return `{"apiVersion":"kaiwo.silogen.ai/v1alpha1","kind":"` + kind + `","metadata":{"name":"w","namespace":"team"},` +
		`"spec":{` + spec + `}}`
}

func kaiwoJob(spec string) string {
	return workload("KaiwoJob", spec)
}

func embeddedJob(podSpec string) string {
	return `"job":{"spec":{"template":{"spec":{` + podSpec + `}}}}`
}

func embeddedRayJob(groups string) string {
	return `"entrypoint":"x","rayJob":{"spec":{"rayClusterSpec":{"workerGroupSpecs":[` + groups + `]}}}`
}

// filled makes a workload with an embedded object as large as Kaiwo takes, with a long annotation on that object.
func filled(object string) string {
	return padded(strings.NewReplacer(
		`"job":{`, `"job":{"metadata":{"annotations":{"a":""}},`, `"rayJob":{`, `"rayJob":{"metadata":{"annotations":{"a":""}},`,
	).Replace(object))
}

// withFinalizers makes a KaiwoJob or KaiwoService as large as a request can be, with finalizers, which count towards no limit.
func withFinalizers(object string) string {
	if !strings.Contains(object, `"kind":"Kaiwo`) || len(object) > nearlyAll {
		return object
	}
	finalizers := `"finalizers":[` + strings.Repeat(`"a",`, (nearlyAll-len(object))/4) + `"a"],`
	return strings.Replace(object, `"metadata":{`, `"metadata":{`+finalizers, 1)
}

func workloadRequests() []request {
	containers := func(n int) string { return embeddedJob(`"containers":[` + repeated(n, `{"name":"c#"}`) + `]`) }
	env := func(n int) string { return `"env":[` + repeated(n, `{"name":"#"}`) + `]` }
	secrets := func(n int) string {
		return `"secretVolumes":[` + repeated(n, `{"name":"s#","secretName":"s","mountPath":"/#"}`) + `]`
	}
	serving := func(config string) string {
		return workload("KaiwoService", `"ray":true,"serveConfigV2":`+quoted("applications: [{}]\n"+config))
	}
	// An update costs more than a creation, since both objects are drafted.
	update := func(name, object string) request {
		return request{name: "ours/" + name, object: object, stored: object}
	}
	refused := func(name, object, refusal string) request {
		return request{name: "ours/" + name, object: object, refusal: refusal}
	}
	withMetadata := func(fields, spec string) string {
		return strings.Replace(kaiwoJob(spec), `"metadata":{`, `"metadata":{`+fields+",", 1)
	}

	requests := []request{
		refused("a slow quantity", kaiwoJob(`"resources":{"requests":{"memory":"1e-999999999"}}`), "spec.resources.requests[memory]"),
		refused("a slow embedded quantity", kaiwoJob(embeddedJob(`"overhead":{"cpu":"12345678901234567890e99999999"}`)), "overhead[cpu]"),
		refused("a slow quantity in the status",
			kaiwoJob(`"rayJob":{"status":{"rayClusterStatus":{"desiredCPU":"1e-999999999"}}}`), "exponent"),
		refused("a slow storageSize", kaiwoJob(`"storage":{"storageEnabled":true,"data":{"storageSize":"1e-999999999"}}`), "storageSize"),
		refused("4000 variables and containers", kaiwoJob(env(4000)+","+containers(4000)), "4000 containers"),
		refused("20000 secret volumes", kaiwoJob(secrets(20000)), "bytes as JSON"),
		refused("a million containers", kaiwoJob(embeddedJob(`"containers":[`+repeated(nearlyAll/3, `{}`)+`]`)), "containers"),
		refused("a long variable in 128 containers", kaiwoJob(`"env":[{"value":`+text(250000)+`}],`+containers(128)), "every container"),
		refused("2000 bad labels",
			kaiwoJob(`"job":{"metadata":{"labels":{`+repeated(2000, `"/#/":"`+strings.Repeat("x", 400)+`\u001b"`)+`}}}`), "labels"),
		refused("a long label", kaiwoJob(`"job":{"metadata":{"labels":{"a":`+text(nearlyAllowed)+`}}}`), "labels"),
		refused("19900 unknown fields", kaiwoJob(`"job":{`+repeated(19900, `"#`+strings.Repeat("x", 40)+`":0`)+`}`), "unknown field"),
		{name: "ours/a million conditions", object: strings.Replace(kaiwoJob(""), `"spec"`,
			`"status":{"conditions":[`+repeated(nearlyAll/3, "{}")+`]},"spec"`, 1)},
		refused("aliases in serveConfigV2", serving(aliases(9)), "aliases"),
		update("as many aliases as may be",
			serving("c: ["+repeated(500, "0")+"]\n"+aliases(3)+"b: ["+repeated(8, "*a3")+"]\n#"+strings.Repeat("x", 63000))),
		update("a dense serveConfigV2", serving("b: ["+repeated(11500, "{a}")+"]\n#"+strings.Repeat("x", 19000))),
		update("2000 labels on 10 groups",
			filled(withMetadata(`"labels":{`+repeated(2000, `"k#":""`)+`}`, embeddedRayJob(repeated(10, "{}"))))),
		update("2000 variables in 128 containers", filled(kaiwoJob(`"gpus":1,`+env(2000)+","+containers(128)))),
		update("256 secret volumes in 128 containers", filled(kaiwoJob(`"gpus":1,`+secrets(256)+","+containers(128)))),
		update("a long entrypoint", kaiwoJob(`"entrypoint":"#!`+strings.Repeat("a ", 130000)+`"`)),
		update("10 groups", filled(kaiwoJob(`"gpusPerReplica":1,`+embeddedRayJob(repeated(10, workerGroup(
			container(`"resources":{"limits":{"memory":"1#"}}`)+`,"nodeSelector":{"kubernetes.io/hostname":"node-#"}`)))))),
		update("10 groups with an affinity each", filled(kaiwoJob(`"gpusPerReplica":1,`+embeddedRayJob(repeated(10, workerGroup(affinity(
			`{"matchExpressions":[{"key":"kubernetes.io/hostname","operator":"NotIn","values":[`+repeated(102, `"nodx-1000"`)+`]}]}`))))))),
	}
	for _, p := range costlyPods() {
		requests = append(requests, update(p.name, filled(kaiwoJob(`"gpus":1,`+embeddedJob(p.spec)))))
		requests = append(requests, update("a total spread over Ray workers with "+p.name,
			filled(kaiwoJob(`"gpus":60000,`+embeddedRayJob(workerGroup(p.spec))))))
	}
	return requests
}
