package bucket

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/web"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/volume"
)

type s3 struct {
	core *minio.Core
	// credentials is the advice for a denied request.
	credentials string
}

func (l Lister) s3(source download.S3) (store, error) {
	address, addressErr := l.Secrets.Read(source.EndpointURL.Secret)
	id, idErr := l.Secrets.Read(source.AccessKeyID)
	key, keyErr := l.Secrets.Read(source.SecretKey)
	if err := cmp.Or(addressErr, idErr, keyErr); err != nil {
		return nil, err
	}
	endpoint, err := download.ParseEndpoint(cmp.Or(source.EndpointURL.URL, address, "https://s3.amazonaws.com"))
	if err != nil {
		return nil, fmt.Errorf("endpointUrl %w", err)
	}
	s := s3{credentials: "check accessKeyId and secretKey, and that they may list and read it"}
	if id == "" || key == "" {
		id, key, s.credentials = "", "", "the request was not signed, since accessKeyId and secretKey are not both given"
	}
	s.core, err = minio.NewCore(endpoint.Host, &minio.Options{
		Creds: credentials.NewStaticV4(id, key, ""), Secure: endpoint.Scheme == "https", Transport: l.HTTP.Transport,
		// The transport has its own retries. The library needs a second attempt to correct a bucket's region.
		MaxRetries: 2,
	})
	return s, err
}

func (s s3) explain(err error) error {
	if refused, is := errors.AsType[minio.ErrorResponse](err); is && refused.StatusCode != 0 {
		return refusal(refused.StatusCode, refused.Code, s.credentials)
	}
	return err
}

func s3Object(info minio.ObjectInfo) object {
	return object{key: info.Key, version: strings.Trim(info.ETag, `"`), size: info.Size, modified: info.LastModified}
}

func (s s3) list(ctx context.Context, bucket, prefix string) iter.Seq2[object, error] {
	return func(yield func(object, error) bool) {
		options := minio.ListObjectsOptions{Prefix: prefix, Recursive: true}
		for info := range s.core.ListObjectsIter(ctx, bucket, options) {
			if !yield(s3Object(info), s.explain(info.Err)) || info.Err != nil {
				return
			}
		}
		// The library ends a listing without an error when its context ends.
		if ctx.Err() != nil {
			yield(object{}, ctx.Err())
		}
	}
}

func (s s3) stat(ctx context.Context, bucket, key string) (object, error) {
	info, err := s.core.StatObject(ctx, bucket, key, minio.StatObjectOptions{})
	return s3Object(info), s.explain(err)
}

func (s s3) open(ctx context.Context, bucket string, o object, offset int64) (volume.Content, error) {
	options := minio.GetObjectOptions{Checksum: true}
	if o.version != "" {
		options.Set("If-Match", `"`+o.version+`"`)
	}
	var whole minio.ObjectInfo
	if offset > 0 {
		// The reply with a range does not state the checksum of the whole.
		var err error
		if whole, err = s.core.StatObject(ctx, bucket, o.key, options); err != nil {
			return volume.Content{}, s.explain(err)
		}
		options.Checksum = false
		options.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	body, info, header, err := s.core.GetObject(ctx, bucket, o.key, options)
	if err != nil {
		return volume.Content{}, s.explain(err)
	}
	if offset == 0 {
		whole = info
	}
	return volume.Content{ReadCloser: body, Start: web.StartOf(header.Get("Content-Range")), Sum: s3Sum(whole, header)}, nil
}

// s3Sum returns the cheapest hash of the whole object that the server states, or nil. A hash of the hashes of parts ends in their number,
// and so does not decode.
func s3Sum(info minio.ObjectInfo, header http.Header) *volume.Sum {
	for _, stated := range []struct {
		kind minio.ChecksumType
		text string
	}{
		{minio.ChecksumCRC64NVME, info.ChecksumCRC64NVME}, {minio.ChecksumCRC32C, info.ChecksumCRC32C},
		{minio.ChecksumCRC32, info.ChecksumCRC32}, {minio.ChecksumSHA256, info.ChecksumSHA256}, {minio.ChecksumSHA1, info.ChecksumSHA1},
	} {
		want, err := base64.StdEncoding.DecodeString(stated.text)
		if err == nil && len(want) == stated.kind.RawByteLen() && info.ChecksumMode != "COMPOSITE" {
			return &volume.Sum{New: stated.kind.Hasher, Want: want}
		}
	}
	// An ETag is the MD5 unless the object was uploaded in parts or is encrypted with a key of its owner's.
	encryption := header.Get("X-Amz-Server-Side-Encryption")
	if want, err := hex.DecodeString(info.ETag); err == nil && len(want) == md5.Size && (encryption == "" || encryption == "AES256") {
		return &volume.Sum{New: md5.New, Want: want}
	}
	// rclone notes the MD5 of what it uploads in parts.
	if want, err := base64.StdEncoding.DecodeString(header.Get("X-Amz-Meta-Md5chksum")); err == nil && len(want) == md5.Size {
		return &volume.Sum{New: md5.New, Want: want}
	}
	return nil
}
