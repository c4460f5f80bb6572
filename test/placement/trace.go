package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kaiwo-scheduling/kaiwo/test/placement/model"
)

const (
	nodeFile   = "openb_node_list_all_node.csv"
	untiedFile = "openb_pod_list_default.csv"
	tiedFile   = "openb_pod_list_gpuspec20.csv"

	// fleetDivisor shrinks the trace's fleet, to keep a run short.
	fleetDivisor = 10
	mostGPUs     = 64
)

// assumedGiB gives the memory of each GPU model, which the trace does not record. G2 and G3 are undisclosed models, so
// theirs are guesses.
var assumedGiB = map[string]int64{"p100": 16, "t4": 16, "v100m16": 16, "a10": 24, "v100m32": 32, "g2": 32, "g3": 80}

// trace is the benchmark's input: a fleet, and the same pods twice. In tied, some of them accept only certain GPU models.
type trace struct {
	fleet        model.Fleet
	untied, tied []pod
}

// pod is one GPU pod of the trace.
type pod struct {
	gpus int64
	// milli is how much of each GPU it uses, in thousandths.
	milli   int64
	models  []string
	runtime model.Seconds
}

// readTrace reads the trace's three CSV files from a folder.
func readTrace(dir string) (t trace, err error) {
	if t.fleet, err = readFleet(filepath.Join(dir, nodeFile)); err != nil {
		return t, err
	}
	if t.untied, err = readPods(filepath.Join(dir, untiedFile)); err != nil {
		return t, err
	}
	t.tied, err = readPods(filepath.Join(dir, tiedFile))
	return t, err
}

// readFleet reads the node list, and keeps one in fleetDivisor of the GPU nodes of each shape, rounded up.
func readFleet(path string) (model.Fleet, error) {
	nodes := map[model.Node]int{}
	err := readRows(path, []string{"gpu", "model"}, func(r row) error {
		gpus, err := r.number("gpu", 0, mostGPUs)
		if err != nil || gpus == 0 {
			return err
		}
		name := strings.ToLower(r["model"])
		if assumedGiB[name] == 0 {
			return fmt.Errorf("no vRAM size is assumed for model %q", r["model"])
		}
		nodes[whole(name, assumedGiB[name], gpus)]++
		return nil
	})
	if err == nil && len(nodes) == 0 {
		err = fmt.Errorf("%s: no node has a GPU", path)
	}
	for s, count := range nodes {
		nodes[s] = (count + fleetDivisor - 1) / fleetDivisor
	}
	return fleetOf(nodes), err
}

// readPods reads a pod list. It leaves out pods without GPUs, and those that never ran and so have no runtime.
func readPods(path string) ([]pod, error) {
	const latest = 1 << 40
	var pods []pod
	err := readRows(path, []string{"num_gpu", "gpu_milli", "gpu_spec", "scheduled_time", "deletion_time"}, func(r row) error {
		gpus, err := r.number("num_gpu", 0, int64(slices.Max(allowedCounts)))
		if err != nil || gpus == 0 || r["scheduled_time"] == "" {
			return err
		}
		milli, milliErr := r.number("gpu_milli", 1, 1000)
		start, startErr := r.number("scheduled_time", 0, latest)
		end, endErr := r.number("deletion_time", start, latest)
		p := pod{gpus: gpus, milli: milli, runtime: model.Seconds(end - start)}
		if spec := r["gpu_spec"]; spec != "" {
			p.models = slices.Compact(slices.Sorted(strings.SplitSeq(strings.ToLower(spec), "|")))
		}
		pods = append(pods, p)
		return errors.Join(milliErr, startErr, endErr)
	})
	if err == nil && len(pods) == 0 {
		err = fmt.Errorf("%s: no pod ran on a GPU", path)
	}
	return pods, err
}

// row maps column names to cells.
type row map[string]string

func (r row) number(column string, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(r[column], 10, 64)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%s is %q, not a whole number from %d to %d", column, r[column], least, most)
	}
	return n, nil
}

// readRows calls use for each row of a CSV file, whose header must have the columns. Errors name the file and the line.
func readRows(path string, columns []string, use func(row) error) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	reader := csv.NewReader(bytes.NewReader(bytes.TrimPrefix(content, []byte("\ufeff"))))
	header, err := reader.Read()
	if err != nil {
		return fmt.Errorf("%s:1: no header: %w", path, err)
	}
	for _, column := range columns {
		if !slices.Contains(header, column) {
			return fmt.Errorf("%s:1: no column %s", path, column)
		}
	}
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if malformed, is := errors.AsType[*csv.ParseError](err); is {
			return fmt.Errorf("%s:%d: %w", path, malformed.Line, malformed.Err)
		} else if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		r := row{}
		for i, name := range header {
			r[name] = strings.TrimSpace(cells[i])
		}
		if err := use(r); err != nil {
			line, _ := reader.FieldPos(0)
			return fmt.Errorf("%s:%d: %w", path, line, err)
		}
	}
}
