package bucket

import (
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/web"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/volume"
)

type azure struct {
	account *service.Client
}

func (l Lister) azure(source download.AzureBlob) (store, error) {
	text, err := l.Secrets.Read(source.ConnectionString)
	if err != nil {
		return nil, err
	}
	// Azure's own examples have a line for each part.
	parts := strings.FieldsFunc(text, func(r rune) bool { return r == ';' || r == '\n' || r == '\r' })
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
		switch name, value, _ := strings.Cut(parts[i], "="); name {
		case "AccountKey":
			l.Secrets.Hide(value)
		case "SharedAccessSignature":
			query, _ := url.ParseQuery(value) // What cannot be read is refused by the server.
			l.Secrets.Hide(query.Get("sig"))
		}
	}
	account, err := service.NewClientFromConnectionString(strings.Join(parts, ";"), &service.ClientOptions{
		// The transport has its own retries.
		ClientOptions: azcore.ClientOptions{Transport: l.HTTP, Retry: policy.RetryOptions{MaxRetries: -1}},
	})
	if err != nil {
		return nil, fmt.Errorf("connectionString cannot be read: %w", err)
	}
	return azure{account}, nil
}

func (azure) explain(err error) error {
	if refused, is := errors.AsType[*azcore.ResponseError](err); is {
		return refusal(refused.StatusCode, refused.ErrorCode, "check connectionString, and that it may list and read it")
	}
	return err
}

func azureObject(key string, properties container.BlobProperties) object {
	found := object{
		key: key, version: strings.Trim(string(ptr.Deref(properties.ETag, "")), `"`), size: ptr.Deref(properties.ContentLength, 0),
	}
	if properties.LastModified != nil {
		found.modified = *properties.LastModified
	}
	if len(properties.ContentMD5) == md5.Size {
		found.sum = &volume.Sum{New: md5.New, Want: properties.ContentMD5}
	}
	return found
}

func (a azure) list(ctx context.Context, bucket, prefix string) iter.Seq2[object, error] {
	return func(yield func(object, error) bool) {
		pages := a.account.NewContainerClient(bucket).NewListBlobsFlatPager(&container.ListBlobsFlatOptions{
			Prefix: &prefix, Include: container.ListBlobsInclude{Metadata: true},
		})
		for pages.More() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				yield(object{}, a.explain(err))
				return
			}
			for _, item := range ptr.Deref(page.Segment, container.BlobFlatListSegment{}).BlobItems {
				// An account with a hierarchical namespace lists its folders as empty blobs.
				isFolder := ptr.Deref(item.Metadata["hdi_isfolder"], "") == "true"
				if !isFolder && !yield(azureObject(ptr.Deref(item.Name, ""), ptr.Deref(item.Properties, container.BlobProperties{})), nil) {
					return
				}
			}
		}
	}
}

func (a azure) stat(ctx context.Context, bucket, key string) (object, error) {
	found, err := a.account.NewContainerClient(bucket).NewBlobClient(key).GetProperties(ctx, nil)
	return azureObject(key, container.BlobProperties{
		ETag: found.ETag, ContentLength: found.ContentLength, LastModified: found.LastModified, ContentMD5: found.ContentMD5,
	}), a.explain(err)
}

func (a azure) open(ctx context.Context, bucket string, o object, offset int64) (volume.Content, error) {
	version := azcore.ETag(`"` + o.version + `"`)
	reply, err := a.account.NewContainerClient(bucket).NewBlobClient(o.key).DownloadStream(ctx, &blob.DownloadStreamOptions{
		Range:            blob.HTTPRange{Offset: offset},
		AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: &version}},
	})
	return volume.Content{ReadCloser: reply.Body, Start: web.StartOf(ptr.Deref(reply.ContentRange, "")), Sum: o.sum}, a.explain(err)
}
