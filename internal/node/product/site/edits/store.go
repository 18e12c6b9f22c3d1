package edits

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/kube"
)

// The files are kept in Secrets, since they may hold Secrets: one for the index, and others for the texts.
const (
	indexName = "hyperkube-site"
	indexKey  = "index.json"
	partKey   = "text.gz"
	format    = 1
	// partSize is below the 1 MiB that a Secret may hold.
	partSize = 768 << 10
	// MaxText is the most that one file may hold.
	MaxText = 16 << 20
	// tries is how often a write is repeated when another node has written first.
	tries = 5
)

// Index holds the record of each file, by its path below /etc/kubernetes.
type Index struct {
	Format int               `json:"format"`
	Files  map[string]Record `json:"files"`

	// version is the Secret's resourceVersion, and empty if there is none yet.
	version string
}

// Store is the cluster's copy of the files, as one node sees it.
type Store struct {
	Client *kube.Client
	Node   string
	Now    func() time.Time
}

func (s Store) secrets() kube.Resource[corev1.Secret, *corev1.Secret] {
	return s.Client.Secrets(metav1.NamespaceSystem)
}

// Index reads the records.
func (s Store) Index(ctx context.Context) (*Index, error) {
	secret, err := s.secrets().Find(ctx, indexName)
	if secret == nil {
		return &Index{Format: format, Files: map[string]Record{}}, err
	}
	index := &Index{version: secret.ResourceVersion}
	err = json.Unmarshal(secret.Data[indexKey], index)
	if index.Format > format {
		return nil, fmt.Errorf("the Secret kube-system/%s has format %d and this program reads format %d; "+
			"use the release that wrote it", indexName, index.Format, format)
	} else if err != nil || index.Files == nil {
		return nil, fmt.Errorf("the Secret kube-system/%s is damaged; delete it, and it is made again from the control planes' files", indexName)
	}
	return index, nil
}

// ErrLost says that the cluster no longer has a record's text.
var ErrLost = errors.New("the cluster's copy of it is missing or damaged; save the file again on a control plane")

// Text returns the text that is in force, or nil for a file that was removed.
func (s Store) Text(ctx context.Context, r Record) ([]byte, error) {
	if r.Digest == "" {
		return nil, nil
	}
	var packed bytes.Buffer
	for _, name := range r.Parts {
		part, err := s.secrets().Find(ctx, name)
		if part == nil {
			return nil, cmp.Or(err, ErrLost)
		}
		packed.Write(part.Data[partKey])
	}
	plain, err := gzip.NewReader(&packed)
	if err != nil {
		return nil, ErrLost
	}
	text, err := io.ReadAll(io.LimitReader(plain, MaxText))
	if err != nil || Digest(text) != r.Digest {
		return nil, ErrLost
	}
	return text, nil
}

// Result is what a Report led to.
type Result struct {
	Record
	// Replaced is the text that was in force before, if this report put an end to that.
	Replaced []byte
}

// Report tells the cluster which copy of a file this node has, or with nil that it has none.
func (s Store) Report(ctx context.Context, name string, c *Copy) (result Result, err error) {
	for range tries {
		if result, err = s.report(ctx, name, c); !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			break
		}
	}
	return result, err
}

func (s Store) report(ctx context.Context, name string, c *Copy) (result Result, err error) {
	index, err := s.Index(ctx)
	if err != nil {
		return result, err
	}
	old := index.Files[name]
	oldText, err := s.Text(ctx, old)
	lost := errors.Is(err, ErrLost)
	if err != nil && !lost {
		return result, err
	}
	result.Record = old.With(s.Node, c, s.Now())
	store := c != nil && result.Digest == Digest(c.Text) && (result.Digest != old.Digest || lost)
	if !store && result.Digest == old.Digest && maps.Equal(result.Copies, old.Copies) {
		return result, nil
	}
	if store {
		// Write the text first, so that the index never names a missing part.
		if result.Parts, err = s.writeParts(ctx, c.Text); err != nil {
			return result, err
		}
	}
	if index.Files[name] = result.Record; len(result.Copies) == 0 {
		delete(index.Files, name)
	}
	err = s.writeIndex(ctx, index)
	// Only a 4xx status proves that the index was not written.
	if store && kube.StatusCode(err)/100 == 4 {
		s.removeParts(ctx, result.Parts)
	} else if err == nil && !slices.Equal(result.Parts, old.Parts) {
		s.removeParts(ctx, old.Parts)
		result.Replaced = oldText
	}
	return result, err
}

func newSecret(name, key string, data []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceSystem},
		Type:       "hyperkube/site", Data: map[string][]byte{key: data},
	}
}

// writeIndex is refused with a conflict if the index has changed since it was read.
func (s Store) writeIndex(ctx context.Context, index *Index) error {
	data, err := json.Marshal(index)
	if err != nil {
		return err
	}
	secret := newSecret(indexName, indexKey, data)
	if secret.ResourceVersion = index.version; index.version == "" {
		_, err = s.secrets().Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = s.secrets().Update(ctx, secret, metav1.UpdateOptions{})
	}
	return err
}

func (s Store) writeParts(ctx context.Context, text []byte) (names []string, err error) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err = w.Write(text)
	if err := errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	for part := range slices.Chunk(packed.Bytes(), partSize) {
		// No name is used twice, so no node can remove a part that another has just written.
		name := indexName + "-" + strings.ToLower(rand.Text()[:12])
		if _, err := s.secrets().Create(ctx, newSecret(name, partKey, part), metav1.CreateOptions{}); err != nil {
			s.removeParts(ctx, names)
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

func (s Store) removeParts(ctx context.Context, names []string) {
	for _, name := range names {
		_ = s.secrets().Remove(ctx, name) // A leftover part is never read.
	}
}
