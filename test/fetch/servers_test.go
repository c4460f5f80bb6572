//go:build linux

// Package fetch_test runs the program kaiwo-fetch against real servers of object storage. `make test-fetch` gives it a network of its own.
package fetch_test

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
	"github.com/kaiwo-scheduling/kaiwo/test/sources"
)

// machine has kaiwo-fetch and the servers of one test.
type machine struct {
	*WithT
	*sandbox.Sandbox

	tb      testing.TB
	program string
}

func newMachine(tb testing.TB) machine {
	tb.Helper()
	servers, err := sandbox.StartEmpty(tb.TempDir())
	m := machine{NewWithT(tb), servers, tb, filepath.Join(tb.TempDir(), "kaiwo-fetch")}
	m.Expect(err).NotTo(HaveOccurred())
	tb.Cleanup(func() { m.Expect(servers.Stop()).To(Succeed()) })
	m.output("go", "build", "-o", m.program, "../../cmd/kaiwo-fetch")
	return m
}

func (m machine) output(program string, args ...string) string {
	m.tb.Helper()
	command := exec.CommandContext(m.tb.Context(), program, args...)
	command.Stderr = os.Stderr
	output, err := command.Output()
	m.Expect(err).NotTo(HaveOccurred())
	return strings.TrimSpace(string(output))
}

func (m machine) tool(name, program string) string {
	m.tb.Helper()
	return filepath.Join(m.output("../tools/install.sh", name), program)
}

// store is a running server with one bucket, sources.Bucket.
type store struct {
	url string
	put func(ctx context.Context, key, content string) error
	// source returns the sources and the environment with which to fetch from the server at a URL, with a key.
	source func(url, key string, wanted download.Bucket) (download.Sources, []string)
	// key is empty if the server checks none.
	key string
}

var keySecret = download.Secret{SecretName: "storage", SecretKey: "key"}

// fetch prepares kaiwo-fetch, which inherits no environment.
func (m machine) fetch(s store, volume string, wanted download.Bucket) *exec.Cmd {
	m.tb.Helper()
	plan := download.Plan{Data: download.Volume{Claim: "train-data", MountPath: volume}}
	command := exec.CommandContext(m.tb.Context(), m.program)
	plan.Sources, command.Env = s.source(s.url, s.key, wanted)
	text, err := json.Marshal(plan)
	m.Expect(err).NotTo(HaveOccurred())
	command.Env = append(command.Env, download.PlanVariable+"="+string(text))
	return command
}

func (m machine) startSeaweedFS() (store, sources.S3) {
	m.tb.Helper()
	server, err := sources.StartS3(m.tb.Context(), m.Sandbox, m.tool("seaweedfs", "weed"), m.tb.TempDir(), sources.Loopback)
	m.Expect(err).NotTo(HaveOccurred())
	m.tb.Cleanup(func() { m.Expect(server.Stop(context.Background())).To(Succeed()) })
	return store{server.URL, server.Put, func(url, key string, wanted download.Bucket) (download.Sources, []string) {
		id := download.Secret{SecretName: "storage", SecretKey: "id"}
		source := download.S3{
			EndpointURL: download.Endpoint{URL: url}, AccessKeyID: id, SecretKey: keySecret, Buckets: []download.Bucket{wanted},
		}
		env := []string{id.Variable() + "=" + sources.S3KeyID, keySecret.Variable() + "=" + key}
		return download.Sources{S3: []download.S3{source}}, env
	}, sources.S3Key}, server
}

func (m machine) startAzurite() store {
	m.tb.Helper()
	const address, account = "http://127.0.0.1:10000", "kaiwo"
	key := base64.StdEncoding.EncodeToString([]byte("the key of the account"))
	connection := func(url, key string) string {
		return fmt.Sprintf("AccountName=%s;AccountKey=%s;BlobEndpoint=%s/%[1]s;", account, key, url)
	}
	server, err := m.Launch("env", "AZURITE_ACCOUNTS="+account+":"+key, m.tool("azurite", "node_modules/.bin/azurite-blob"),
		"--blobHost=127.0.0.1", "--blobPort=10000", "--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent")
	m.Expect(err).NotTo(HaveOccurred())
	client, err := azblob.NewClientFromConnectionString(connection(address, key), nil)
	m.Expect(err).NotTo(HaveOccurred())
	m.Expect(server.Await(m.tb.Context(), func(ctx context.Context) error {
		_, err := client.CreateContainer(ctx, sources.Bucket, nil)
		return err
	})).To(Succeed())
	put := func(ctx context.Context, key, content string) error {
		sum := md5.Sum([]byte(content))
		options := &azblob.UploadBufferOptions{HTTPHeaders: &blob.HTTPHeaders{BlobContentMD5: sum[:]}}
		_, err := client.UploadBuffer(ctx, sources.Bucket, key, []byte(content), options)
		return err
	}
	return store{address, put, func(url, key string, wanted download.Bucket) (download.Sources, []string) {
		source := download.AzureBlob{ConnectionString: keySecret, Containers: []download.Bucket{wanted}}
		return download.Sources{AzureBlob: []download.AzureBlob{source}}, []string{keySecret.Variable() + "=" + connection(url, key)}
	}, key}
}

func (m machine) startFakeGCS() store {
	m.tb.Helper()
	const address = "http://127.0.0.1:4443"
	server, err := m.Launch(m.tool("fake-gcs-server", "fake-gcs-server"), "-scheme=http", "-host=127.0.0.1", "-port=4443",
		"-backend=memory")
	m.Expect(err).NotTo(HaveOccurred())
	post := func(ctx context.Context, path, body string) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, address+path, strings.NewReader(body))
		if err != nil {
			return err
		}
		reply, err := http.DefaultClient.Do(request)
		if err == nil && (reply.Body.Close() != nil || reply.StatusCode != http.StatusOK) {
			return fmt.Errorf("%s: %s", path, reply.Status)
		}
		return err
	}
	m.Expect(server.Await(m.tb.Context(), func(ctx context.Context) error {
		return post(ctx, "/storage/v1/b", fmt.Sprintf(`{"name": %q}`, sources.Bucket))
	})).To(Succeed())
	put := func(ctx context.Context, key, content string) error {
		return post(ctx, "/upload/storage/v1/b/"+sources.Bucket+"/o?uploadType=media&name="+url.QueryEscape(key), content)
	}
	return store{url: address, put: put, source: func(url, _ string, wanted download.Bucket) (download.Sources, []string) {
		return download.Sources{GCS: []download.GCS{{Buckets: []download.Bucket{wanted}}}}, []string{"STORAGE_EMULATOR_HOST=" + url}
	}}
}
