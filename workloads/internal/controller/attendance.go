package controller

import (
	"context"
	"fmt"
	"time"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// absencePatience is how long an interactive job may go without a sign of its user, who gives one every half minute.
const absencePatience = 5 * time.Minute

// attendance is the last sign of an interactive job's user, and when this process first saw it. The user's own clock is not trusted.
type attendance struct {
	sign string
	seen time.Time
}

var unattended = explanation{reasonUnattended, fmt.Sprintf(
	"It is interactive, and its `kaiwo run` has been gone for %.0f minutes.", absencePatience.Minutes())}

// endIfUnattended starts to end an interactive job whose user has gone, and says whether it does. A container runtime leaves a shell
// on a terminal running when its connection is lost, and that would hold its GPUs for ever.
func (p *pass) endIfUnattended(ctx context.Context) (ends bool, err error) {
	sign := p.GetAnnotations()[keys.Attended]
	if sign == "" || p.Type != parent.Job || p.Spec.Suspend {
		p.attendance.forget(p.key)
		return false, nil
	}
	last := p.attendance.update(p.key, func(known attendance) attendance {
		if known.sign != sign {
			return attendance{sign, p.Clock.Now()}
		}
		return known
	})
	if left := absencePatience - p.Clock.Since(last.seen); left > 0 {
		p.wakeIn(left)
		return false, nil
	}
	// The child is deleted in the next pass, once this has been saved. That fails if a newer sign has come.
	p.report(kaiwo.StateTerminating, unattended)
	return true, p.stopDownload(ctx)
}
