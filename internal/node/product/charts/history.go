package charts

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Helm keeps each revision of a release in a Secret. They are read here without Helm, since a release
// that has no charts has no Helm, and must still be able to end what a newer one left pending.

// Helm's statuses. Three more start with "pending-".
const (
	deployed        = "deployed"
	superseded      = "superseded"
	failed          = "failed"
	uninstalled     = "uninstalled"
	uninstalling    = "uninstalling"
	pendingRollback = "pending-rollback"
)

const (
	revisionKey = "release"
	// maxRevision limits what a revision's Secret may unpack to.
	maxRevision = 64 << 20
)

// revision is what the labels of its Secret say.
type revision struct {
	number         int
	status, secret string
	created        time.Time
}

func (r revision) isPending() bool {
	return strings.HasPrefix(r.status, "pending-") || r.status == uninstalling
}

// history is a release's revisions, the oldest first.
type history []revision

// last returns the zero revision for a release that has none.
func (h history) last() revision {
	if len(h) == 0 {
		return revision{}
	}
	return h[len(h)-1]
}

// installed returns the number of the latest revision that was applied whole, or 0 if there is none since an uninstall.
// A deployed one comes first: when a rollback fails, Helm marks the revision before it superseded, even one that had failed.
func (h history) installed() (number int) {
	for _, r := range slices.Backward(h) {
		switch r.status {
		case deployed:
			return r.number
		case superseded:
			number = max(number, r.number)
		case uninstalled:
			return number
		}
	}
	return number
}

func (h history) has(number int) bool {
	return slices.ContainsFunc(h, func(r revision) bool { return r.number == number })
}

func (c *cluster) history(ctx context.Context, of release) (h history, err error) {
	secrets, _, err := c.api.Secrets(of.Namespace).AllMetadata(ctx, metav1.ListOptions{LabelSelector: "owner=helm,name=" + of.Name})
	for _, secret := range secrets {
		if number, err := strconv.Atoi(secret.Labels["version"]); err == nil {
			h = append(h, revision{number, secret.Labels["status"], secret.Name, secret.CreationTimestamp.Time})
		}
	}
	slices.SortFunc(h, func(a, b revision) int { return cmp.Compare(a.number, b.number) })
	return h, err
}

// content is the part of a revision that is needed here.
type content struct {
	Info     struct{ Description string }
	Config   json.RawMessage
	Manifest string
	Hooks    []struct{ Manifest string }
}

func (c *cluster) content(ctx context.Context, of release, r revision) (read content, err error) {
	secret, err := c.api.Secrets(of.Namespace).Get(ctx, r.secret, metav1.GetOptions{})
	if err == nil {
		err = decodeRevision(secret, &read)
	}
	return read, err
}

func decodeRevision(secret *corev1.Secret, into any) error {
	plain, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data[revisionKey])))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(plain, maxRevision)).Decode(into)
	}
	if err != nil {
		return fmt.Errorf("Helm's Secret %s/%s is damaged; delete it", secret.Namespace, secret.Name) //nolint:staticcheck // Helm is a name.
	}
	return nil
}

// endPending ends an operation that was interrupted, after which Helm refuses every other. It returns the history as it is then.
// It removes a rollback that was interrupted or has failed, unless its number is keep or lower.
func (c *cluster) endPending(ctx context.Context, of release, keep int) (h history, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		if h, err = c.history(ctx, of); err != nil {
			return err
		}
		isRollback := h.last().status == pendingRollback
		if h.last().status == failed {
			read, err := c.content(ctx, of, h.last())
			if err != nil {
				return err
			}
			isRollback = strings.HasPrefix(read.Info.Description, "Rollback ")
		}
		secrets := c.api.Secrets(of.Namespace)
		switch {
		case isRollback && h.last().number > keep:
			// The next rollback removes the objects of the latest revision, which must be the one that failed.
			err = secrets.Remove(ctx, h.last().secret)
		case !h.last().isPending():
			return nil
		default:
			var secret *corev1.Secret
			if secret, err = secrets.Get(ctx, h.last().secret, metav1.GetOptions{}); err == nil {
				err = markFailed(secret)
			}
			if err == nil {
				_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
			}
		}
		if err == nil {
			h, err = c.history(ctx, of)
		}
		return err
	})
	return h, err
}

// markFailed changes a revision's status, and keeps every other field as Helm wrote it.
func markFailed(secret *corev1.Secret) (err error) {
	var fields, info map[string]json.RawMessage
	if err := decodeRevision(secret, &fields); err != nil {
		return err
	}
	if err := json.Unmarshal(fields["info"], &info); err != nil || info == nil {
		return fmt.Errorf("the Secret %s/%s has no status; delete it", secret.Namespace, secret.Name)
	}
	info["status"], info["description"] = json.RawMessage(strconv.Quote(failed)), json.RawMessage(`"Interrupted"`)
	if fields["info"], err = json.Marshal(info); err != nil {
		return err
	}
	secret.Labels["status"] = failed
	secret.Data[revisionKey], err = encodeRevision(fields)
	return err
}

func encodeRevision(fields any) ([]byte, error) {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // The level is valid.
	err := errors.Join(json.NewEncoder(w).Encode(fields), w.Close())
	return base64.StdEncoding.AppendEncode(nil, packed.Bytes()), err
}
