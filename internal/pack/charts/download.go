package charts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"
	"go.yaml.in/yaml/v3"

	"hyperpack/internal/lib/fetch"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/cache"
	"hyperpack/internal/pack/spec"
)

// The media types of a chart in a registry.
const (
	ConfigMediaType = "application/vnd.cncf.helm.config.v1+json"
	LayerMediaType  = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	// legacyLayerMediaType is what Helm pushed before version 3.7.
	legacyLayerMediaType = "application/tar+gzip"
)

// maxIndexSize is several times the index of the largest public repositories.
const maxIndexSize = 128 << 20

// origin is a chart in a registry or a repository, and the version, range or digest to take.
type origin struct {
	repository, name, wanted string
	// depth is 0 for a chart of the spec, and 1 for its dependencies.
	depth int
}

func (o origin) source() string { return o.repository + "/" + o.name }

// splitReference reads oci://HOST/PATH/NAME[:VERSION][@DIGEST]. A digest wins over a version, and both over wanted.
func splitReference(reference, wanted string) origin {
	slash := strings.LastIndexByte(reference, '/')
	last, pinned, _ := strings.Cut(reference[slash+1:], "@")
	last, tag, _ := strings.Cut(last, ":")
	for _, given := range []string{strings.ReplaceAll(tag, "_", "+"), pinned} {
		if given != "" {
			wanted = given
		}
	}
	return origin{repository: reference[:slash], name: last, wanted: wanted}
}

// download returns the pinned archive from the cache, where it is put first if need be.
func (p *Packer) download(ctx context.Context, from origin) ([]byte, error) {
	pin, pinned := p.pinned(from.source(), from.wanted)
	var archive []byte
	if !pinned {
		var err error
		if archive, err = p.fetch(ctx, from, Pin{}); err != nil {
			return nil, err
		}
		loaded, err := load(archive)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", from.source(), err)
		}
		pin = Pin{Source: from.source(), Wanted: from.wanted, Version: loaded.Metadata.Version, Digest: digest.FromBytes(archive)}
	}
	stored, err := cache.Step(p.Cache, []any{"chart", pin.Digest}, func() (_ cache.Sum, err error) {
		if pinned {
			if archive, err = p.fetch(ctx, from, pin); err != nil {
				return cache.Sum{}, err
			}
		}
		if digest.FromBytes(archive) != pin.Digest {
			return cache.Sum{}, fmt.Errorf("%s %s is no longer the archive that the lock pins (%s); "+
				"find out why before you run `hyperpack lock --update`", pin.Source, pin.Version, pin.Digest)
		}
		return p.Cache.Put(fstree.Bytes(archive).CopyTo)
	})
	if err != nil {
		return nil, err
	}
	p.keep(pin)
	if archive, err = p.Cache.Content(stored).ReadAll(); err != nil {
		return nil, err
	}
	return p.complete(ctx, archive, from.depth)
}

func (p *Packer) fetch(ctx context.Context, from origin, pin Pin) (archive []byte, err error) {
	if p.Offline {
		return nil, fmt.Errorf("%s is not in the cache; build once without --offline", from.source())
	}
	step := p.Progress.Start("fetch the chart "+from.source(), 0)
	defer func() { step.End(err) }()
	if strings.HasPrefix(from.repository, spec.OCIScheme) {
		archive, err = p.fromRegistry(from, pin)
	} else {
		archive, err = p.fromRepository(ctx, from, pin)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot fetch %s: %w", from.source(), err)
	}
	return archive, nil
}

func (p *Packer) fromRegistry(from origin, pin Pin) ([]byte, error) {
	repository, err := name.NewRepository(strings.TrimPrefix(from.source(), spec.OCIScheme))
	if err != nil {
		return nil, err
	}
	layerDigest := pin.Digest.String()
	if layerDigest == "" {
		if layerDigest, err = p.findLayer(repository, from.wanted); err != nil {
			return nil, err
		}
	}
	layer, err := remote.Layer(repository.Digest(layerDigest), slices.Clip(p.Remote)...)
	if err != nil {
		return nil, err
	}
	// The library checks the digest at the end of the stream.
	blob, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	archive, err := io.ReadAll(io.LimitReader(blob, releaseinfo.MaxChartSize+1))
	if len(archive) > releaseinfo.MaxChartSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", releaseinfo.MaxChartSize>>20)
	}
	return archive, err
}

// findLayer returns the digest of the archive in the manifest that a version, a range or a digest leads to.
func (p *Packer) findLayer(repository name.Repository, wanted string) (string, error) {
	// A tag cannot hold a plus sign, so Helm writes an underscore.
	var reference name.Reference = repository.Tag(strings.ReplaceAll(wanted, "+", "_"))
	if digest.Digest(wanted).Validate() == nil {
		reference = repository.Digest(wanted)
	} else if _, err := semver.StrictNewVersion(strings.TrimPrefix(wanted, "v")); err != nil {
		tags, err := remote.List(repository, slices.Clip(p.Remote)...)
		if err != nil {
			return "", err
		}
		for i := range tags {
			tags[i] = strings.ReplaceAll(tags[i], "_", "+")
		}
		at, err := choose(tags, wanted)
		if err != nil {
			return "", err
		}
		reference = repository.Tag(strings.ReplaceAll(tags[at], "+", "_"))
	}
	found, err := remote.Image(reference, slices.Clip(p.Remote)...)
	if err != nil {
		return "", err
	}
	manifest, err := found.Manifest()
	if err != nil {
		return "", err
	}
	for _, layer := range manifest.Layers {
		if layer.MediaType == LayerMediaType || layer.MediaType == legacyLayerMediaType {
			return layer.Digest.String(), nil
		}
	}
	return "", errors.New("it is not a Helm chart; an image goes under extraImages")
}

// choose returns the position of the version that is spelled as wanted, or else of the highest in that range.
func choose(versions []string, wanted string) (int, error) {
	if at := slices.Index(versions, wanted); at >= 0 && wanted != "" {
		return at, nil
	} else if wanted == "" {
		wanted = "*"
	}
	constraint, err := semver.NewConstraint(wanted)
	if err != nil {
		return 0, fmt.Errorf("%q is not a version such as 1.2.3, or a range such as ^1.2", wanted)
	}
	var best, newest *semver.Version
	at := -1
	for i, text := range versions {
		version, err := semver.NewVersion(text)
		if err != nil {
			continue
		}
		if newest == nil || version.GreaterThan(newest) {
			newest = version
		}
		if constraint.Check(version) && (best == nil || version.GreaterThan(best)) {
			best, at = version, i
		}
	}
	if newest == nil {
		return 0, errors.New("there is no version of such a chart; check its name")
	} else if best == nil {
		return 0, fmt.Errorf("no version matches %s; the newest is %s", wanted, newest.Original())
	}
	return at, nil
}

// index is what is needed of a repository's index.yaml.
type index struct {
	Entries map[string][]struct {
		Version, Digest string
		URLs            []string
	}
}

func (p *Packer) get(ctx context.Context, request fetch.Request) ([]byte, error) {
	return fetch.Client{Transport: p.Transport, Notef: p.Progress.Notef}.Bytes(ctx, request)
}

func (p *Packer) index(ctx context.Context, repository string) (*index, error) {
	if known := p.indexes[repository]; known != nil {
		return known, nil
	}
	data, err := p.get(ctx, fetch.Request{URL: repository + "/index.yaml", MaxSize: maxIndexSize})
	if err != nil {
		return nil, err
	}
	var parsed index
	if err := yaml.Unmarshal(data, &parsed); err != nil || parsed.Entries == nil {
		return nil, fmt.Errorf("%s/index.yaml is not the index of a chart repository; check the URL", repository)
	}
	if p.indexes == nil {
		p.indexes = map[string]*index{}
	}
	p.indexes[repository] = &parsed
	return &parsed, nil
}

func (p *Packer) fromRepository(ctx context.Context, from origin, pin Pin) ([]byte, error) {
	listed, err := p.index(ctx, from.repository)
	if err != nil {
		return nil, err
	}
	var versions []string
	for _, entry := range listed.Entries[from.name] {
		versions = append(versions, entry.Version)
	}
	if pin.Version != "" {
		from.wanted = pin.Version
	}
	at, err := choose(versions, from.wanted)
	if err != nil {
		return nil, err
	}
	entry := listed.Entries[from.name][at]
	if len(entry.URLs) == 0 {
		return nil, fmt.Errorf("the index gives no URL for version %s", entry.Version)
	}
	// Some repositories only list charts that have moved to a registry.
	if strings.HasPrefix(entry.URLs[0], spec.OCIScheme) {
		return p.fromRegistry(splitReference(entry.URLs[0], entry.Version), pin)
	}
	base, err := url.Parse(from.repository + "/")
	if err != nil {
		return nil, err
	}
	address, err := base.Parse(entry.URLs[0])
	if err != nil {
		return nil, fmt.Errorf("the index gives an invalid URL for version %s", entry.Version)
	}
	return p.get(ctx, fetch.Request{
		URL: address.String(), MaxSize: releaseinfo.MaxChartSize, SHA256: strings.TrimPrefix(entry.Digest, "sha256:"),
	})
}
