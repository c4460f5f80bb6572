package main

import (
	"context"
	"fmt"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

// compareGoAPI lists the incompatible changes between the importable packages of two copies of a module.
func compareGoAPI(ctx context.Context, releasedDir, currentDir string) ([]string, error) {
	released, err := loadImportable(ctx, releasedDir)
	if err != nil {
		return nil, err
	}
	current, err := loadImportable(ctx, currentDir)
	if err != nil {
		return nil, err
	}
	for path, pkg := range released {
		if current[path] != nil {
			undoMoves(pkg, current[path])
		}
	}
	var changes []string
	for path, pkg := range released {
		if current[path] == nil {
			changes = append(changes, path+": package removed")
			continue
		}
		for _, change := range apidiff.Changes(pkg, current[path]).Changes {
			if !change.Compatible {
				changes = append(changes, path+": "+change.Message)
			}
		}
	}
	return changes, nil
}

// undoMoves handles each type that has moved to another package and left an alias behind: it gives the type its released
// package and name again. apidiff compares types of other packages by name alone, so it would otherwise report a moved
// type that was renamed, and miss one that lost a field.
func undoMoves(released, current *types.Package) {
	for _, name := range released.Scope().Names() {
		before, wasType := released.Scope().Lookup(name).(*types.TypeName)
		after, isType := current.Scope().Lookup(name).(*types.TypeName)
		if !wasType || !isType || !before.Exported() || before.IsAlias() {
			continue
		}
		if moved, isNamed := types.Unalias(after.Type()).(*types.Named); isNamed && moved.Obj().Pkg() != current {
			*moved.Obj() = *types.NewTypeName(after.Pos(), current, name, moved)
		}
	}
}

// loadImportable returns the packages that another module can import, by their path within the module.
// The folder test/ is left out, since it holds the project's own tools.
func loadImportable(ctx context.Context, dir string) (map[string]*types.Package, error) {
	config := &packages.Config{Context: ctx, Dir: dir, Mode: packages.NeedName | packages.NeedModule}
	all, err := packages.Load(config, "./...")
	if err != nil {
		return nil, fmt.Errorf("listing the packages in %s: %w", dir, err)
	}
	var paths []string
	for _, pkg := range all {
		folders := strings.Split(pathInModule(pkg), "/")
		if pkg.Name != "main" && folders[0] != "test" && !slices.Contains(folders, "internal") {
			paths = append(paths, pkg.PkgPath)
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s has no importable package", dir)
	}

	config.Mode |= packages.NeedTypes | packages.NeedImports
	loaded, err := packages.Load(config, paths...)
	if err != nil {
		return nil, fmt.Errorf("loading the packages in %s: %w", dir, err)
	}
	importable := map[string]*types.Package{}
	for _, pkg := range loaded {
		if len(pkg.Errors) > 0 {
			return nil, fmt.Errorf("loading %s: %w", pkg.PkgPath, pkg.Errors[0])
		}
		importable[pathInModule(pkg)] = pkg.Types
	}
	return importable, nil
}

func pathInModule(pkg *packages.Package) string {
	if pkg.Module == nil {
		return pkg.PkgPath
	}
	return strings.TrimPrefix(pkg.PkgPath, pkg.Module.Path+"/")
}
