// Package churn puts a sandbox with two replicas of the operator through random steps, and checks what must hold whatever happens.
//
// A run has rounds. Each takes every step of the table in steps_test.go, in an order and with values that the seed decides, and then
// waits for the cluster to settle. The invariants are in invariants_test.go. A new step or invariant is one more row.
package churn

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var (
	seed   = flag.Uint64("seed", 1, "the seed of the steps")
	rounds = flag.Int("rounds", 1, "how many times to take all steps and let the cluster settle")
	settle = flag.Duration("settle", 5*time.Minute, "how long the cluster may take to settle")
)

const (
	// longestPause is the most that passes between two steps. Random pauses let a step meet the earlier ones at any stage.
	longestPause = time.Second
	// quietTime is how long the invariants must hold, with no write by the operator, for the cluster to count as settled.
	quietTime    = 6 * time.Second
	pollInterval = 500 * time.Millisecond
)

// churn is one run: the cluster, and what the steps have asked of it. Steps choose from what was asked and never from what the cluster
// did, so that a seed always gives the same steps.
type churn struct {
	t       *testing.T
	ctx     context.Context
	random  *rand.Rand
	box     *sandbox.Sandbox
	api     client.Client
	history *history

	// taken describes the steps so far.
	taken       []string
	submissions []*submission
	nodes       []*nodeIntent
	// names counts the names that have been given out.
	names int
}

func TestChurn(t *testing.T) {
	c := &churn{t: t, ctx: t.Context(), random: rand.New(rand.NewPCG(*seed, 0))}
	c.start()
	t.Logf("Seed %d", *seed)
	for round := range *rounds {
		for _, next := range c.shuffledSteps() {
			c.taken = append(c.taken, fmt.Sprintf("%s %s: %s", time.Now().Format("15:04:05.000"), next.name, next.take(c)))
			time.Sleep(time.Duration(c.random.Int64N(int64(longestPause))))
			c.playKubelets(c.history.now())
		}
		began := time.Now()
		c.awaitSettled()
		t.Logf("Round %d settled in %s: %s", round+1, time.Since(began).Round(time.Second), c.history.now().summary())
	}
}

// shuffledSteps returns the steps of one round.
func (c *churn) shuffledSteps() []step {
	var round []step
	for _, s := range steps {
		round = append(round, slices.Repeat([]step{s}, s.times)...)
	}
	c.random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
	return round
}

// awaitSettled waits until the invariants of a settled cluster have held for quietTime, in which the operator wrote nothing.
// Meanwhile it checks the other invariants on every change that has happened.
func (c *churn) awaitSettled() {
	deadline, quietSince, writesBefore := time.Now().Add(*settle), time.Now(), 0
	for time.Since(quietSince) < quietTime {
		time.Sleep(pollInterval)
		now := c.history.now()
		c.playKubelets(now)
		c.must(c.history.replay(c.checkChange))
		writes, err := c.box.OperatorWrites()
		c.must(err)
		problem := errors.Join(c.box.CheckReplicas(c.ctx), c.checkSettled(now))
		if len(writes) > writesBefore {
			written := sets.List(sets.New(writes[writesBefore:]...))
			problem = errors.Join(problem, fmt.Errorf("nothing is written: the operator wrote %v", written))
		}
		writesBefore = len(writes)
		if problem == nil {
			continue
		}
		quietSince = time.Now()
		if quietSince.After(deadline) {
			c.t.Fatalf("The cluster did not settle in %s:\n%v", *settle, problem)
		}
	}
}

// report prints what is needed to repeat and understand a failed run.
func (c *churn) report(dir string) {
	output, _ := c.box.Kubectl(context.WithoutCancel(c.ctx), "get", "--output=wide",
		"nodes,clusterqueues,kaiwojobs,kaiwoservices,jobs,workloads,pods,partitioningplans,partitioningpolicies,nodepartitionings").Run()
	c.t.Logf("The cluster:\n%s%s\nThe steps:\n%s", output.Stdout, output.Stderr, strings.Join(c.taken, "\n"))
	if err := os.WriteFile(dir+"/logs/changes.jsonl", c.history.dump(), 0o600); err != nil {
		c.t.Error(err)
	}
	c.t.Logf("The logs, and every change to an object, are in %s/logs. To take the same steps: make soak SEED=%d ROUNDS=%d",
		dir, *seed, *rounds)
}

func (c *churn) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// newName returns a name that no object of this run has had.
func (c *churn) newName(prefix string) string {
	c.names++
	return fmt.Sprintf("%s-%d", prefix, c.names)
}

func oneOf[T any](c *churn, values ...T) T {
	return values[c.random.IntN(len(values))]
}

// anyWhere picks one of the items that pass a test, or nil if none does.
func anyWhere[T any](c *churn, items []*T, test func(*T) bool) *T {
	passing := slices.DeleteFunc(slices.Clone(items), func(item *T) bool { return !test(item) })
	if len(passing) == 0 {
		return nil
	}
	return oneOf(c, passing...)
}
