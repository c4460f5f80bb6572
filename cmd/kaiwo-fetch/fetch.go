package main

import (
	"context"
	"net/http"

	"github.com/kaiwo-scheduling/kaiwo/apis/download"
	"github.com/kaiwo-scheduling/kaiwo/cmd/internal/hub"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/batch"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/bucket"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/git"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/modelcache"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/secrets"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo-fetch/internal/volume"
)

// fetch fills the volumes of a plan.
func fetch(ctx context.Context, plan download.Plan, client *http.Client, keeper *secrets.Keeper, b *batch.Batch) error {
	var (
		data   *volume.Volume
		models *modelcache.Cache
		err    error
	)
	if !plan.Sources.Empty() {
		if data, err = volume.Open(plan.Data, plan.Submitted); err != nil {
			return err
		}
		defer data.Close()
	}
	if len(plan.Repos) > 0 {
		cache, err := volume.Open(plan.Cache, plan.Submitted)
		if err != nil {
			return err
		}
		defer cache.Close()
		if models, err = openModels(cache, client, keeper); err != nil {
			return err
		}
	}
	err = b.Run(ctx, func(ctx context.Context) error {
		for _, repo := range plan.Repos {
			if err := models.List(ctx, repo, b); err != nil {
				return err
			}
		}
		// A repository is written before any bucket is listed, so that a bucket's file replaces one of its name.
		for _, source := range plan.Sources.Git {
			if err := git.Fetch(ctx, source, client, keeper, b, data); err != nil {
				return err
			}
		}
		add := func(ctx context.Context, f volume.File) error { return b.Add(ctx, data, f) }
		return bucket.Lister{HTTP: client, Secrets: keeper, Add: add}.List(ctx, plan.Sources)
	})
	if err != nil || models == nil {
		return err
	}
	return models.Finish()
}

func openModels(cache *volume.Volume, client *http.Client, keeper *secrets.Keeper) (*modelcache.Cache, error) {
	server, err := hub.New(client, keeper.Getenv)
	if err != nil {
		return nil, err
	}
	keeper.Hide(server.Token)
	return modelcache.New(server, cache, keeper.Getenv)
}
