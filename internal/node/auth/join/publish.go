package join

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/kube"
)

const (
	systemNamespace = metav1.NamespaceSystem
	publicNamespace = metav1.NamespacePublic
	clusterInfoName = "cluster-info"
	getNodes        = "hyperkube:get-nodes"
)

// Published returns the roles that administrators and nodes need, and the ConfigMap with the cluster's CA.
func Published(server string, caPEM []byte) ([]kube.Object, error) {
	info, err := kube.Kubeconfig{Server: server, CA: caPEM}.Encode()
	if err != nil {
		return nil, err
	}
	const csr = "system:certificates.k8s.io:certificatesigningrequests:"
	objects := []kube.Object{
		clusterBinding("cluster-admins", "cluster-admin", subject(rbacv1.GroupKind, "kubeadm:cluster-admins")),
		clusterBinding("apiserver-kubelet-client", "system:kubelet-api-admin", subject(rbacv1.UserKind, "kube-apiserver-kubelet-client")),
		// A token may ask for a certificate. The control planes' approver decides, since RBAC cannot see the name.
		clusterBinding("kubelet-bootstrap", "system:node-bootstrapper", subject(rbacv1.GroupKind, group)),
		clusterBinding("approve-renewals", csr+"selfnodeclient", subject(rbacv1.GroupKind, "system:nodes")),
		// A joining node looks whether its name is taken, as with kubeadm.
		&rbacv1.ClusterRole{
			ObjectMeta: named("", getNodes),
			Rules:      []rbacv1.PolicyRule{{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"nodes"}}},
		},
		clusterBinding("get-nodes", getNodes, subject(rbacv1.GroupKind, group)),
		&corev1.ConfigMap{
			ObjectMeta: named(publicNamespace, clusterInfoName),
			Data:       map[string]string{"kubeconfig": string(info), proxiersKey: "true"},
		},
	}
	return append(objects, mayRead(publicNamespace, "configmaps", clusterInfoName,
		subject(rbacv1.UserKind, "system:anonymous"), subject(rbacv1.GroupKind, group))...), nil
}

// IsPublished reports whether the cluster has all that Publish would apply.
func IsPublished(ctx context.Context, admin *kube.Client, server string, caPEM []byte) bool {
	objects, err := Published(server, caPEM)
	return err == nil && !slices.ContainsFunc(objects, func(want kube.Object) bool {
		have, err := admin.GetObject(ctx, want)
		// DeepDerivative ignores the fields that we leave unset, except for a time.
		have.SetCreationTimestamp(metav1.Time{})
		return err != nil || !equality.Semantic.DeepDerivative(want, have)
	})
}

// Publish applies what administrators and joining nodes need.
func Publish(ctx context.Context, admin *kube.Client, server string, caPEM []byte) error {
	objects, err := Published(server, caPEM)
	if err != nil {
		return err
	}
	return applyAll(ctx, admin, objects)
}

// kubeadmRights lets ownGroup do what `kubeadm join` needs, except have its requests approved.
func kubeadmRights() []kube.Object {
	who := subject(rbacv1.GroupKind, ownGroup)
	return slices.Concat([]kube.Object{
		clusterBinding("kubeadm-kubelet-bootstrap", "system:node-bootstrapper", who),
		clusterBinding("kubeadm-get-nodes", "kubeadm:get-nodes", who),
	}, mayRead(systemNamespace, "configmaps", "kubeadm-config", who), mayRead(systemNamespace, "configmaps", "kubelet-config", who),
		mayRead(systemNamespace, "configmaps", "kube-proxy", who),
		// It is encrypted, with the key that `kubeadm join --certificate-key` is given.
		mayRead(systemNamespace, "secrets", "kubeadm-certs", who))
}

func applyAll(ctx context.Context, admin *kube.Client, objects []kube.Object) error {
	for _, each := range objects {
		if err := admin.ApplyObject(ctx, each); err != nil {
			return fmt.Errorf("applying the %s: %w", kube.Describe(each), err)
		}
	}
	return nil
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func subject(kind, name string) rbacv1.Subject {
	return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
}

func clusterBinding(name, role string, to ...rbacv1.Subject) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		ObjectMeta: named("", "hyperkube:"+name),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role}, Subjects: to,
	}
}

// mayRead lets subjects get one object, and do nothing else.
func mayRead(namespace, resource, target string, who ...rbacv1.Subject) []kube.Object {
	meta := named(namespace, "hyperkube:read-"+target)
	rule := rbacv1.PolicyRule{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{resource}, ResourceNames: []string{target}}
	return []kube.Object{
		&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{rule}},
		&rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: meta.Name}, Subjects: who},
	}
}
