package charts

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The record is a Secret, since it holds digests of the site's values and lines of a pod's log.
const (
	recordName   = "hyperkube-product"
	recordKey    = "product.json"
	recordFormat = 1
)

// record is what the cluster knows of its product.
type record struct {
	Format int `json:"format"`
	// Running is the last version that passed the verdict. Previous is the one before it, until the cluster goes back to that.
	Running  *version `json:"running,omitempty"`
	Previous *version `json:"previous,omitempty"`
	// Attempt is the change that is under way, or was interrupted. It is also the lock: only its node changes the charts.
	Attempt *attempt `json:"attempt,omitempty"`
	// Failure is the last attempt, if that failed.
	Failure *failure `json:"failure,omitempty"`
	// Declined is the ID of a version that the nodes have, but that a rollout has taken the charts back from.
	Declined string `json:"declined,omitempty"`
	// Left lists the Helm releases of charts that have left the spec.
	Left []release `json:"left,omitempty"`

	// resourceVersion is the Secret's, and is empty if there is none yet.
	resourceVersion string
}

// version is a product's charts, each with the site's values.
type version struct {
	// ID identifies the product's version and its charts, without the site's values. Name is for messages.
	ID       string    `json:"id"`
	Name     string    `json:"name"`
	Releases []release `json:"releases"`
}

// release is one chart as a Helm release.
type release struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// Chart identifies the archive, the vendor's values and the images. Values identifies the site's values.
	Chart  string `json:"chart"`
	Values string `json:"values,omitempty"`
	// Revision is the one to go back to. It is set in Previous and in an attempt's Changes, where 0 means none.
	// In Running it is set while the chart has failed to go back to it, since Helm's history then shows a bad one as the latest.
	Revision int `json:"revision,omitempty"`
}

type attempt struct {
	To      version   `json:"to"`
	Changes []release `json:"changes"`
	// Node is at work on it. Token tells one run from another, and Beat counts up while that run lives.
	Node  string `json:"node"`
	Token string `json:"token"`
	Beat  int    `json:"beat"`
}

type failure struct {
	Version version `json:"version"`
	Reason  string  `json:"reason"`
	// Count is how often this version has failed in a row, with these values.
	Count int `json:"count"`
}

func (r release) is(other release) bool {
	return r.Name == other.Name && r.Namespace == other.Namespace
}

// find returns the release of this name and namespace, or the zero release. The version may be nil.
func (v *version) find(like release) release {
	if v != nil {
		if i := slices.IndexFunc(v.Releases, like.is); i >= 0 {
			return v.Releases[i]
		}
	}
	return release{}
}

// hasID is false for a nil version.
func (v *version) hasID(id string) bool { return v != nil && v.ID == id }

// failures returns how often this very version has failed in a row.
func (r *record) failures(v version) int {
	if r.Failure == nil || r.Failure.Version.ID != v.ID || !slices.Equal(r.Failure.Version.Releases, v.Releases) {
		return 0
	}
	return r.Failure.Count
}

// releases lists each Helm release that is, or may be, the product's.
func (r *record) releases() (all []release) {
	var lists [][]release
	if r.Running != nil {
		lists = append(lists, r.Running.Releases)
	}
	if r.Attempt != nil {
		lists = append(lists, r.Attempt.To.Releases)
	}
	if r.Failure != nil {
		lists = append(lists, r.Failure.Version.Releases)
	}
	for _, one := range slices.Concat(append(lists, r.Left)...) {
		if !slices.ContainsFunc(all, one.is) {
			all = append(all, one)
		}
	}
	return all
}

// noteReverts records which of the running charts have failed to go back, and which have succeeded.
func (r *record) noteReverts(stuck []release) {
	if r.Running == nil {
		return
	}
	for i, running := range r.Running.Releases {
		if slices.ContainsFunc(r.Attempt.Changes, running.is) {
			r.Running.Releases[i].Revision = (&version{Releases: stuck}).find(running).Revision
		}
	}
}

// commit makes a plan's version the running one.
func (r *record) commit(p plan) {
	to, changes := p.to, p.changes()
	switch {
	case r.Previous.hasID(to.ID):
		// Going forward again must run the upgrade's hooks, so there is no revision to return to.
		r.Previous = nil
	case r.Running != nil && r.Running.ID != to.ID:
		r.Previous = &version{r.Running.ID, r.Running.Name, slices.Clone(r.Running.Releases)}
		for i, old := range r.Previous.Releases {
			r.Previous.Releases[i].Revision = (&version{Releases: changes}).find(old).Revision
		}
	}
	r.Left = slices.DeleteFunc(r.releases(), func(one release) bool { return slices.ContainsFunc(to.Releases, one.is) })
	r.Running, r.Attempt, r.Failure, r.Declined = &to, nil, nil, p.declined
}

func (c *cluster) readRecord(ctx context.Context) (*record, error) {
	secret, err := c.api.Secrets(metav1.NamespaceSystem).Find(ctx, recordName)
	if secret == nil {
		return &record{Format: recordFormat}, err
	}
	r := &record{resourceVersion: secret.ResourceVersion}
	err = json.Unmarshal(secret.Data[recordKey], r)
	if r.Format > recordFormat {
		return nil, fmt.Errorf("the Secret kube-system/%s has format %d and this program reads format %d; "+
			"use the release that wrote it", recordName, r.Format, recordFormat)
	} else if err != nil || r.Format < 1 {
		return nil, fmt.Errorf("the Secret kube-system/%s is damaged; delete it, and run `hyperkube node configure`", recordName)
	}
	return r, nil
}

// writeRecord is refused if the record has changed since it was read.
func (c *cluster) writeRecord(ctx context.Context, r *record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	secrets, secret := c.api.Secrets(metav1.NamespaceSystem), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: recordName, ResourceVersion: r.resourceVersion},
		Type:       "hyperkube/product", Data: map[string][]byte{recordKey: data},
	}
	if r.resourceVersion == "" {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return err
}
