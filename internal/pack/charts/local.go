package charts

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/spec"
)

// maxNesting limits dependencies of dependencies, and so ends a cycle.
const maxNesting = 8

// local returns the archive of a folder or a file that the spec names.
func (p *Packer) local(ctx context.Context, written string) ([]byte, error) {
	name := p.Spec.Path(written)
	if info, err := os.Stat(name); err != nil {
		return nil, fmt.Errorf("%w; a path is relative to the spec, and a name in a chart repository needs `repository: URL`", err)
	} else if info.IsDir() {
		return p.folder(ctx, name, 0)
	}
	archive, err := spec.ReadUpTo(name, releaseinfo.MaxChartSize)
	if err != nil {
		return nil, err
	}
	loaded, err := load(archive)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", written, err)
	}
	pin := Pin{Source: written, Version: loaded.Metadata.Version, Digest: digest.FromBytes(archive)}
	if old, ok := p.pinned(written, ""); ok && old.Version == pin.Version && old != pin && !p.Repin {
		return nil, fmt.Errorf("%s has changed since the lock pinned it, and still has the version %s; "+
			"if that is meant, run `hyperpack lock`", written, pin.Version)
	}
	p.keep(pin)
	return p.complete(ctx, archive, 0)
}

// folder packs a chart's folder, less what its .helmignore lists.
func (p *Packer) folder(ctx context.Context, dir string, depth int) ([]byte, error) {
	if spec.Holds(dir, p.Spec.Dir) {
		return nil, fmt.Errorf("the folder %s holds the spec, so the lock and the release would be part of the chart; move the spec out", dir)
	}
	if _, err := os.Stat(filepath.Join(dir, chartutil.ChartfileName)); err != nil {
		return nil, fmt.Errorf("%s is not a chart's folder: %w", dir, err)
	}
	if err := checkIgnoreFile(dir); err != nil {
		return nil, err
	}
	loaded, err := loader.LoadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	files := filesOf(loaded)
	maps.DeleteFunc(files, func(name string, _ []byte) bool { return slices.ContainsFunc(strings.Split(name, "/"), isHostFile) })
	if _, err := p.addDependencies(ctx, loaded, files, dir, depth); err != nil {
		return nil, err
	}
	return writeArchive(loaded.Name(), files)
}

// isHostFile reports whether a name is one that differs between two checkouts of the same chart.
func isHostFile(name string) bool {
	return slices.Contains([]string{".git", ".hg", ".svn", ".DS_Store"}, name) || strings.HasPrefix(name, "._")
}

// complete returns an archive as it is, or with the dependencies that it lacks.
func (p *Packer) complete(ctx context.Context, archive []byte, depth int) ([]byte, error) {
	loaded, err := load(archive)
	if err != nil {
		return nil, err
	}
	files := filesOf(loaded)
	if added, err := p.addDependencies(ctx, loaded, files, "", depth); err != nil || !added {
		return archive, err
	}
	return writeArchive(loaded.Name(), files)
}

func filesOf(c *chart.Chart) map[string][]byte {
	files := map[string][]byte{}
	for _, file := range c.Raw {
		files[file.Name] = file.Data
	}
	return files
}

// addDependencies adds to files what Chart.yaml asks for and charts/ lacks. dir is empty for an archive.
func (p *Packer) addDependencies(ctx context.Context, c *chart.Chart, files map[string][]byte, dir string, depth int) (bool, error) {
	before := len(files)
	for _, wanted := range c.Metadata.Dependencies {
		if slices.ContainsFunc(c.Dependencies(), func(have *chart.Chart) bool { return satisfies(have, wanted) }) {
			continue
		}
		if depth >= maxNesting {
			return false, fmt.Errorf("dependencies are nested more than %d deep; check that %s does not depend on itself", maxNesting, c.Name())
		}
		if err := checkNotStale(c, wanted); err != nil {
			return false, err
		}
		archive, err := p.dependency(ctx, wanted, lockedVersion(c, wanted), dir, depth+1)
		if err != nil {
			return false, fmt.Errorf("dependency %s: %w", wanted.Name, err)
		}
		got, err := load(archive)
		if err != nil {
			return false, err
		} else if !satisfies(got, wanted) {
			return false, fmt.Errorf("%s asks for %s %s, and got %s %s; correct its Chart.yaml",
				c.Name(), wanted.Name, wanted.Version, got.Name(), got.Metadata.Version)
		}
		files[path.Join("charts", got.Name()+"-"+got.Metadata.Version+".tgz")] = archive
	}
	return len(files) > before, nil
}

func satisfies(have *chart.Chart, wanted *chart.Dependency) bool {
	return have.Name() == wanted.Name && (wanted.Version == "" || chartutil.IsCompatibleRange(wanted.Version, have.Metadata.Version))
}

// checkNotStale refuses a copy in charts/ that no dependency accepts. Helm would install it beside the right one.
func checkNotStale(c *chart.Chart, wanted *chart.Dependency) error {
	for _, have := range c.Dependencies() {
		accepted := slices.ContainsFunc(c.Metadata.Dependencies, func(other *chart.Dependency) bool { return satisfies(have, other) })
		if have.Name() == wanted.Name && !accepted {
			return fmt.Errorf("%s asks for %s %s, and its charts/ folder holds %s; delete that copy",
				c.Name(), wanted.Name, wanted.Version, have.Metadata.Version)
		}
	}
	return nil
}

// lockedVersion returns the version in the chart's own Chart.lock, if that still answers Chart.yaml.
func lockedVersion(c *chart.Chart, wanted *chart.Dependency) string {
	if c.Lock != nil {
		for _, locked := range c.Lock.Dependencies {
			if locked != nil && locked.Name == wanted.Name && locked.Repository == wanted.Repository &&
				chartutil.IsCompatibleRange(wanted.Version, locked.Version) {
				return locked.Version
			}
		}
	}
	return wanted.Version
}

func (p *Packer) dependency(ctx context.Context, wanted *chart.Dependency, version, dir string, depth int) ([]byte, error) {
	repository := strings.TrimRight(wanted.Repository, "/")
	from := origin{repository: repository, name: wanted.Name, wanted: version, depth: depth}
	switch relative, isFolder := strings.CutPrefix(repository, "file://"); {
	case repository == "" || isFolder && dir == "":
		// A downloaded chart must not reach into this machine's files.
		return nil, errors.New("it is not in the chart's charts/ folder; put it there, or name its repository")
	case isFolder && filepath.IsAbs(relative):
		return p.folder(ctx, relative, depth)
	case isFolder:
		return p.folder(ctx, filepath.Join(dir, relative), depth)
	case strings.HasPrefix(repository, "@") || strings.HasPrefix(repository, "alias:"):
		return nil, fmt.Errorf("%s is a name from `helm repo add`, which a build does not read; write the repository's URL", repository)
	case !strings.HasPrefix(repository, spec.OCIScheme):
		if err := spec.CheckRepository(repository); err != nil {
			return nil, err
		}
	}
	return p.download(ctx, from)
}

// writeArchive gives the same bytes for the same files, whatever their times, modes and owners.
func writeArchive(name string, files map[string][]byte) ([]byte, error) {
	var entries []fstree.Entry
	for _, file := range slices.Sorted(maps.Keys(files)) {
		entries = append(entries, fstree.File(path.Join(name, file), 0o644, fstree.Bytes(files[file])))
	}
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	err := errors.Join(fstree.WriteTar(compressor, entries, time.Unix(0, 0)), compressor.Close())
	return archive.Bytes(), err
}
