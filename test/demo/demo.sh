#!/usr/bin/env bash
# Shows Kaiwo at work on a simulated fleet, and fails if anything is not as it says.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

dir=$(mktemp -d "${TMPDIR:-/tmp}/kaiwo-demo.XXXXXX")

clean_up() {
	local status=$?
	trap '' INT TERM HUP PIPE
	if ((status == 1)) && [[ -s $dir/logs/kaiwo.log ]]; then
		echo "The end of the operator's log:" >&2
		tail -n 20 "$dir/logs/kaiwo.log" >&2 || true
	fi
	go run ./test/sandbox/cmd down "$dir" >/dev/null || status=1
	rm -rf "$dir"
	exit "$status"
}
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP PIPE

bold='' plain=''
if [[ -t 1 && -z ${NO_COLOR:-} ]]; then
	bold=$'\e[1m' plain=$'\e[0m'
fi

say() {
	printf '\n%s# %s%s\n' "$bold" "$*" "$plain"
}

fail() {
	echo "The demo failed: $*" >&2
	exit 1
}

# show COMMAND [CODE] prints a command and its output, which it keeps for expect. It must exit with CODE, or 0.
show() {
	local status=0
	printf '\n$ %s\n' "$1"
	output=$(eval "$1" 2>&1) || status=$?
	printf '%s\n' "$output"
	((status == ${2:-0})) || fail "that command exited with $status, not ${2:-0}"
}

# expect PATTERN... wants a line of the last output to match each extended regular expression.
expect() {
	local pattern
	for pattern; do
		grep -Eq -- "$pattern" <<<"$output" || fail "no line of that output matches: $pattern"
	done
}

# await OBJECT FIELD VALUE
await() {
	kubectl wait "$1" --for="jsonpath={$2}=$3" --timeout=2m >/dev/null ||
		fail "$2 of $1 did not become $3: $(kubectl get "$1" -o yaml)"
}

say "Building Kaiwo, and starting real Kubernetes and Kueue on simulated nodes. No container runs."
go run ./test/sandbox/cmd up "$dir" test/fleet/demo.yaml >/dev/null
export KUBECONFIG=$dir/kubeconfig KUBECACHEDIR=$dir/kubectl-cache PATH=$dir/bin:$PATH

say "1. The fleet, as AMD's node labeller describes it."
show 'kubectl get nodes -L amd.com/gpu.product-name,amd.com/gpu.vram'
expect '^cpu-1 ' '^mi300a-1 .* 128G' '^mi300x-1 .* 192G' '^mi300x-cpx-1 .* 24G'

say "2. Kaiwo has made a Kueue flavor for each shape of node, and one queue with quota for them all."
show 'kubectl get resourceflavors,clusterqueues -o name'
expect '/cpu-64c' '/mi300a-8x128gi' '/mi300x-8x192gi' '/mi300x-64x24gi' '^clusterqueue.*/kaiwo$'
show 'kaiwo gpus'
expect '^mi300a-8x128gi.* 2 +16 +16 +16$' '^mi300x-8x192gi.* 2 +16 +16 +16$' '^mi300x-64x24gi.* 1 +64 +64 +64$'

say "3. A job asks for 230Gi of GPU memory. Two 128Gi devices waste the least."
show 'cat config/samples/kaiwojob.yaml'
show 'kaiwo explain -f config/samples/kaiwojob.yaml'
expect '^\* mi300a.* 128Gi +2 +26Gi .*chosen' '^  mi300x.* 192Gi +2 +154Gi '

say "4. Kueue admits it, and it runs on such a node."
show 'kubectl apply -f config/samples/kaiwojob.yaml'
await kaiwojob/train .status.status RUNNING
show 'kubectl get workloads'
expect '^job-train.* kaiwo +True'
show 'kubectl get kaiwojob train'
expect '^train +RUNNING +2 +128Gi'
show 'kubectl get pods -o custom-columns=POD:.metadata.name,PHASE:.status.phase,NODE:.spec.nodeName'
expect '^train-.* Running +mi300a-[12]$'

say "5. A plain Pod asks with an annotation, for 40Gi in partitions. It is expanded on admission."
show 'grep gpu-resources config/samples/pod.yaml'
show 'kubectl apply -f config/samples/pod.yaml'
await pod/notebook .status.phase Running
show "kubectl get pod notebook -o jsonpath='{.spec.containers[0].resources} on {.spec.nodeName}'"
expect '"limits":\{"amd.com/gpu":"2"\}.* on mi300x-cpx-1$'

say "6. No node has 2Ti. A KaiwoJob says so, and waits for a node that has..."
show 'kubectl apply -f config/samples/impossible.yaml'
expect '^Warning: .*At most 1536Gi fits'
await kaiwojob/too-large .status.status ERROR
show 'kubectl get kaiwojob too-large'
expect '^too-large +ERROR +TooFewDevices'

say "...while a Pod, which could not be changed later, is refused."
show "kubectl run huge --image=rocm/pytorch --annotations='kaiwo.silogen.ai/gpu-resources=totalVram: 2Ti'" 1
expect 'denied the request.*At most 1536Gi fits'

say "7. A job wants one partition of at least 80Gi. There is none, and nothing could make one."
show 'kubectl apply -f config/samples/kaiwojob-partitioned.yaml'
await kaiwojob/evaluate .status.status ERROR
show 'kubectl get kaiwojob evaluate'
expect '^evaluate +ERROR '

say "8. An admin lets the MI300X nodes follow demand. The job now waits for partitioning."
show "sed -n '/kind: PartitioningPolicy/,\$p' config/samples/more/partitioning-policy.yaml"
show 'kubectl apply -f config/samples/more/partitioning-policy.yaml'
await kaiwojob/evaluate .status.status PENDING
show 'kubectl get kaiwojob evaluate'
expect '^evaluate +PENDING .*WaitingForPartitioning'

say "9. With no plan, Kaiwo picks an idle node, drives AMD's (simulated) agents and checks the result. The job starts."
await kaiwojob/evaluate .status.status RUNNING
await gpupolicy/mi300x '.status.decisions[0].outcome' Succeeded
show 'kaiwo partition status'
expect 'mi300x-[12] +whole → halves +Succeeded +It lets default/evaluate start'
show 'kaiwo gpus'
expect '^mi300x-16x96gi.* 1 +15 ' '^mi300x-8x192gi.* 1 +8 '
show 'kubectl get kaiwojob evaluate'
expect '^evaluate +RUNNING +1 +96Gi'

say "That is all. To try things yourself, run: make sandbox-up"
