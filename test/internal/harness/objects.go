package harness

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Named returns the metadata of an object in the spec's namespace.
func Named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: Namespace, Name: name}
}

// Latest returns a function for Eventually and Consistently that reads the object again, in place.
func Latest[T client.Object](ctx context.Context, object T) func() (T, error) {
	return func() (T, error) {
		return object, K8s.Get(ctx, client.ObjectKeyFromObject(object), object)
	}
}

// Edit applies a change to the latest version of an object.
func Edit(ctx context.Context, object client.Object, change func()) {
	GinkgoHelper()
	Expect(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := K8s.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		change()
		return K8s.Update(ctx, object)
	})).To(Succeed())
}

// HaveCondition matches an object with a condition that has each text in its message.
func HaveCondition(name string, status metav1.ConditionStatus, reason string, texts ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HaveField("Type", name), HaveField("Status", status), HaveField("Reason", reason)}
	for _, text := range texts {
		matchers = append(matchers, HaveField("Message", ContainSubstring(text)))
	}
	return HaveField("Status.Conditions", ContainElement(And(matchers...)))
}

// EventsOf returns a function for Eventually that lists an object's events, each as "Reason: message".
func EventsOf(ctx context.Context, object client.Object) func() ([]string, error) {
	return func() ([]string, error) {
		var events corev1.EventList
		err := K8s.List(ctx, &events, client.MatchingFields{"involvedObject.uid": string(object.GetUID())})
		texts := make([]string, len(events.Items))
		for i, event := range events.Items {
			texts[i] = event.Reason + ": " + event.Message
		}
		return texts, err
	}
}
