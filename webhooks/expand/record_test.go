package expand_test

import (
	"testing"

	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

func TestARecordFromBeforeProductsStillAnswersItsRequest(t *testing.T) {
	model := vram.Request{Models: []string{"h200"}}
	product := vram.Request{Models: []string{"h200"}, Products: []vram.Product{{Model: "h200"}}}
	if !(expand.Record{Request: model}).Answers(product) {
		t.Error("an upgrade would solve the request again, and roll its pods")
	}
	if (expand.Record{Request: product}).Answers(model) {
		t.Error("a request that was widened to the model's variants keeps its choice")
	}
}
