package registry

// go-containerregistry's uploader is not used: it ignores Retry-After, takes a 429 on a mount as a
// reason to upload the layer again, and does not say what it sent.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"

	"hyperpack/image"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/retry"
)

// manifestTypes must name every kind, or a registry may hide or convert what a tag holds.
var manifestTypes = strings.Join([]string{
	string(types.OCIImageIndex), string(types.OCIManifestSchema1),
	string(types.DockerManifestList), string(types.DockerManifestSchema2), string(types.DockerManifestSchema1Signed),
}, ", ")

// Resolve returns the digest of the manifest that a reference names, or "" if there is none.
func (c *Client) Resolve(ctx context.Context, reference name.Reference) (digest.Digest, error) {
	s, err := c.login(ctx, reference.Context())
	if err != nil {
		return "", err
	}
	// Not HEAD, whose digest header old registries leave out.
	found, err := s.manifest(ctx, reference)
	if err != nil || found.status == http.StatusNotFound {
		return "", err
	}
	return digest.FromBytes(found.body), nil
}

// manifest gets a manifest of any kind, or the answer that there is none.
func (s *session) manifest(ctx context.Context, reference name.Reference) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url("manifests", reference.Identifier()).String(), nil)
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Accept", manifestTypes)
	return s.do(request, http.StatusOK, http.StatusNotFound)
}

// PutManifest stores a manifest or index, and reads it back to see that it kept its digest.
func (c *Client) PutManifest(ctx context.Context, reference name.Reference, manifest image.Blob) error {
	s, err := c.login(ctx, reference.Context())
	if err != nil {
		return err
	}
	data, err := fstree.Content{Size: manifest.Size, Open: manifest.Open}.ReadAll()
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, s.url("manifests", reference.Identifier()).String(),
		bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", manifest.MediaType)
	if _, err := s.do(request, http.StatusCreated, http.StatusOK, http.StatusAccepted); err != nil {
		return err
	}
	// A registry with replicas may need a moment.
	return c.retry.Do(ctx, reference.String(), func() error {
		stored, err := c.Resolve(ctx, reference)
		if err == nil && stored != manifest.Digest {
			return &retry.Transient{Err: fmt.Errorf("the registry took the manifest %s, but serves %q in its place",
				manifest.Digest, stored)}
		}
		return err
	})
}

// HasBlob reports whether a repository holds a blob.
func (c *Client) HasBlob(ctx context.Context, repo name.Repository, blob image.Blob) (bool, error) {
	s, err := c.login(ctx, repo)
	if err != nil {
		return false, err
	}
	found, err := s.ask(ctx, http.MethodHead, s.url("blobs", blob.Digest.String()), http.StatusOK, http.StatusNotFound)
	if found.status == http.StatusOK && found.length > 0 && found.length != blob.Size {
		return false, fmt.Errorf("the registry's copy has %d bytes instead of %d; "+
			"have that blob deleted there, and push again", found.length, blob.Size)
	}
	return found.status == http.StatusOK, err
}

// Upload is a blob on its way into a repository.
type Upload struct {
	Blob image.Blob
	To   name.Repository
	// From, if set, is a repository of the same registry that has the blob already.
	From *name.Repository
	// Advance is told of the bytes sent. What a retry sends again is not counted twice.
	Advance func(bytes int64)
}

// PutBlob stores a blob, and reports whether the registry mounted it instead of taking its bytes.
func (c *Client) PutBlob(ctx context.Context, upload Upload) (mounted bool, err error) {
	var reported atomic.Int64
	sent := false
	err = c.retry.Do(ctx, fmt.Sprintf("upload of %.19s to %s", upload.Blob.Digest, upload.To), func() error {
		// Perhaps only the answer was lost.
		if sent {
			if arrived, err := c.HasBlob(ctx, upload.To, upload.Blob); arrived || err != nil {
				return err
			}
		}
		s, location, err := c.startUpload(ctx, upload)
		if mounted = location == nil; err != nil || mounted {
			return err
		}
		sent = true
		return s.finishUpload(ctx, location, upload, &reported)
	})
	return mounted, err
}

// startUpload returns where to send the bytes, or nil if the blob was mounted.
func (c *Client) startUpload(ctx context.Context, upload Upload) (*session, *url.URL, error) {
	var others []name.Repository
	query, expected := url.Values{}, []int{http.StatusAccepted}
	if upload.From != nil {
		others, expected = append(others, *upload.From), append(expected, http.StatusCreated)
		query = url.Values{"mount": {upload.Blob.Digest.String()}, "from": {upload.From.RepositoryStr()}}
	}
	s, err := c.login(ctx, upload.To, others...)
	var started answer
	if err == nil {
		address := s.url("blobs", "uploads", "")
		address.RawQuery = query.Encode()
		started, err = s.ask(ctx, http.MethodPost, address, expected...)
	}
	switch {
	case upload.From != nil && errors.As(err, &refusal{}):
		// A registry that does not mount should start an upload, but some refuse instead.
		upload.From = nil
		return c.startUpload(ctx, upload)
	case err != nil || started.status == http.StatusCreated:
		return s, nil, err
	}
	location, err := started.from.Parse(started.header.Get("Location"))
	if err != nil || started.header.Get("Location") == "" {
		return nil, nil, errors.New("the registry did not say where to send the upload; check that this is a registry's address")
	}
	return s, location, nil
}

func (s *session) finishUpload(ctx context.Context, location *url.URL, upload Upload, reported *atomic.Int64) error {
	file, err := upload.Blob.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	// The location's own query is the registry's state, and must come back as it is.
	location.RawQuery = strings.TrimPrefix(location.RawQuery+"&digest="+url.QueryEscape(upload.Blob.Digest.String()), "&")
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, location.String(),
		&counting{r: file, reported: reported, advance: upload.Advance})
	if err != nil {
		return err
	}
	request.ContentLength = upload.Blob.Size
	request.Header.Set("Content-Type", "application/octet-stream")
	stored, err := s.do(request, http.StatusCreated, http.StatusNoContent)
	var refused refusal
	if errors.As(err, &refused) && lostUpload(refused.cause) {
		return &retry.Transient{Err: err}
	}
	if have := stored.header.Get("Docker-Content-Digest"); strings.HasPrefix(have, "sha256:") && have != upload.Blob.Digest.String() {
		return fmt.Errorf("the registry stored it as %q; something on the way changes uploads", have)
	}
	return err
}

// lostUpload reports whether the registry forgot an upload, as when it restarts, or got it damaged.
func lostUpload(err *transport.Error) bool {
	return err.StatusCode == http.StatusNotFound || len(err.Errors) > 0 &&
		(err.Errors[0].Code == transport.BlobUploadInvalidErrorCode || err.Errors[0].Code == transport.DigestInvalidErrorCode)
}

// counting reports the bytes that no earlier try has read.
type counting struct {
	r        io.Reader
	read     int64
	reported *atomic.Int64
	advance  func(int64)
}

func (c *counting) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.read += int64(n)
	if before := c.reported.Load(); c.read > before && c.reported.CompareAndSwap(before, c.read) {
		c.advance(c.read - before)
	}
	return n, err
}
