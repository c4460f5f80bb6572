package sources

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// What an S3 server has.
const (
	S3KeyID = "anAccessKeyID"
	S3Key   = "aSecretAccessKey"
	Bucket  = "data"
)

// S3 is SeaweedFS with one bucket.
type S3 struct {
	*minio.Client

	URL     string
	process sandbox.Process
}

// StartS3 starts the program weed with its data in a folder. It takes fixed ports, so the caller must have a network of its own.
func StartS3(ctx context.Context, in *sandbox.Sandbox, weed, dir, host string) (S3, error) {
	const port = "8333"
	accounts := filepath.Join(dir, "accounts.json")
	if err := os.WriteFile(accounts, fmt.Appendf(nil, `{"identities": [{"name": "test", "actions": ["Admin", "Read", "List", "Write"],
		"credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, S3KeyID, S3Key), 0o600); err != nil {
		return S3{}, err
	}
	server, err := in.Launch(weed, "-logtostderr", "server", "-dir="+dir, "-ip="+host, "-ip.bind="+host, "-master.telemetry=false",
		"-master.volumeSizeLimitMB=1024", "-volume.max=32", "-volume.port=8334", "-volume.minFreeSpace=0",
		"-master.raftHashicorp", "-master.electionTimeout=1s",
		"-filer.localSocket="+filepath.Join(dir, "filer.sock"), "-s3.localSocket="+filepath.Join(dir, "s3.sock"),
		"-s3", "-s3.port="+port, "-s3.port.iceberg=0", "-s3.config="+accounts)
	if err != nil {
		return S3{}, err
	}
	s := S3{URL: "http://" + host + ":" + port, process: server}
	s.Client, err = minio.New(host+":"+port,
		&minio.Options{Creds: credentials.NewStaticV4(S3KeyID, S3Key, ""), MaxRetries: 1, TrailingHeaders: true})
	if err != nil {
		return S3{}, err
	}
	return s, server.Await(ctx, func(ctx context.Context) error {
		_ = s.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}) // An earlier try may have made it.
		return s.Put(ctx, "ready", "yes")
	})
}

// Stop kills the server, and removes the sockets that it keeps in /tmp whatever it is told.
func (s S3) Stop(ctx context.Context) error {
	err := s.process.Kill(ctx)
	for _, socket := range []string{"master-grpc-19333", "volume-grpc-18334", "filer-grpc-18888", "s3-grpc-18333"} {
		err = errors.Join(err, os.RemoveAll("/tmp/seaweedfs-"+socket+".sock"))
	}
	return err
}

// Put stores an object in the bucket.
func (s S3) Put(ctx context.Context, key, content string) error {
	_, err := s.PutObject(ctx, Bucket, key, strings.NewReader(content), int64(len(content)), minio.PutObjectOptions{SendContentMd5: true})
	return err
}
