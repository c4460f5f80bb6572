//go:build linux

package fetch_test

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/test/sources"
)

const largeSize = 12 << 20

var large = sources.Noise(1, largeSize)

func TestObjectStorage(t *testing.T) {
	m := newMachine(t)
	seaweed, s3 := m.startSeaweedFS()
	for name, s := range map[string]store{"S3": seaweed, "Azure": m.startAzurite(), "GCS": m.startFakeGCS()} {
		m.Expect(s.put(t.Context(), "large", large)).To(Succeed())
		for about, test := range map[string]func(machine, store){
			"files and folders": testFilesAndFolders, "refusals": testRefusals, "killed half-way": testResuming, "damaged": testDamage,
		} {
			t.Run(name+"/"+about, func(t *testing.T) { test(machine{NewWithT(t), m.Sandbox, t, m.program}, s) })
		}
	}
	t.Run("S3/uploaded in parts", func(t *testing.T) { testParts(machine{NewWithT(t), m.Sandbox, t, m.program}, seaweed, s3) })
}

// ending runs a fetch, and returns its exit code and its log.
func ending(fetch *exec.Cmd) string {
	output, _ := fetch.CombinedOutput()
	return fmt.Sprintf("exit %d\n%s", fetch.ProcessState.ExitCode(), output)
}

func oneFile(key string) download.Bucket {
	return download.Bucket{Name: sources.Bucket, Files: []download.File{{Path: key}}}
}

func testFilesAndFolders(m machine, s store) {
	want := map[string]string{"large": large}
	for _, name := range []string{"a", "empty", "deep/er/b", "ünï cödé +&%20#?.txt"} {
		want["in/"+name] = strings.TrimPrefix(name, "empty")
		m.Expect(s.put(m.tb.Context(), "set/"+name, want["in/"+name])).To(Succeed())
	}
	m.Expect(s.put(m.tb.Context(), "settings", "not in the folder")).To(Succeed())
	volume, wanted := m.tb.TempDir(), oneFile("large")
	wanted.Folders = []download.Folder{{Path: "set", TargetPath: "in"}}
	m.Expect(ending(m.fetch(s, volume, wanted))).To(And(HavePrefix("exit 0"), HaveSuffix("5 fetched, 0 there already.\n")))
	m.Expect(sources.Contents(m.tb, volume)).To(Equal(want))
	m.Expect(ending(m.fetch(s, volume, wanted))).To(HaveSuffix("0 fetched, 5 there already.\n"))
}

func testRefusals(m machine, s store) {
	volume := m.tb.TempDir()
	m.Expect(ending(m.fetch(s, volume, oneFile("missing")))).
		To(And(HavePrefix("exit 1"), ContainSubstring("missing: there is no such file")))
	m.Expect(ending(m.fetch(s, volume, download.Bucket{Name: "other", Folders: []download.Folder{{Path: "."}}}))).
		To(And(HavePrefix("exit 1"), ContainSubstring("no such bucket")))
	if s.key != "" {
		s.key = base64.StdEncoding.EncodeToString([]byte("a wrong key"))
		m.Expect(ending(m.fetch(s, volume, oneFile("large")))).
			To(And(HavePrefix("exit 1"), ContainSubstring("access is denied"), Not(ContainSubstring(s.key))))
	}
	m.Expect(os.ReadDir(volume)).To(BeEmpty())
}

// killHalfWay kills a fetch of a large object once it has half. It returns the unfinished file, and a store behind a proxy that tells the
// length of each later part of the object.
func killHalfWay(m machine, s store, volume, key string) (partial string, _ store, lengths chan int64) {
	server, err := url.Parse(s.url)
	m.Expect(err).NotTo(HaveOccurred())
	first, lengths := make(chan struct{}, 1), make(chan int64, 10)
	first <- struct{}{}
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(reply *http.Response) error {
		if reply.Request.Method != http.MethodGet || reply.ContentLength < largeSize/4 {
			return nil
		}
		select {
		case <-first:
			never, _ := io.Pipe()
			context.AfterFunc(reply.Request.Context(), func() { never.Close() })
			reply.Body = io.NopCloser(io.MultiReader(io.LimitReader(reply.Body, largeSize/2), never))
		default:
			lengths <- reply.ContentLength
		}
		return nil
	}
	s.url = sources.Serve(m.tb, sources.Loopback, proxy)
	fetch := m.fetch(s, volume, oneFile(key))
	m.Expect(fetch.Start()).To(Succeed())
	m.Eventually(func() map[string]string { return sources.Contents(m.tb, volume) }).WithTimeout(time.Minute).
		Should(ConsistOf(HaveLen(largeSize / 2)))
	m.Expect(fetch.Process.Kill()).To(Succeed())
	m.Expect(fetch.Wait()).To(MatchError("signal: killed"))
	for name := range sources.Contents(m.tb, volume) {
		m.Expect(name).NotTo(Equal(key))
		partial = filepath.Join(volume, name)
	}
	return partial, s, lengths
}

func testResuming(m machine, s store) {
	volume := m.tb.TempDir()
	_, s, lengths := killHalfWay(m, s, volume, "large")
	m.Expect(ending(m.fetch(s, volume, oneFile("large")))).To(HavePrefix("exit 0"))
	m.Expect(sources.Contents(m.tb, volume)).To(Equal(map[string]string{"large": large}))
	m.Expect(lengths).To(And(HaveLen(1), Receive(BeEquivalentTo(largeSize/2))))
}

func testDamage(m machine, s store) {
	expectRepair(m, s, "large")
}

// expectRepair shows that an object's hash is checked, by damaging the half that a killed fetch has left.
func expectRepair(m machine, s store, key string) {
	volume := m.tb.TempDir()
	partial, s, lengths := killHalfWay(m, s, volume, key)
	m.Expect(os.WriteFile(partial, []byte("x"+large[1:largeSize/2]), 0)).To(Succeed())
	m.Expect(ending(m.fetch(s, volume, oneFile(key)))).To(HavePrefix("exit 0"))
	m.Expect(sources.Contents(m.tb, volume)).To(Equal(map[string]string{key: large}))
	m.Expect(lengths).To(HaveLen(2))
}

func testParts(m machine, s store, s3 sources.S3) {
	upload := func(key string, options minio.PutObjectOptions) {
		options.PartSize = 5 << 20
		info, err := s3.PutObject(m.tb.Context(), sources.Bucket, key, strings.NewReader(large), largeSize, options)
		m.Expect(info.ETag, err).To(HaveSuffix("-3"))
	}
	upload("parts", minio.PutObjectOptions{})
	volume := m.tb.TempDir()
	m.Expect(ending(m.fetch(s, volume, oneFile("parts")))).To(ContainSubstring("states no hash for 1 file, so only the size was checked"))
	m.Expect(sources.Contents(m.tb, volume)).To(Equal(map[string]string{"parts": large}))

	sum := md5.Sum([]byte(large))
	upload("noted", minio.PutObjectOptions{UserMetadata: map[string]string{"md5chksum": base64.StdEncoding.EncodeToString(sum[:])}})
	expectRepair(m, s, "noted")
}
