// Package hub reads models from the Hugging Face Hub, or from a mirror of it.
package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/web"
)

// The variables that Hugging Face's own libraries read.
const (
	EndpointVariable = "HF_ENDPOINT"
	TokenVariable    = "HF_TOKEN"
)

// Branch is the one that a library takes unless it is told otherwise.
const Branch = "main"

// maxFiles is the most that a repository may have. The Hub's own advice is to stay below it.
const maxFiles = 100_000

// ErrNoModel is the Hub's answer both for a name that it does not know and for a private model that the token may not read.
var ErrNoModel = errors.New("no model of that name")

// Client is a connection to one Hub.
type Client struct {
	http     *http.Client
	endpoint *url.URL
	// Token is empty for an anonymous client.
	Token string
}

// New returns a client for the Hub and the token that the environment names, or that `hf auth login` has saved.
func New(client *http.Client, getenv func(string) string) (*Client, error) {
	endpoint, err := download.ParseURL(cmp.Or(getenv(EndpointVariable), "https://huggingface.co"))
	if err != nil {
		return nil, fmt.Errorf("%s %w", EndpointVariable, err)
	}
	token := cmp.Or(getenv(TokenVariable), getenv("HUGGING_FACE_HUB_TOKEN"))
	if token == "" {
		home := cmp.Or(getenv("HF_HOME"), filepath.Join(cmp.Or(getenv("XDG_CACHE_HOME"), getenv("HOME")+"/.cache"), "huggingface"))
		saved, _ := os.ReadFile(cmp.Or(getenv("HF_TOKEN_PATH"), filepath.Join(home, "token"))) // Most users have none.
		token = string(saved)
	}
	if token = strings.TrimSpace(token); strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fmt.Errorf("%s must be the token alone, on one line", TokenVariable)
	}
	return &Client{http: client, endpoint: endpoint, Token: token}, nil
}

// Model is a repository at one commit.
type Model struct {
	ID, Commit string
	// Restricted is set if only some tokens can read its files.
	Restricted bool
	Files      []File
}

// File is a file of a Model.
type File struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	// OID is git's hash of the file, or of the pointer to it if it is kept in LFS.
	OID string `json:"oid"`
	// LFS has the SHA-256 of a large file, and is empty for any other.
	LFS struct {
		OID string `json:"oid"`
	} `json:"lfs"`
	XetHash string `json:"xetHash"`
}

var commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)

// Model lists the files that a model's main branch has now.
func (c *Client) Model(ctx context.Context, id string) (*Model, error) {
	var revision struct {
		SHA     string `json:"sha"`
		Private bool   `json:"private"`
		// Gated is false, or a text that says how access is granted.
		Gated any `json:"gated"`
	}
	if _, err := c.getJSON(ctx, c.address("api/models", id, "revision", Branch), &revision); err != nil {
		return nil, err
	}
	if !commitHash.MatchString(revision.SHA) {
		return nil, fmt.Errorf("%s names no commit for it; is %s a Hub?", c.endpoint.Host, EndpointVariable)
	}
	_, gated := revision.Gated.(string)
	model := &Model{ID: id, Commit: revision.SHA, Restricted: revision.Private || gated}
	page := c.address("api/models", id, "tree", model.Commit)
	page.RawQuery = "recursive=true"
	for pages := 1; page != nil; pages++ {
		var entries []struct {
			File

			Type string `json:"type"`
		}
		var err error
		if page, err = c.getJSON(ctx, page, &entries); err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.Type == "file" {
				model.Files = append(model.Files, entry.File)
			}
		}
		if max(pages, len(model.Files)) > maxFiles {
			return nil, fmt.Errorf("it has more than %d files", maxFiles)
		}
	}
	return model, nil
}

// Open returns the reply with a file's bytes, from an offset on if the server can do that.
func (c *Client) Open(ctx context.Context, model *Model, file string, offset int64) (*http.Response, error) {
	return c.get(ctx, c.address(model.ID, "resolve", model.Commit, file), offset)
}

func (c *Client) address(parts ...string) *url.URL {
	address := *c.endpoint
	address.Path += "/" + strings.Join(parts, "/")
	return &address
}

var nextPage = regexp.MustCompile(`<([^>]+)>\s*;\s*rel="?next"?`)

// getJSON decodes a reply, and returns the address of the next page if there is one.
func (c *Client) getJSON(ctx context.Context, address *url.URL, into any) (*url.URL, error) {
	reply, err := c.get(ctx, address, 0)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if err := json.NewDecoder(reply.Body).Decode(into); err != nil {
		return nil, fmt.Errorf("the answer of %s is not that of a Hub: %w", address.Host, err)
	}
	if link := nextPage.FindStringSubmatch(reply.Header.Get("Link")); link != nil {
		return address.Parse(link[1])
	}
	return nil, nil
}

func (c *Client) get(ctx context.Context, address *url.URL, offset int64) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	// The link to a next page may lead anywhere.
	if c.Token != "" && web.SameServer(address, c.endpoint) {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	request.Header.Set("Accept-Encoding", "identity")
	web.AskFrom(request, offset)
	reply, err := c.http.Do(request)
	if err != nil || reply.StatusCode < http.StatusMultipleChoices {
		return reply, err
	}
	reply.Body.Close()
	return nil, c.refusal(reply)
}

// refusal says why the Hub has refused a request, and what would help.
func (c *Client) refusal(reply *http.Response) error {
	code, message := reply.Header.Get("X-Error-Code"), reply.Header.Get("X-Error-Message")
	token := "the account of " + TokenVariable + " has no access to it"
	if c.Token == "" {
		token = TokenVariable + " is not set"
	}
	switch unauthorized := reply.StatusCode == http.StatusUnauthorized; {
	case !web.SameServer(reply.Request.URL, c.endpoint):
	case unauthorized && strings.Contains(strings.ToLower(message), "invalid credentials"):
		return fmt.Errorf("the Hub does not accept the token in %s, which is wrong or has expired", TokenVariable)
	case code == "GatedRepo":
		return fmt.Errorf("it is gated, and %s; ask for access on its page, and give that account's token as %s", token, TokenVariable)
	case code == "RevisionNotFound":
		return fmt.Errorf("it has no branch %s", Branch)
	case code == "EntryNotFound":
		return fmt.Errorf("%s has no such file", c.endpoint.Host)
	case code == "RepoNotFound" || unauthorized:
		return fmt.Errorf("%s has %w, or it is private and %s", c.endpoint.Host, ErrNoModel, token)
	}
	return fmt.Errorf("%s answers %s", reply.Request.URL.Host, strings.TrimSpace(reply.Status+" "+message))
}
