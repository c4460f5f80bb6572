//go:build linux

package fetch_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/test/internal/paired"
	"github.com/kaiwo-scheduling/kaiwo/test/sources"
)

// BenchmarkAgainstRclone has kaiwo-fetch and `rclone copy` take turns at fetching a folder from SeaweedFS into an empty one. Both check
// each file's MD5. rclone has its defaults, and also as many transfers as kaiwo-fetch.
func BenchmarkAgainstRclone(b *testing.B) {
	m := newMachine(b)
	seaweed, _ := m.startSeaweedFS()
	program := m.tool("rclone", "rclone")
	rclone := func(args ...string) *exec.Cmd {
		command := exec.CommandContext(b.Context(), program, append([]string{"--config=/dev/null", "copy"}, args...)...)
		command.Env = []string{
			"RCLONE_S3_PROVIDER=SeaweedFS", "RCLONE_S3_ENDPOINT=" + seaweed.url,
			"RCLONE_S3_ACCESS_KEY_ID=" + sources.S3KeyID, "RCLONE_S3_SECRET_ACCESS_KEY=" + sources.S3Key,
		}
		return command
	}
	for _, set := range []struct{ files, size int64 }{{4, 512 << 20}, {10_000, 4 << 10}} {
		folder := fmt.Sprintf("%d-files", set.files)
		b.Run(folder, func(b *testing.B) {
			g, volume, remote := NewWithT(b), filepath.Join(b.TempDir(), "volume"), ":s3:"+sources.Bucket+"/"+folder
			writeNoise(g, volume, set.files, set.size)
			g.Expect(ending(rclone("--transfers=8", volume, remote))).To(HavePrefix("exit 0"))
			peaks := make([]int64, 3)
			side := func(i int, prepare func() *exec.Cmd) paired.Side {
				return fills(g, volume, set.files*set.size, &peaks[i], prepare)
			}
			wanted := download.Bucket{Name: sources.Bucket, Folders: []download.Folder{{Path: folder}}}
			timings := paired.Plan{Turns: 1, MinRounds: 6, MaxRounds: 6}.Run(
				side(0, func() *exec.Cmd { return m.fetch(seaweed, volume, wanted) }),
				side(1, func() *exec.Cmd { return rclone(remote, volume) }),
				side(2, func() *exec.Cmd { return rclone("--transfers=16", remote, volume) }))
			b.ReportMetric(timings[0].Percentile(50).Seconds(), "s")
			b.ReportMetric(float64(peaks[0]), "peak-MiB")
			for i, name := range []string{"rclone", "rclone-16"} {
				ratio := timings[0].Over(timings[i+1])
				b.ReportMetric(ratio.Value, "x-"+name)
				b.Logf("Against %s: %.2f (%.2f to %.2f), which took %d MiB.", name, ratio.Value, ratio.Low, ratio.High, peaks[i+1])
			}
		})
	}
}

// BenchmarkAgainstGit has kaiwo-fetch and `git clone --depth=1` take turns at fetching a commit from `git http-backend`. The server sends
// nearly equal files as differences from each other.
func BenchmarkAgainstGit(b *testing.B) {
	m := newMachine(b)
	for _, set := range []struct{ files, size int64 }{{1, 400 << 20}, {2, 150 << 20}, {10_000, 4 << 10}} {
		b.Run(fmt.Sprintf("%d-files", set.files), func(b *testing.B) {
			g, volume, server := NewWithT(b), filepath.Join(b.TempDir(), "volume"), sources.StartGit(b, sources.Loopback)
			for i := range set.files {
				folder := filepath.Join(server.Dir, fmt.Sprint(i))
				writeNoise(g, folder, 1, set.size)
				g.Expect(os.Truncate(filepath.Join(folder, "0/0"), set.size-i%2000)).To(Succeed())
			}
			size, err := bytesIn(server.Dir)
			g.Expect(err).NotTo(HaveOccurred())
			server.Commit(nil)
			server.Run("repack", "-a", "-d")
			repository := store{url: server.URL, key: sources.GitToken, source: gitSource}
			login := "http.extraHeader=Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("git:"+sources.GitToken))
			var ours, theirs int64
			timings := paired.Plan{Turns: 1, MinRounds: 4, MaxRounds: 4}.Run(
				fills(g, volume, size, &ours, func() *exec.Cmd { return m.fetch(repository, volume, download.Bucket{}) }),
				fills(g, volume, size, &theirs, func() *exec.Cmd {
					return exec.CommandContext(b.Context(), "git", "-c", login, "clone", "--depth=1", server.URL, volume)
				}))
			b.ReportMetric(timings[0].Percentile(50).Seconds(), "s")
			b.ReportMetric(timings[0].Over(timings[1]).Value, "x-git")
			b.ReportMetric(float64(ours), "peak-MiB")
			b.ReportMetric(float64(theirs), "git-peak-MiB")
		})
	}
}

func gitSource(url, token string, _ download.Bucket) (download.Sources, []string) {
	source := download.Git{Repository: url, Token: keySecret, TargetPath: "."}
	return download.Sources{Git: []download.Git{source}}, []string{keySecret.Variable() + "=" + token}
}

// fills times a command that must put so many bytes into an empty volume, and keeps its highest peak of memory, in MiB.
func fills(g Gomega, volume string, size int64, peak *int64, prepare func() *exec.Cmd) paired.Side {
	return func() []time.Duration {
		g.Expect(errors.Join(os.RemoveAll(volume), os.Mkdir(volume, 0o700))).To(Succeed())
		command, began := prepare(), time.Now()
		output, took := ending(command), time.Since(began)
		g.Expect(output).To(And(HavePrefix("exit 0"), Not(ContainSubstring("no hash"))))
		g.Expect(bytesIn(volume)).To(Equal(size))
		usage, _ := command.ProcessState.SysUsage().(*syscall.Rusage)
		*peak = max(*peak, usage.Maxrss>>10)
		return []time.Duration{took}
	}
}

// writeNoise holds no file in memory, since Linux counts this process's peak towards that of a program which it starts.
func writeNoise(g Gomega, dir string, files, size int64) {
	noise := rand.NewChaCha8([32]byte{})
	for i := range files {
		name := filepath.Join(dir, fmt.Sprintf("%d/%d", i%100, i))
		g.Expect(os.MkdirAll(filepath.Dir(name), 0o700)).To(Succeed())
		file, err := os.Create(name)
		g.Expect(err).NotTo(HaveOccurred())
		_, err = io.CopyN(file, noise, size)
		g.Expect(errors.Join(err, file.Close())).To(Succeed())
	}
}

// bytesIn leaves out what git and kaiwo-fetch keep of a repository for themselves.
func bytesIn(dir string) (total int64, _ error) {
	err := filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && (info.Name() == ".git" || info.Name() == ".kaiwo-git") {
			return filepath.SkipDir
		}
		if err == nil && !info.IsDir() {
			total += info.Size()
		}
		return err
	})
	return total, err
}
