package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/image"
	"hyperpack/internal/lib/fstree"
)

// BlobOf returns bytes as a blob.
func BlobOf(mediaType string, data []byte) image.Blob {
	descriptor := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	return image.Blob{Descriptor: descriptor, Open: fstree.Bytes(data).Open}
}

// ListReferrer makes a stored manifest findable from its subject. A registry with the referrers API
// has done that itself. For any other, the distribution spec has clients keep an index under a tag.
func (c *Client) ListReferrer(ctx context.Context, repo name.Repository, subject digest.Digest, referrer ocispec.Descriptor) error {
	s, err := c.login(ctx, repo)
	if err != nil {
		return err
	}
	// The spec asks for 404 from a registry without the API; older ones give the others.
	listed, err := s.ask(ctx, http.MethodGet, s.url("referrers", subject.String()),
		http.StatusOK, http.StatusNotFound, http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotAcceptable)
	if err != nil || listed.isIndex() {
		return err
	}
	tag := repo.Tag(subject.Algorithm().String() + "-" + subject.Encoded())
	found, err := s.manifest(ctx, tag)
	if err != nil {
		return err
	}
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	if found.status == http.StatusOK && (!found.isIndex() || json.Unmarshal(found.body, &index) != nil) {
		return fmt.Errorf("the tag %s is for the list of what refers to that image, but names something else; have it deleted", tag)
	}
	if slices.ContainsFunc(index.Manifests, func(d ocispec.Descriptor) bool { return d.Digest == referrer.Digest }) {
		return nil
	}
	index.Manifests = append(index.Manifests, referrer)
	data, err := json.Marshal(index)
	if err != nil {
		return err
	}
	return c.PutManifest(ctx, tag, BlobOf(ocispec.MediaTypeImageIndex, data))
}

func (a answer) isIndex() bool {
	mediaType, _, _ := mime.ParseMediaType(a.header.Get("Content-Type"))
	return a.status == http.StatusOK && mediaType == ocispec.MediaTypeImageIndex
}
