package push

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/image"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/provenance"
	"hyperpack/internal/tools/registry"
)

const (
	spdxType = "application/spdx+json"
	// maxDocument is the limit on an SBOM or the provenance, and verify's too.
	maxDocument = 16 << 20
)

// Referrer is a document that the registry holds for an image.
type Referrer struct {
	// File is its path in the release.
	File         string `json:"file"`
	ArtifactType string `json:"artifactType"`
	// Subject is the image or index, as REPOSITORY@DIGEST.
	Subject string `json:"subject"`
	// Digest is that of the document's own manifest.
	Digest digest.Digest `json:"digest"`
}

// document is a file of the release, in the form in which a registry gets it.
type document struct {
	file        string
	blob        image.Blob
	annotations map[string]string
}

// attachment ties a document to a manifest or index.
type attachment struct {
	document
	repo    name.Repository
	subject ocispec.Descriptor
}

// planAttachments gives each of the release's own images the provenance, on its index, and an SBOM on
// each platform's manifest, which is what that describes.
func planAttachments(options Options, items []item) ([]attachment, error) {
	if options.NoReferrers {
		return nil, nil
	}
	statement, err := options.provenance()
	if err != nil {
		return nil, err
	}
	var all []attachment
	var done []name.Repository
	for _, item := range items {
		repo := item.tag.Context()
		if item.chart != nil {
			more, err := chartAttachments(options, item, statement)
			if err != nil {
				return nil, err
			}
			all = append(all, more...)
		}
		if item.own == "" || slices.Contains(done, repo) {
			continue
		}
		if done = append(done, repo); statement != nil {
			all = append(all, attachment{*statement, repo, item.Top.Descriptor})
		}
		for _, img := range item.Images {
			sbom, err := options.sbom(artefact.SBOM(item.own, img.Manifest.Platform.Architecture))
			if err != nil {
				return nil, err
			} else if sbom != nil {
				all = append(all, attachment{*sbom, repo, img.Manifest.Descriptor})
			}
		}
	}
	return all, nil
}

// sbom returns nil if the release was built without that file.
func (o Options) sbom(file string) (*document, error) {
	at := slices.IndexFunc(o.Release.Files, func(f releaseinfo.File) bool { return f.Path == file })
	if at < 0 {
		return nil, nil
	}
	data, err := o.read(file)
	if err != nil {
		return nil, err
	}
	blob := registry.BlobOf(spdxType, data)
	if blob.Digest.Encoded() != o.Release.Files[at].SHA256 {
		return nil, o.changed(file)
	}
	return &document{file: file, blob: blob}, nil
}

// provenance returns nil for a release that has none.
func (o Options) provenance() (*document, error) {
	if o.Release.Provenance == "" {
		return nil, nil
	}
	data, err := o.read(artefact.Provenance)
	if err != nil {
		return nil, err
	}
	envelope, err := provenance.Open(data)
	if err != nil || envelope.Digest() != o.Release.Provenance {
		return nil, o.changed(artefact.Provenance)
	}
	return attested(artefact.Provenance, envelope, provenance.PredicateType)
}

// attested returns a signed envelope as the bundle that cosign looks for, and otherwise the bare statement.
func attested(file string, envelope *provenance.Envelope, predicateType string) (*document, error) {
	if len(envelope.Signatures) == 0 {
		return &document{file, registry.BlobOf(provenance.PayloadType, envelope.Payload), map[string]string{
			"in-toto.io/predicate-type": predicateType,
		}}, nil
	}
	bundle, err := envelope.Bundle()
	return &document{file, registry.BlobOf(provenance.BundleType, bundle), map[string]string{
		"dev.sigstore.bundle.content": "dsse-envelope", "dev.sigstore.bundle.predicateType": predicateType,
	}}, err
}

func (o Options) read(file string) ([]byte, error) {
	content, err := fstree.FromFile(filepath.Join(o.Dir, file))
	if err != nil {
		return nil, fmt.Errorf("%w; restore that file, or push the images alone with --no-referrers", err)
	} else if content.Size > maxDocument {
		return nil, o.changed(file)
	}
	return content.ReadAll()
}

func (o Options) changed(file string) error {
	return fmt.Errorf("%s is not the file that %s describes; `hyperpack verify %s` lists all that is wrong",
		filepath.Join(o.Dir, file), releaseinfo.FileName, o.Dir)
}

// attach stores the documents and their manifests. The Result's counts are of the images' blobs alone.
func (p *pusher) attach(ctx context.Context, attachments []attachment) error {
	var blobs sharedBlobs
	empty := registry.BlobOf(ocispec.MediaTypeEmptyJSON, ocispec.DescriptorEmptyJSON.Data)
	for _, a := range attachments {
		blobs.add(a.repo, empty, a.blob)
	}
	uncounted := &pusher{Options: p.Options}
	uncounted.Progress = progress.Silent{}
	if err := uncounted.putBlobs(ctx, blobs); err != nil {
		return err
	}
	for _, a := range attachments {
		manifest, err := a.manifest(empty, p.Release.Created)
		if err == nil {
			err = p.putByDigest(ctx, a.repo, manifest)
		}
		if err == nil {
			err = p.Client.ListReferrer(ctx, a.repo, a.subject.Digest, manifest.Descriptor)
		}
		if err != nil {
			return fmt.Errorf("%s in %s: %w", a.file, a.repo, err)
		}
		p.result.Referrers = append(p.result.Referrers, Referrer{
			File: a.file, ArtifactType: a.blob.MediaType, Digest: manifest.Digest,
			Subject: a.repo.Digest(a.subject.Digest.String()).String(),
		})
	}
	return nil
}

// manifest has the release's time, so that each push of a release makes the same one.
func (a attachment) manifest(config image.Blob, created time.Time) (image.Blob, error) {
	annotations := map[string]string{ocispec.AnnotationCreated: created.UTC().Format(time.RFC3339)}
	maps.Copy(annotations, a.annotations)
	layer := a.blob.Descriptor
	layer.Annotations = map[string]string{ocispec.AnnotationTitle: filepath.Base(a.file)}
	data, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, ArtifactType: a.blob.MediaType,
		Config: config.Descriptor, Layers: []ocispec.Descriptor{layer}, Annotations: annotations,
		Subject: &ocispec.Descriptor{MediaType: a.subject.MediaType, Digest: a.subject.Digest, Size: a.subject.Size},
	})
	manifest := registry.BlobOf(ocispec.MediaTypeImageManifest, data)
	manifest.ArtifactType, manifest.Annotations = a.blob.MediaType, annotations
	return manifest, err
}
