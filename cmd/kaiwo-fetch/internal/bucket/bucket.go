// Package bucket finds the files to fetch from object storage. S3, Google Cloud Storage and Azure Blob each have a file.
package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/web"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/secrets"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/volume"
)

// store is one account's view of a service.
type store interface {
	// list yields the objects whose keys start with a prefix, and ends after an error.
	list(ctx context.Context, bucket, prefix string) iter.Seq2[object, error]
	stat(ctx context.Context, bucket, key string) (object, error)
	// open reads that version of an object, or fails.
	open(ctx context.Context, bucket string, o object, offset int64) (volume.Content, error)
}

type object struct {
	key, version string
	size         int64
	modified     time.Time
	// sum is set if a listing states it.
	sum *volume.Sum
}

// ErrChanged is in the error for an object that was replaced after it was listed.
var ErrChanged = errors.New("it changed while it was being fetched")

// Lister lists the sources that are object storage.
type Lister struct {
	HTTP    *http.Client
	Secrets *secrets.Keeper
	// Add takes each file that is found.
	Add func(context.Context, volume.File) error
}

// List goes through the sources in the order in which they are written: S3, then GCS, then Azure.
func (l Lister) List(ctx context.Context, sources download.Sources) error {
	type account struct {
		field, scheme string
		buckets       []download.Bucket
		connect       func() (store, error)
	}
	var accounts []account
	for i, s := range sources.S3 {
		accounts = append(accounts, account{fmt.Sprintf("s3[%d]", i), "s3", s.Buckets, func() (store, error) { return l.s3(s) }})
	}
	for i, s := range sources.GCS {
		accounts = append(accounts, account{fmt.Sprintf("gcs[%d]", i), "gs", s.Buckets, func() (store, error) { return l.gcs(s) }})
	}
	for i, s := range sources.AzureBlob {
		accounts = append(accounts, account{
			fmt.Sprintf("azureBlob[%d]", i), "az", s.Containers, func() (store, error) { return l.azure(s) },
		})
	}
	for _, a := range accounts {
		s, err := a.connect()
		if err != nil {
			return fmt.Errorf("download.%s: %w", a.field, err)
		}
		for _, wanted := range a.buckets {
			if err := (openBucket{l, s, wanted, a.scheme + "://" + wanted.Name + "/"}).list(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// openBucket is a bucket of a store, with what is wanted from it.
type openBucket struct {
	lister Lister
	store  store
	wanted download.Bucket
	// url is followed by a key in messages.
	url string
}

// list adds the folders first, so that a single file can replace one of theirs.
func (b openBucket) list(ctx context.Context) error {
	for _, folder := range b.wanted.Folders {
		prefix := strings.TrimPrefix(path.Clean("/"+folder.Path)+"/", "/")
		if prefix == "/" {
			prefix = ""
		}
		if err := b.listFolder(ctx, prefix, folder); err != nil {
			return fmt.Errorf("%s%s: %w", b.url, prefix, err)
		}
	}
	for _, file := range b.wanted.Files {
		key := strings.TrimPrefix(strings.TrimPrefix(file.Path, "./"), "/")
		o, err := b.store.stat(ctx, b.wanted.Name, key)
		if err == nil {
			err = b.add(ctx, o, download.FileTarget(key, file.TargetPath))
		}
		if err != nil {
			return fmt.Errorf("%s%s: %w", b.url, key, err)
		}
	}
	return nil
}

func (b openBucket) listFolder(ctx context.Context, prefix string, folder download.Folder) error {
	glob, seen, matched := cmp.Or(folder.Glob, "**/*"), 0, 0
	if !doublestar.ValidatePattern(glob) {
		return fmt.Errorf("the glob %s has a bracket or a brace that is not closed", glob)
	}
	for o, err := range withoutFolders(b.store.list(ctx, b.wanted.Name, prefix)) {
		if err != nil {
			return err
		}
		name, inside := strings.CutPrefix(o.key, prefix)
		if !inside {
			continue
		}
		if seen++; !doublestar.MatchUnvalidated(glob, name) {
			continue
		}
		if matched++; !filepath.IsLocal(strings.TrimLeft(name, "/")) {
			return fmt.Errorf("the key %s: %w", o.key, volume.ErrEscapes)
		}
		if err := b.add(ctx, o, path.Join(".", folder.TargetPath, name)); err != nil {
			return err
		}
	}
	switch {
	case seen == 0:
		return errors.New("there is no such folder, or it is empty; list a single file under files")
	case matched == 0:
		return fmt.Errorf("none of its files matches the glob %s; ** stands for any folders", glob)
	}
	return nil
}

func (b openBucket) add(ctx context.Context, o object, target string) error {
	s, bucket := b.store, b.wanted.Name
	// A file without a time would be taken for one that is named after its content.
	modified := cmp.Or(o.modified, time.Unix(0, 0))
	return b.lister.Add(ctx, volume.File{
		Source: b.url + o.key, Target: target, Size: o.size, Version: b.url + o.key + "\n" + o.version, Modified: modified,
		Open: func(ctx context.Context, offset int64) (volume.Content, error) {
			return s.open(web.Streaming(ctx), bucket, o, offset)
		},
	})
}

// refusal words a service's refusal of a request. code is the service's own name for it, and credentials says what was sent.
func refusal(status int, code, credentials string) error {
	code = cmp.Or(code, http.StatusText(status))
	switch {
	case code == "NoSuchBucket" || code == "ContainerNotFound":
		return fmt.Errorf("there is no such bucket or container (%s)", code)
	case status == http.StatusNotFound:
		return fmt.Errorf("there is no such file, or no such bucket (%s)", code)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("access is denied (%s); %s", code, credentials)
	case status == http.StatusPreconditionFailed:
		return ErrChanged
	}
	return fmt.Errorf("the server answers %d (%s)", status, code)
}
