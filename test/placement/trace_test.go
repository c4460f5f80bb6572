package main

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/kaiwo-scheduling/kaiwo/test/placement/model"
)

const (
	podHeader = "num_gpu,gpu_milli,gpu_spec,deletion_time,scheduled_time\n"
	someNodes = "gpu,model\n0,\n2,T4\n2,T4\n8,G3\n"
	somePods  = podHeader + "1,470,T4|G3|T4,70,10\n0,0,,70,10\n1,1000,,70,\n8,1000,,9,5\n"
)

func traceOf(t *testing.T, nodes, pods string) (trace, error) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{nodeFile: nodes, untiedFile: pods, tiedFile: pods} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return readTrace(dir)
}

func TestFilesReadTheSameFromAnyEditor(t *testing.T) {
	pods := []pod{{1, 470, []string{"g3", "t4"}, 60}, {8, 1000, nil, 4}}
	want := trace{model.Fleet{whole("t4", 16, 2), whole("g3", 80, 8)}, pods, pods}
	for name, save := range map[string]func(string) string{
		"plain":           func(text string) string { return text },
		"BOM":             func(text string) string { return "\ufeff" + text },
		"CRLF":            func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"no last newline": strings.TrimSpace,
	} {
		if got, err := traceOf(t, save(someNodes), save(somePods)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestBadFilesAreNamedWithTheLine(t *testing.T) {
	for _, c := range []struct{ nodes, pods, want string }{
		{"", somePods, nodeFile + ":1: no header"},
		{"gpu\n1\n", somePods, nodeFile + ":1: no column model"},
		{"gpu,model\n0,\n", somePods, nodeFile + ": no node has a GPU"},
		{someNodes + "two,T4\n", somePods, nodeFile + `:6: gpu is "two"`},
		{someNodes + "\n2,H100\n", somePods, nodeFile + `:7: no vRAM size is assumed for model "H100"`},
		{someNodes, podHeader, untiedFile + ": no pod ran on a GPU"},
		{someNodes, somePods + "1,1000\n", untiedFile + ":6: wrong number of fields"},
		{someNodes, somePods + "1,1001,,9,5\n", untiedFile + `:6: gpu_milli is "1001"`},
		{someNodes, somePods + "1,1000,,4,5\n", untiedFile + `:6: deletion_time is "4"`},
	} {
		if _, err := traceOf(t, c.nodes, c.pods); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}
