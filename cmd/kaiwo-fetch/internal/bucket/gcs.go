package bucket

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/jwt"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/web"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/volume"
)

// gcs uses three calls of Google's JSON API. Google's own client would bring gRPC, and look for credentials on the node.
type gcs struct {
	Lister

	endpoint string
	// tokens is nil for an anonymous client.
	tokens oauth2.TokenSource
}

type gcsObject struct {
	Name       string    `json:"name"`
	Size       int64     `json:"size,string"`
	Generation string    `json:"generation"`
	Updated    time.Time `json:"updated"`
	CRC32C     []byte    `json:"crc32c"`
}

func (l Lister) gcs(source download.GCS) (store, error) {
	// Google's libraries read this variable too, and take http for its scheme.
	emulator := strings.TrimRight(l.Secrets.Getenv("STORAGE_EMULATOR_HOST"), "/")
	g := gcs{Lister: l, endpoint: cmp.Or(emulator, "https://storage.googleapis.com")}
	if !strings.Contains(g.endpoint, "://") {
		g.endpoint = "http://" + g.endpoint
	}
	text, err := l.Secrets.Read(source.ApplicationCredentials)
	if text == "" {
		return g, err
	}
	var account struct {
		Email    string `json:"client_email"`
		KeyID    string `json:"private_key_id"`
		Key      string `json:"private_key"`
		TokenURL string `json:"token_uri"`
	}
	if json.Unmarshal([]byte(text), &account) != nil || account.Email == "" || account.Key == "" {
		return nil, errors.New("applicationCredentials must be the JSON key of a service account, with client_email and private_key")
	}
	config := jwt.Config{
		Email: account.Email, PrivateKeyID: account.KeyID, PrivateKey: []byte(account.Key),
		TokenURL: cmp.Or(account.TokenURL, "https://oauth2.googleapis.com/token"),
		Scopes:   []string{"https://www.googleapis.com/auth/devstorage.read_only"},
	}
	g.tokens = config.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, l.HTTP))
	return g, nil
}

// token returns one that is valid, and hides it.
func (g gcs) token() (string, error) {
	token, err := g.tokens.Token()
	if refused, is := errors.AsType[*oauth2.RetrieveError](err); is {
		return "", fmt.Errorf("the key in applicationCredentials is not accepted (%s); it may have been deleted", refused.Response.Status)
	}
	if err != nil && strings.Contains(err.Error(), web.ErrUnavailable.Error()) {
		return "", fmt.Errorf("%w for a sign-in: %w", web.ErrUnavailable, err) // The library keeps only the text of the cause.
	} else if err != nil {
		return "", fmt.Errorf("signing in with applicationCredentials: %w", err)
	}
	g.Secrets.Hide(token.AccessToken)
	return token.AccessToken, nil
}

// get asks for a bucket's objects, or for one of them if the key is not empty.
func (g gcs) get(ctx context.Context, bucket, key string, query url.Values, offset int64) (*http.Response, error) {
	address := strings.TrimSuffix(g.endpoint+"/storage/v1/b/"+url.PathEscape(bucket)+"/o/"+url.PathEscape(key), "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address+"?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	credentials := "no applicationCredentials are given"
	if g.tokens != nil {
		token, err := g.token()
		if err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", "Bearer "+token)
		credentials = "check that the account of applicationCredentials may list and read it"
	}
	if query.Has("alt") {
		// Otherwise an object that is stored compressed comes unpacked, with another size and hash.
		request.Header.Set("Accept-Encoding", "gzip")
	}
	web.AskFrom(request, offset)
	reply, err := g.HTTP.Do(request)
	if err != nil || reply.StatusCode < http.StatusMultipleChoices {
		return reply, err
	}
	reply.Body.Close()
	return nil, refusal(reply.StatusCode, "", credentials)
}

func (g gcs) getJSON(ctx context.Context, bucket, key string, query url.Values, into any) error {
	reply, err := g.get(ctx, bucket, key, query, 0)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	return json.NewDecoder(reply.Body).Decode(into)
}

func (o gcsObject) object() object {
	found := object{key: o.Name, version: o.Generation, size: o.Size, modified: o.Updated}
	if len(o.CRC32C) == crc32.Size {
		found.sum = &volume.Sum{New: func() hash.Hash { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }, Want: o.CRC32C}
	}
	return found
}

func (g gcs) list(ctx context.Context, bucket, prefix string) iter.Seq2[object, error] {
	return func(yield func(object, error) bool) {
		for query := (url.Values{"prefix": {prefix}}); ; {
			var page struct {
				Items []gcsObject `json:"items"`
				Next  string      `json:"nextPageToken"`
			}
			if err := g.getJSON(ctx, bucket, "", query, &page); err != nil {
				yield(object{}, err)
				return
			}
			for _, item := range page.Items {
				if !yield(item.object(), nil) {
					return
				}
			}
			if query.Set("pageToken", page.Next); page.Next == "" {
				return
			}
		}
	}
}

func (g gcs) stat(ctx context.Context, bucket, key string) (object, error) {
	var found gcsObject
	err := g.getJSON(ctx, bucket, key, nil, &found)
	return found.object(), err
}

func (g gcs) open(ctx context.Context, bucket string, o object, offset int64) (volume.Content, error) {
	//nolint:bodyclose // The caller closes the content.
	reply, err := g.get(ctx, bucket, o.key, url.Values{"alt": {"media"}, "ifGenerationMatch": {o.version}}, offset)
	if err != nil {
		return volume.Content{}, err
	}
	return volume.Content{ReadCloser: reply.Body, Start: web.StartOf(reply.Header.Get("Content-Range")), Sum: o.sum}, nil
}
