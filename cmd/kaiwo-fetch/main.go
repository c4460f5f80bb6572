// Command kaiwo-fetch fills a workload's volumes before it asks for GPUs. The operator runs it in a Job, and gives it a plan in the
// environment. It is a program of its own so that the clouds' libraries stay out of the operator.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/web"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/batch"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/bucket"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/secrets"
)

const (
	// terminationLog is the file whose content the kubelet puts in the pod's status, and maxMessage leaves room in it for the progress.
	terminationLog = "/dev/termination-log"
	maxMessage     = 2000
	// softMemoryLimit has Go collect its garbage before the pod outgrows its request.
	softMemoryLimit = 160 << 20
	// reportEvery is how often the progress is logged while it changes.
	reportEvery = 2 * time.Second
)

// patience gives a server about half a minute. The Job then tries again with a new pod.
var patience = web.Patience{Attempts: 7, FirstPause: 500 * time.Millisecond, LongestWait: 15 * time.Minute, Stall: 2 * time.Minute}

func main() {
	// The workload's group may change what is fetched.
	syscall.Umask(0o002)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	message, code := run(ctx, os.Getenv, os.Stdout, patience)
	stop()
	// Outside a pod there is no such file.
	if file, err := os.OpenFile(terminationLog, os.O_WRONLY, 0); err == nil {
		fmt.Fprint(file, message)
		file.Close()
	}
	os.Exit(code)
}

// run carries out the plan in an environment. It returns the termination message, whose first line is the progress, and the exit code.
func run(ctx context.Context, getenv func(string) string, log io.Writer, patience web.Patience) (message string, code int) {
	keeper, b := &secrets.Keeper{Getenv: getenv}, &batch.Batch{Patience: patience}
	var logging sync.Mutex
	say := func(text string) {
		logging.Lock()
		defer logging.Unlock()
		fmt.Fprintln(log, oneLine(keeper.Redact(text)))
	}
	var plan download.Plan
	err := json.Unmarshal([]byte(getenv(download.PlanVariable)), &plan)
	if err != nil {
		err = fmt.Errorf("%s must hold a plan, as Kaiwo's operator writes it: %w", download.PlanVariable, err)
	} else {
		stopReports := reportProgress(b, say)
		err = fetch(ctx, plan, web.NewClient(patience, say), keeper, b)
		stopReports()
	}
	switch {
	case err == nil:
		message = b.Summary()
	case ctx.Err() != nil:
		message, code = "it was told to stop", download.ExitTryAgain
	case errors.Is(err, web.ErrUnavailable), errors.Is(err, web.ErrCut), errors.Is(err, bucket.ErrChanged):
		message, code = err.Error(), download.ExitTryAgain
	default:
		message, code = err.Error(), download.ExitRefused
	}
	progress := b.Progress().Line()
	say(progress)
	say(message)
	return progress + "\n" + oneLine(keeper.Redact(message)), code
}

// reportProgress logs the progress until the function that it returns is called. The operator reads it from the log.
func reportProgress(b *batch.Batch, say func(string)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var reporter sync.WaitGroup
	reporter.Go(func() {
		var last download.Progress
		for web.Sleep(ctx, reportEvery) == nil {
			if now := b.Progress(); now != last {
				last = now
				say(now.Line())
			}
		}
	})
	return func() {
		cancel()
		reporter.Wait()
	}
}

// oneLine makes what a server has said short, and safe for a terminal.
func oneLine(text string) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if len(text) > maxMessage {
		return strings.ToValidUTF8(text[:maxMessage], "") + "…"
	}
	return text
}
