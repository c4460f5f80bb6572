package controller

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
)

// ordinaryWaits are the reasons that a container passes through on any start.
var ordinaryWaits = []string{"", "ContainerCreating", "PodInitializing"}

const crashLoop = "CrashLoopBackOff"

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// stuckContainer returns the status of a container that waits for some other reason than an ordinary start, or nil.
func stuckContainer(pod *corev1.Pod) *corev1.ContainerStatus {
	for _, container := range containerStatuses(pod) {
		if waiting := container.State.Waiting; waiting != nil && !slices.Contains(ordinaryWaits, waiting.Reason) && !podspec.Finished(pod) {
			return &container
		}
	}
	return nil
}

// unschedulable returns the scheduler's condition if it finds no node for a pod, and else nil.
func unschedulable(pod *corev1.Pod) *corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if !podspec.Finished(pod) && condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return &condition
		}
	}
	return nil
}

// foreignScheduling names a scheduling gate or a scheduler, other than Kueue's and the default one, on which a child's pods depend.
// Those do not say why they leave a pod without a node.
func foreignScheduling(of child.Child) string {
	for _, set := range of.PodSets() {
		pod := &set.Template.Spec
		for _, gate := range pod.SchedulingGates {
			if !strings.HasPrefix(gate.Name, "kueue.x-k8s.io/") {
				return "the scheduling gate " + gate.Name
			}
		}
		if pod.SchedulerName != "" && pod.SchedulerName != corev1.DefaultSchedulerName {
			return "the scheduler " + pod.SchedulerName
		}
	}
	return ""
}

// working says whether a pod runs anything of the user's, such as an init container, and is not stuck.
func working(pod corev1.Pod) bool {
	runs := func(container corev1.ContainerStatus) bool { return container.State.Running != nil }
	return (pod.Status.Phase == corev1.PodRunning || slices.ContainsFunc(containerStatuses(&pod), runs)) && stuckContainer(&pod) == nil
}

// rejectedByKubelet says whether a pod's node refused it, as happens while a device plugin restarts. Such a pod is Failed, and nothing
// but the start of its message tells it from one that ran.
func rejectedByKubelet(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed && strings.HasPrefix(pod.Status.Message, "Pod was rejected")
}

// podTrouble says from a pod's status why it will not start by itself. It is empty if the status shows no such thing.
func podTrouble(pod *corev1.Pod, of child.Child) string {
	if container := stuckContainer(pod); container != nil {
		waiting := container.State.Waiting
		if last := container.LastTerminationState.Terminated; waiting.Reason == crashLoop && last != nil {
			return fmt.Sprintf("Container %s of pod %s is in %s. It %s%s",
				container.Name, pod.Name, crashLoop, howItEnded(last, container.Name, of), lastOutput(last))
		}
		return strings.TrimSpace(fmt.Sprintf("Container %s of pod %s is in %s. %s",
			container.Name, pod.Name, waiting.Reason, plainText(waiting.Message)))
	}
	if condition := unschedulable(pod); condition != nil {
		return fmt.Sprintf("Pod %s finds no node: %s", pod.Name, condition.Message)
	}
	return ""
}

// podFailure says why a child failed: how its first failed pod ended, then the child's own message, then that pod's last output.
// The child is nil if it is gone.
func podFailure(pods []corev1.Pod, of child.Child, message string) string {
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" {
			return fmt.Sprintf("Pod %s failed (%s): %s %s", pod.Name, pod.Status.Reason, asSentence(pod.Status.Message), message)
		}
		for _, container := range containerStatuses(&pod) {
			if ended := container.State.Terminated; ended != nil && ended.ExitCode != 0 {
				return fmt.Sprintf("Container %s of pod %s %s %s%s",
					container.Name, pod.Name, howItEnded(ended, container.Name, of), asSentence(message), lastOutput(ended))
			}
		}
	}
	return message
}

// The reasons with which container runtimes report a command that they could not run.
var startErrors = []string{"StartError", "ContainerCannotRun"}

// howItEnded completes a sentence whose subject is a container.
func howItEnded(ended *corev1.ContainerStateTerminated, container string, of child.Child) string {
	switch {
	case slices.Contains(startErrors, ended.Reason):
		return fmt.Sprintf("could not start (%s): %s", ended.Reason, asSentence(plainText(ended.Message)))
	case ended.Reason == "OOMKilled":
		return fmt.Sprintf("ran out of memory (OOMKilled)%s. Files in /dev/shm count too. Raise spec.resources.limits.memory, "+
			"or the container's own limit if you embedded it.", memoryLimit(container, of))
	}
	return fmt.Sprintf("exited with code %d (%s).", ended.ExitCode, ended.Reason)
}

// memoryLimit words a container's limit, if its template has one. The cache keeps no limits of pods.
func memoryLimit(name string, of child.Child) string {
	if of == nil {
		return ""
	}
	for _, set := range of.PodSets() {
		for _, container := range podspec.Containers(&set.Template.Spec) {
			if limit, limited := container.Resources.Limits[corev1.ResourceMemory]; limited && container.Name == name {
				return " at its limit of " + limit.String()
			}
		}
	}
	return ""
}

// lastOutput quotes the last lines of a container's log, which the kubelet puts in its status.
func lastOutput(ended *corev1.ContainerStateTerminated) string {
	const maxLines = 10
	output := plainText(ended.Message)
	if output == "" || slices.Contains(startErrors, ended.Reason) {
		return ""
	}
	lines := strings.Split(output, "\n")
	return " Its last output:\n" + strings.Join(lines[max(0, len(lines)-maxLines):], "\n")
}

// plainText makes a program's output safe to print: without colours, and without any other control character but line breaks and tabs.
func plainText(text string) string {
	text = colourCodes.ReplaceAllString(strings.ReplaceAll(text, "\r\n", "\n"), "")
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return '\n'
		case r != '\n' && r != '\t' && !unicode.IsGraphic(r):
			return -1
		}
		return r
	}, text))
}

var colourCodes = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

// asSentence ends a text with a full stop, unless it is empty or has one.
func asSentence(text string) string {
	if text = strings.TrimSpace(text); text == "" || strings.HasSuffix(text, ".") {
		return text
	}
	return text + "."
}
