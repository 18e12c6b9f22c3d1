// Package push copies a release's images and charts to a registry, with their SBOMs and provenance.
package push

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"hyperpack/image"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/tools/registry"
)

// parallelUploads is Docker's number for downloads, which registries' rate limits expect.
const parallelUploads = 3

// Options says what Push sends, and where.
type Options struct {
	Dir     string
	Release *releaseinfo.Release
	// Registry is what Destination returns.
	Registry string
	// Force allows a tag to be moved.
	Force bool
	// KubeadmNames adds the tags that kubeadm asks for, such as etcd's and pause's own versions.
	KubeadmNames bool
	// NoReferrers leaves out the SBOMs and the provenance.
	NoReferrers bool
	// VEX is an OpenVEX document to attach, if any.
	VEX      string
	Client   *registry.Client
	Progress progress.Reporter
}

// Result says what the registry now holds, and what it took to get it there.
type Result struct {
	Tags      []Tag      `json:"tags"`
	Referrers []Referrer `json:"referrers"`
	// Each layer and config of an image counts once for each repository that needs it.
	Uploaded      int   `json:"uploadedBlobs"`
	UploadedBytes int64 `json:"uploadedBytes"`
	Mounted       int   `json:"mountedBlobs"`
	Present       int   `json:"presentBlobs"`
}

// State is what happened to a tag.
type State string

// The states of a tag.
const (
	New       State = "new"
	Unchanged State = "unchanged"
	Moved     State = "moved"
)

// Tag is one tag in the registry.
type Tag struct {
	Reference string        `json:"reference"`
	Digest    digest.Digest `json:"digest"`
	State     State         `json:"state"`
	// Previous is the digest that a moved tag had.
	Previous digest.Digest `json:"previous,omitempty"`
	// Manifests holds the digest of each platform's image, by linux/ARCH.
	Manifests map[string]digest.Digest `json:"manifests"`
}

type pusher struct {
	Options
	mu     sync.Mutex
	result Result
}

// Push uploads what the registry lacks, and only then sets the tags. If any tag would have to move
// and Force is not set, it uploads nothing.
func Push(ctx context.Context, options Options) (*Result, error) {
	items, err := plan(options)
	if err != nil {
		return nil, err
	}
	attachments, err := planAttachments(options, items)
	if err != nil {
		return nil, err
	}
	vex, err := vexAttachments(options, items)
	if err != nil {
		return nil, err
	}
	attachments = append(attachments, vex...)
	p := &pusher{Options: options, result: Result{Referrers: []Referrer{}}}
	if _, err := p.surveyTags(ctx, items); err != nil {
		return nil, err
	}
	if err := p.putBlobs(ctx, blobsOf(items)); err != nil {
		return nil, err
	}
	for _, item := range items {
		if err := p.putManifests(ctx, item); err != nil {
			return nil, fmt.Errorf("%s: %w", item.tag, err)
		}
	}
	if err := p.attach(ctx, attachments); err != nil {
		return nil, fmt.Errorf("no tag was set, because the SBOMs and attestations could not be attached: %w\n"+
			"If this registry takes only images, push with --no-referrers", err)
	}
	// The uploads may have taken minutes, in which somebody else may have set a tag.
	if p.result.Tags, err = p.surveyTags(ctx, items); err != nil {
		return nil, err
	}
	for i, item := range items {
		if p.result.Tags[i].State == Unchanged {
			continue
		}
		if err := p.Client.PutManifest(ctx, item.tag, item.Top); err != nil {
			return nil, fmt.Errorf("%s: %w", item.tag, err)
		}
	}
	return &p.result, nil
}

// surveyTags says what setting each tag would do.
func (p *pusher) surveyTags(ctx context.Context, items []item) ([]Tag, error) {
	var tags []Tag
	var taken strings.Builder
	for _, item := range items {
		current, err := p.Client.Resolve(ctx, item.tag)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", item.tag, err)
		}
		tag := Tag{Reference: item.tag.String(), Digest: item.Top.Digest, State: New, Manifests: map[string]digest.Digest{}}
		for _, img := range item.Images {
			tag.Manifests[img.Manifest.Platform.OS+"/"+img.Manifest.Platform.Architecture] = img.Manifest.Digest
		}
		if current == tag.Digest {
			tag.State = Unchanged
		} else if current != "" {
			tag.State, tag.Previous = Moved, current
			fmt.Fprintf(&taken, "  %s is %s\n", tag.Reference, current)
		}
		tags = append(tags, tag)
	}
	if taken.Len() > 0 && !p.Force {
		return nil, fmt.Errorf("no tag was set, because these name other images already:\n"+
			"%sGive the release a new revision or suffix in its spec, or a chart a new version, or move the tags with --force", &taken)
	}
	return tags, nil
}

func (p *pusher) putBlobs(ctx context.Context, blobs []*sharedBlob) (err error) {
	var total int64
	for _, blob := range blobs {
		if err := blob.check(); err != nil {
			return damaged(p.Dir, err)
		}
		total += blob.Size
	}
	step := p.Progress.Start("push to "+p.Registry, total)
	defer func() { step.End(err) }()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelUploads)
	for _, blob := range blobs {
		group.Go(func() error { return p.spread(ctx, blob, step) })
	}
	return group.Wait()
}

// spread gets a blob into every repository that needs it, by sending it at most once and mounting
// it from there.
func (p *pusher) spread(ctx context.Context, blob *sharedBlob, step progress.Step) error {
	upload := registry.Upload{Blob: blob.Blob, Advance: step.Advance}
	var lacking []name.Repository
	for _, repo := range blob.repos {
		if has, err := p.Client.HasBlob(ctx, repo, blob.Blob); err != nil {
			return fmt.Errorf("%s@%s: %w", repo, blob.Digest, err)
		} else if has {
			upload.From = &repo
			p.count(func(r *Result) { r.Present++ })
		} else {
			lacking = append(lacking, repo)
		}
	}
	if upload.From != nil {
		step.Advance(blob.Size)
	}
	for _, repo := range lacking {
		if upload.To = repo; upload.From != nil {
			upload.Advance = func(int64) {}
		}
		if mounted, err := p.Client.PutBlob(ctx, upload); err != nil {
			return fmt.Errorf("%s@%s: %w", repo, blob.Digest, err)
		} else if mounted {
			p.count(func(r *Result) { r.Mounted++ })
		} else {
			upload.From = &repo
			p.count(func(r *Result) { r.Uploaded++; r.UploadedBytes += blob.Size })
		}
	}
	return nil
}

func (p *pusher) count(change func(*Result)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.result)
}

// putManifests stores each platform's manifest under its digest, as an index requires, and then the
// index, so that no referrer points at nothing.
func (p *pusher) putManifests(ctx context.Context, item item) error {
	for _, img := range item.Images {
		if err := p.putByDigest(ctx, item.tag.Context(), img.Manifest); err != nil {
			return err
		}
	}
	return p.putByDigest(ctx, item.tag.Context(), item.Top)
}

func (p *pusher) putByDigest(ctx context.Context, repo name.Repository, manifest image.Blob) error {
	reference := repo.Digest(manifest.Digest.String())
	stored, err := p.Client.Resolve(ctx, reference)
	if err != nil || stored == manifest.Digest {
		return err
	}
	return p.Client.PutManifest(ctx, reference, manifest)
}
