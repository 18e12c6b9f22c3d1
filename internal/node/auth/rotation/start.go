package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/encryption"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	// keysLabel is on each Secret with sealed keys, also on one that a killed command has left.
	keysLabel = "hyperkube/rotation-keys"
	keysField = "keys"
)

func (r *Rotation) secretName() string { return objectName + "-" + r.ID }

// Check returns the reason, if there is one, why this control plane cannot start a rotation.
func Check(ctx context.Context, m *machine.Machine, admin *kube.Client, targets []Target) error {
	r := &Rotation{Targets: targets}
	if err := r.checkControlPlane(m); err != nil {
		return err
	}
	nodes, err := admin.Nodes().All(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var unable []string
	for _, node := range nodes {
		if says := node.Labels[Label]; says == "" || says != node.Labels[kube.ReleaseLabel] {
			unable = append(unable, node.Name)
		}
	}
	if len(unable) > 0 {
		return fmt.Errorf("these nodes run an earlier release, are kubeadm's, or have not finished set-up: %s; "+
			"upgrade them, or take them out with `hyperkube node remove`", strings.Join(unable, ", "))
	}
	return r.checkEncryption(nodes)
}

// checkEncryption refuses to go on while the control planes store Secrets in different ways. One that made its key
// later would derive it from another service-account key than the others.
func (r *Rotation) checkEncryption(nodes []corev1.Node) error {
	if !r.Has(SecretsKey) && !r.Has(ServiceAccountKey) {
		return nil
	}
	var first *encryption.Stage
	for _, node := range nodes {
		if !isControlPlane(node) {
			continue
		}
		stage := encryption.Stage(node.Labels[encryption.Label])
		if first == nil {
			first = &stage
		}
		if stage != *first || !slices.Contains([]encryption.Stage{"", encryption.Encrypted, encryption.Plain}, stage) {
			return errors.New("a change of KUBE_ENCRYPT_SECRETS is not finished; " +
				"run `hyperkube node configure` on each control plane until it no longer warns")
		}
	}
	return nil
}

// checkControlPlane refuses keys that are the operator's.
func (r *Rotation) checkControlPlane(m *machine.Machine) error {
	if r.Has(SecretsKey) {
		if file, given := state.ServerFlags(m, component.APIServer).Lookup(render.EncryptionFlag); given && file != component.EncryptionFile {
			return ownFlag(component.APIServer, render.EncryptionFlag)
		} else if err := encryption.CheckRotatable(m); err != nil {
			return err
		}
	}
	for _, server := range component.Servers() {
		running := state.ServerFlags(m, server.Name)
		for _, flag := range server.Server.Flags {
			target := CA
			if flag.Value == accountKey || flag.Value == accountPublicKeys {
				target = ServiceAccountKey
			}
			now, _ := running.Lookup(flag.Name)
			if r.Has(target) && strings.HasPrefix(flag.Value, component.PKIDir+"/") && now != flag.Value && now != component.SigningCAFile {
				return ownFlag(server.Name, flag.Name)
			}
		}
	}
	if !r.Has(CA) {
		return nil
	}
	for _, flag := range state.ServerFlags(m, component.ControllerManager) {
		if strings.HasPrefix(flag.Name, "cluster-signing-kube") {
			return ownFlag(component.ControllerManager, flag.Name)
		}
	}
	for _, name := range caNames {
		for _, ca := range pki.Certificates(m.Text(certFile(name))) {
			if !pki.IsKubeadms(ca) {
				return fmt.Errorf("%s holds a CA of your own, %s, and hyperkube cannot make its successor; "+
					"replace it yourself, or rotate only the other keys", certFile(name), ca.Subject)
			}
		}
	}
	return nil
}

func ownFlag(server, flag string) error {
	return fmt.Errorf("%s has your own --%s, so that key is yours to rotate; leave it out, or remove the flag", server, flag)
}

// Start begins a rotation that has passed Check. last is what Read returned before that.
func Start(ctx context.Context, m *machine.Machine, admin *kube.Client, targets []Target, last *Rotation) (*Rotation, error) {
	r, keys, err := generate(m, targets)
	if err != nil {
		return nil, err
	}
	if last != nil {
		r.version = last.version
	}
	sealed, err := r.seal(m, keys)
	if err != nil {
		return nil, err
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: r.secretName(), Labels: map[string]string{keysLabel: "true"}},
		Data:       map[string][]byte{keysField: sealed},
	}
	for _, object := range append(readers(), secret) {
		if err := admin.ApplyObject(ctx, object); err != nil {
			return nil, fmt.Errorf("applying the %s: %w", kube.Describe(object), err)
		}
	}
	// A control plane's token holds the old keys, and any token names the old CA.
	if err := join.DeleteTokens(ctx, admin, r.Has(CA)); err != nil {
		return nil, fmt.Errorf("deleting the join tokens: %w", err)
	}
	// Nothing happens on any node before this write.
	if err = r.store(ctx, admin); apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil, errors.Join(errors.New("another rotation has just started; wait for it with `hyperkube node rotate`"),
			admin.RemoveObject(ctx, secret))
	}
	return r, err
}

// readers lets nodes read the ConfigMap.
func readers() []kube.Object {
	meta := metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: objectName}
	return []kube.Object{
		&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{
			Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{objectName},
		}}},
		&rbacv1.RoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: objectName},
			Subjects: []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: "system:nodes"}},
		},
	}
}
