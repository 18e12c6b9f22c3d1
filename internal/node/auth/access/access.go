// Package access gives each kubeconfig from `node kubeconfig` its rights by a binding of its own. Kubernetes cannot
// revoke a certificate, so the certificate alone gives none, and deleting the binding revokes it.
package access

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
)

const (
	// key is the label of each binding, and the annotation that holds its Grant.
	key    = "hyperkube/kubeconfig"
	prefix = "hyperkube:kubeconfig:"
	format = 1
)

// Grant is one kubeconfig's rights.
type Grant struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	// User is "" for the administrator.
	User    string    `json:"user,omitempty"`
	Groups  []string  `json:"groups,omitempty"`
	Expires time.Time `json:"expires"`
	// CA is the key identifier of the one that signed the certificate.
	CA []byte `json:"ca,omitempty"`
}

// New returns a grant that is not stored yet.
func New(user string, groups []string, expires time.Time, ca []byte) Grant {
	return Grant{
		CA: ca, Format: format, ID: strings.ToLower(rand.Text()[:10]), User: user, Groups: groups, Expires: expires.UTC().Truncate(time.Second),
	}
}

func (g Grant) name() string { return prefix + g.ID }

// Holder returns whom the certificate names. The administrator keeps its name, and gets its rights by a group.
// Any other is a user of its own, which may only act as the one that was asked for.
func (g Grant) Holder() pki.User {
	if g.User == "" {
		return pki.User{Name: pki.AdminUser, Groups: []string{g.name()}}
	}
	return pki.User{Name: g.name()}
}

func (g Grant) role() *rbacv1.ClusterRole {
	actAs := func(resource string, names ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{Verbs: []string{"impersonate"}, APIGroups: []string{""}, Resources: []string{resource}, ResourceNames: names}
	}
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: g.name()}, Rules: []rbacv1.PolicyRule{actAs("users", g.User)}}
	// A rule with no names would allow every group.
	if len(g.Groups) > 0 {
		role.Rules = append(role.Rules, actAs("groups", g.Groups...))
	}
	return role
}

// Store gives the rights.
func (g Grant) Store(ctx context.Context, admin *kube.Client) error {
	text, err := json.Marshal(g)
	if err != nil {
		return err
	}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: g.name(), Labels: map[string]string{key: g.ID}, Annotations: map[string]string{key: string(text)}},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: g.name()},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: g.name()}},
	}
	if g.User == "" {
		binding.RoleRef.Name, binding.Subjects[0].Kind = "cluster-admin", rbacv1.GroupKind
	}
	// The binding comes first, since List finds a grant by it.
	if err := admin.ApplyObject(ctx, binding); err != nil || g.User == "" {
		return err
	}
	return admin.ApplyObject(ctx, g.role())
}

// Revoke takes the rights away.
func (g Grant) Revoke(ctx context.Context, admin *kube.Client) error {
	if err := admin.RemoveObject(ctx, g.role()); err != nil {
		return err
	}
	return admin.RemoveObject(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: g.name()}})
}

// List returns the grants, the first to expire first.
func List(ctx context.Context, admin *kube.Client) ([]Grant, error) {
	bindings, _, err := kube.Of[rbacv1.ClusterRoleBinding](admin, "").AllMetadata(ctx, metav1.ListOptions{LabelSelector: key})
	grants := []Grant{}
	for _, binding := range bindings {
		var g Grant
		if json.Unmarshal([]byte(binding.Annotations[key]), &g) != nil || g.Format != format || g.name() != binding.Name {
			return nil, fmt.Errorf("the ClusterRoleBinding %s is damaged, or of a later release; deleting it revokes that kubeconfig", binding.Name)
		}
		grants = append(grants, g)
	}
	slices.SortFunc(grants, func(a, b Grant) int { return a.Expires.Compare(b.Expires) })
	return grants, err
}

// KeepOnly revokes the grants of any CA but this one. After a rotation they would be listed, and no longer work.
func KeepOnly(ctx context.Context, admin *kube.Client, ca []byte) error {
	grants, err := List(ctx, admin)
	for _, g := range grants {
		if !bytes.Equal(g.CA, ca) {
			err = errors.Join(err, g.Revoke(ctx, admin))
		}
	}
	return err
}
