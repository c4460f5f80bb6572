package report

import (
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// The API server counts bytes, and refuses an event that is too long or is not valid UTF-8.
func TestLongMessagesAreCutInBytesBetweenCharacters(t *testing.T) {
	for padding := range 3 {
		g := NewWithT(t)
		message := strings.Repeat("x", padding) + strings.Repeat("€", maxConditionBytes)
		fitIn := func(limit int) OmegaMatcher {
			length := func(text string) int { return len(text) }
			return And(Satisfy(utf8.ValidString), WithTransform(length, BeElementOf(limit-2, limit-1, limit)))
		}
		node, recorder := fleet.CPU("n").Node(), events.NewFakeRecorder(1)
		r := Reporter{Client: fake.NewClientBuilder().WithObjects(node).Build(), Recorder: recorder, Clock: clock.RealClock{}}

		var conditions []metav1.Condition
		r.SetCondition(&conditions, 1, "Ready", true, "Long", message)
		g.Expect(conditions).To(ConsistOf(HaveField("Message", fitIn(maxConditionBytes))))
		g.Expect(r.SaveStatus(t.Context(), node, Event{Regarding: node, Reason: "Long", Message: message})).To(Succeed())
		g.Expect(strings.TrimPrefix(<-recorder.Events, "Normal Long ")).To(fitIn(maxEventBytes))
	}
}

func TestNoEventIsSentForAStatusThatWasNotSaved(t *testing.T) {
	g := NewWithT(t)
	missing, recorder := fleet.CPU("n").Node(), events.NewFakeRecorder(1)
	r := Reporter{Client: fake.NewClientBuilder().Build(), Recorder: recorder}
	g.Expect(r.SaveStatus(t.Context(), missing, Event{Regarding: missing})).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
	g.Expect(recorder.Events).To(BeEmpty())
}
