package worstcase

import (
	"strings"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// annotated returns an object that asks for GPUs in its annotation.
func annotated(apiVersion, kind, request, spec string) string {
	return `{"apiVersion":"` + apiVersion + `","kind":"` + kind + `","metadata":{"name":"w","namespace":"team","labels":{"` +
		keys.KueueQueue + `":"kaiwo"},"annotations":{"` + keys.GPUResources + `":` + quoted(request) + `}},"spec":{` + spec + `}}`
}

func pod(request, spec string) string {
	return annotated("v1", "Pod", request, spec)
}

// deployment returns a Deployment whose template has a record of a choice, which may be empty.
func deployment(request, record, podSpec string) string {
	return annotated("apps/v1", "Deployment", request,
		`"template":{"metadata":{"annotations":{"`+keys.GPUChoice+`":`+quoted(record)+`}},"spec":{`+podSpec+`}}`)
}

func rayCluster(request, groups string) string {
	return annotated("ray.io/v1", "RayCluster", request, `"workerGroupSpecs":[`+groups+`]`)
}

func workerGroup(podSpec string) string {
	return `{"groupName":"g#","template":{"spec":{` + podSpec + `}}}`
}

// forged returns a record that answers the request `count: 1`, with some more fields.
func forged(fields string) string {
	return `{"vendor":"amd","kind":"whole","resource":"amd.com/gpu","count":1,"request":{"kind":"whole","count":1},` + fields + `}`
}

func annotatedRequests() []request {
	const one = "count: 1"
	slowQuantity := rayCluster(one, workerGroup(oneContainer+`,"volumes":[{"emptyDir":{"sizeLimit":"1e-999999999"}}]`))
	emptyContainers := deployment(one, "", `"containers":[`+repeated(nearlyAll/3, `{}`)+`]`)
	ordinary := deployment(one, "", oneContainer)
	terms := affinity(repeated(64, `{"matchExpressions":[{"key":"k#","operator":"Exists"}]}`))
	withRecord := func(name, fields string) request {
		object := padded(deployment(one, forged(fields), terms))
		return request{name: "annotated/a forged record " + name, object: object, stored: object}
	}
	requirements := func(n, values, length int) string {
		return `"affinity":[` + repeated(n, `{"key":"r#","operator":"In","values":[`+repeated(values, text(length))+`]}`) + `]`
	}
	groupPod := func(spec string) string {
		return strings.NewReplacer(`"labels":{`, `"labels":{"kueue.x-k8s.io/pod-group-name":"g",`,
			`"annotations":{`, `"annotations":{"kueue.x-k8s.io/pod-group-total-count":"2147483647",`).Replace(pod(one, spec))
	}
	largest := padded(deployment(one, forged(requirements(16, 20, 63)), terms+`,"volumes":[`+repeated(19000, "{}")+`]`))
	longRequest := "{count: 1, models: [" + repeated(64, "mi300x"+strings.Repeat(" oam", 13)) + "]}"

	requests := []request{
		{"annotated/a slow quantity", slowQuantity, "", "emptyDir.sizeLimit"},
		{"annotated/a slow quantity that is stored", slowQuantity, slowQuantity, ""},
		{"annotated/a slow quantity that is removed", rayCluster(one, workerGroup(oneContainer)), slowQuantity, ""},
		{"annotated/a long quantity", pod(one, `"overhead":{"cpu":"`+strings.Repeat("9", nearlyAllowed)+`"}`), "", "64 characters"},
		{"annotated/aliases", pod(aliases(9), oneContainer), "", "aliases"},
		{"annotated/many unknown fields", pod("{"+repeated(350, `"\e#":1`)+"}", oneContainer), "", "unknown field"},
		{"annotated/a million containers", emptyContainers, "", "containers"},
		{"annotated/a million containers that are stored", emptyContainers, emptyContainers, ""},
		{"annotated/a million containers that are removed", ordinary, emptyContainers, ""},
		{"annotated/a million numbers", pod(one, `"x":[`+repeated(nearlyAll/2, "0")+`]`), "", "bytes as JSON"},
		{"annotated/280000 resources", pod(one, `"overhead":{`+repeated(280000, `"#":0`)+`}`), "", "different resources"},
		{"annotated/deep nesting", pod(one, `"x":`+strings.Repeat(`{`+text(300)+`:`, 9000)+"0"+strings.Repeat("}", 9000)), "", "path"},
		{"annotated/many long paths", padded(pod(one, oneContainer+","+text(1000)+`:[`+repeated(9900, `{"a":0}`)+`]`)), "", ""},
		{
			"annotated/no such container",
			pod("container: x", `"containers":[`+repeated(128, `{"name":`+text(8000)+`}`)+`]`), "", "must name",
		},
		{"annotated/10 groups", padded(rayCluster(longRequest, repeated(10, workerGroup(`"containers":[{"name":"m",`+
			`"resources":{"limits":{"memory":"1#"}}}]`)))), "", ""},
		{"annotated/long Ray resources", rayCluster(one, `{"resources":{`+repeated(1000, `"#`+strings.Repeat("g", 950)+`":"1"`)+
			`},"template":{"spec":{`+oneContainer+`}}}`), "", ""},
		withRecord("with a slow quantity", `"defaults":{"cpu":"1e-999999999"}`),
		withRecord("of 1000 requirements", requirements(1000, 1, 1)),
		withRecord("that is as large as may be", requirements(16, 20, 63)),
		withRecord("of empty requirements", `"affinity":[`+repeated(10000, "{}")+`]`),
		{"annotated/the largest record beside 19000 volumes", largest, largest, ""},
	}
	for _, p := range costlyPods() {
		requests = append(requests,
			request{
				"annotated/an update with " + p.name,
				padded(deployment("count: 2", forged(`"version":1`), p.spec)), padded(deployment(one, "", p.spec)), "",
			},
			request{"annotated/a huge pod group with " + p.name, padded(groupPod(p.spec)), "", ""})
	}
	return requests
}
