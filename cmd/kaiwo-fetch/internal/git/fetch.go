// Package git copies the files of one commit of a repository into a volume. It keeps no .git, and runs nothing of the repository's.
package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/client"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/web"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/batch"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/git/pack"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/secrets"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/volume"
)

// wantedRef is what the clone calls the branch, tag or commit that was asked for.
const wantedRef = "refs/wanted"

// Fetch copies a source into a volume. Only one may run at a time, since go-git keeps its HTTP client in a global.
func Fetch(
	ctx context.Context, source download.Git, through *http.Client, keeper *secrets.Keeper, b *batch.Batch, into *volume.Volume,
) error {
	address, err := download.ParseURL(source.Repository)
	if err != nil {
		return fmt.Errorf("repository %w", err)
	}
	client.InstallProtocol(address.Scheme, githttp.NewClient(through))
	// Azure DevOps serves only a client that offers multi_ack. go-git can do that for a clone that has nothing yet.
	transport.UnsupportedCapabilities = []capability.Capability{capability.ThinPack}
	user, userErr := keeper.Read(source.Username)
	token, tokenErr := keeper.Read(source.Token)
	if err = cmp.Or(userErr, tokenErr); err == nil {
		// The clone is made in the volume, since nothing else is sure to have room for it.
		err = into.WithScratch(ctx, address.String(), func(folder string) error {
			storage, err := pack.NewStorage(folder)
			if err != nil {
				return err
			}
			defer storage.Close()
			commit, err := clone{source, login{address, user, token}, storage}.commit(ctx)
			if err != nil {
				return err
			}
			return (&export{source: source, batch: b, into: into, storage: storage, commit: commit}).run(ctx)
		})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", address, err)
	}
	return nil
}

// login sends a token in a header, and only to the repository's own server. go-git would send it on after a redirect.
type login struct {
	server      *url.URL
	user, token string
}

func (login) Name() string     { return "http-basic-auth" }
func (l login) String() string { return l.Name() }

func (l login) SetAuth(request *http.Request) {
	if l.user+l.token != "" && web.SameServer(request.URL, l.server) {
		// GitHub and GitLab take any user beside a token, but not none.
		request.SetBasicAuth(cmp.Or(l.user, "git"), l.token)
	}
}

// clone is a bare repository that gets as little of the source as will do.
type clone struct {
	source  download.Git
	login   login
	storage *pack.Storage
}

// commit fetches the commit that is wanted. A commit wins over a branch.
func (c clone) commit(ctx context.Context) (*object.Commit, error) {
	repository, err := gogit.Init(c.storage, nil)
	if err != nil {
		return nil, err
	}
	revision := wantedRef
	switch commit, branch := strings.ToLower(c.source.Commit), c.source.Branch; {
	case commit != "":
		// Only some servers give out a commit by its hash, and none by a short one.
		if revision = commit; !plumbing.IsHash(commit) || c.fetch(ctx, 1, commit+":"+wantedRef) != nil {
			err = c.fetch(ctx, 0, "refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*")
		}
	case branch != "":
		// This finds a tag too, as git clone --branch does.
		if err = c.fetch(ctx, 1, branch+":"+wantedRef); errors.Is(err, gogit.NoMatchingRefSpecError{}) {
			return nil, fmt.Errorf("it has no branch or tag %s", branch)
		}
	default:
		err = c.fetch(ctx, 1, "HEAD:"+wantedRef)
	}
	if err != nil {
		return nil, c.explain(err)
	}
	hash, err := repository.ResolveRevision(plumbing.Revision(revision))
	if err != nil {
		return nil, fmt.Errorf("no branch or tag of it has the commit %s", cmp.Or(c.source.Commit, c.source.Branch))
	}
	return repository.CommitObject(*hash)
}

// fetch gets some refs with so many commits of their history, or with all if that is 0.
func (c clone) fetch(ctx context.Context, depth int, refs ...string) error {
	options := &gogit.FetchOptions{Auth: c.login, Depth: depth, Tags: gogit.NoTags, Force: true}
	for _, ref := range refs {
		options.RefSpecs = append(options.RefSpecs, config.RefSpec(ref))
	}
	remote := gogit.NewRemote(c.storage, &config.RemoteConfig{Name: gogit.DefaultRemoteName, URLs: []string{c.login.server.String()}})
	return remote.FetchContext(web.Streaming(ctx), options)
}

func (c clone) explain(err error) error {
	advice := "check token, and that it may read the repository"
	if c.login.token == "" {
		advice = "no token is given"
	}
	// This error of go-git's hides its cause from errors.Is.
	if unexpected, is := errors.AsType[*plumbing.UnexpectedError](err); is {
		err = unexpected.Err
	}
	switch {
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed):
		return fmt.Errorf("access is denied, or there is no such repository; %s", advice)
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return fmt.Errorf("there is no such repository, or it is private; %s", advice)
	case errors.Is(err, web.ErrUnavailable), errors.Is(err, web.ErrCut):
		return err
	case strings.Contains(err.Error(), web.ErrCut.Error()):
		return fmt.Errorf("%w: %w", web.ErrUnavailable, err)
	case strings.Contains(err.Error(), "pkt-len"):
		return fmt.Errorf("its answer is not a git server's, and may be a page to sign in; give the address to clone, and %s", advice)
	}
	return fmt.Errorf("it cannot be cloned: %w", err)
}
