package join

import (
	"context"
	"fmt"
	"reflect"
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
	secretsPath     = "/api/v1/namespaces/" + systemNamespace + "/secrets/"
	clusterInfoName = "cluster-info"
	clusterInfoPath = "/api/v1/namespaces/" + publicNamespace + "/configmaps/" + clusterInfoName
	accountsPath    = "/api/v1/namespaces/" + systemNamespace + "/serviceaccounts/"
	getNodes        = "hyperkube:get-nodes"
	rbacPath        = "/apis/rbac.authorization.k8s.io/v1/"
)

// object is something to apply, and its path in the API.
type object struct {
	path string
	body any
}

// published returns the roles that administrators and nodes need, and the cluster's CA.
func published(server string, caPEM []byte) ([]object, error) {
	info, err := kube.Kubeconfig{Server: server, CA: caPEM}.Encode()
	if err != nil {
		return nil, err
	}
	const csr = "system:certificates.k8s.io:certificatesigningrequests:"
	objects := []object{
		clusterBinding("cluster-admins", "cluster-admin", subject(rbacv1.GroupKind, "kubeadm:cluster-admins")),
		clusterBinding("apiserver-kubelet-client", "system:kubelet-api-admin", subject(rbacv1.UserKind, "kube-apiserver-kubelet-client")),
		// A token may ask for a certificate. The control planes' approver decides, since RBAC cannot see the name.
		clusterBinding("kubelet-bootstrap", "system:node-bootstrapper", subject(rbacv1.GroupKind, group)),
		clusterBinding("approve-renewals", csr+"selfnodeclient", subject(rbacv1.GroupKind, "system:nodes")),
		// A joining node looks whether its name is taken, as with kubeadm.
		{rbacPath + "clusterroles/" + getNodes, rbacv1.ClusterRole{
			TypeMeta: rbacKind("ClusterRole"), ObjectMeta: named("", getNodes),
			Rules: []rbacv1.PolicyRule{{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"nodes"}}},
		}},
		clusterBinding("get-nodes", getNodes, subject(rbacv1.GroupKind, group)),
		{clusterInfoPath, corev1.ConfigMap{
			TypeMeta: coreKind("ConfigMap"), ObjectMeta: named(publicNamespace, clusterInfoName),
			Data: map[string]string{"kubeconfig": string(info), proxiersKey: "true"},
		}},
	}
	objects = append(objects, mayRead(publicNamespace, "configmaps", clusterInfoName,
		subject(rbacv1.UserKind, "system:anonymous"), subject(rbacv1.GroupKind, group))...)
	return objects, nil
}

// IsPublished reports whether the cluster has all that Publish would apply.
func IsPublished(ctx context.Context, admin *kube.Client, server string, caPEM []byte) bool {
	objects, err := published(server, caPEM)
	return err == nil && !slices.ContainsFunc(objects, func(each object) bool {
		have := reflect.New(reflect.TypeOf(each.body))
		err := admin.Get(ctx, each.path, have.Interface())
		// Of the fields that we leave unset, only a time is not passed over.
		have.Interface().(metav1.Object).SetCreationTimestamp(metav1.Time{})
		return err != nil || !equality.Semantic.DeepDerivative(each.body, have.Elem().Interface())
	})
}

// Publish applies what administrators and joining nodes need.
func Publish(ctx context.Context, admin *kube.Client, server string, caPEM []byte) error {
	objects, err := published(server, caPEM)
	if err != nil {
		return err
	}
	return applyAll(ctx, admin, objects)
}

// kubeadmRights lets ownGroup do what `kubeadm join` needs, short of having its requests approved.
func kubeadmRights() []object {
	who := subject(rbacv1.GroupKind, ownGroup)
	return slices.Concat([]object{
		clusterBinding("kubeadm-kubelet-bootstrap", "system:node-bootstrapper", who),
		clusterBinding("kubeadm-get-nodes", "kubeadm:get-nodes", who),
	}, mayRead(systemNamespace, "configmaps", "kubeadm-config", who), mayRead(systemNamespace, "configmaps", "kubelet-config", who),
		mayRead(systemNamespace, "configmaps", "kube-proxy", who),
		// It is encrypted, with the key that `kubeadm join --certificate-key` is given.
		mayRead(systemNamespace, "secrets", "kubeadm-certs", who))
}

func applyAll(ctx context.Context, admin *kube.Client, objects []object) error {
	for _, each := range objects {
		if err := admin.Apply(ctx, each.path, each.body); err != nil {
			return fmt.Errorf("%s: %w", each.path, err)
		}
	}
	return nil
}

func coreKind(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func rbacKind(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func subject(kind, name string) rbacv1.Subject {
	return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
}

func clusterBinding(name, role string, to rbacv1.Subject) object {
	name = "hyperkube:" + name
	return object{rbacPath + "clusterrolebindings/" + name, rbacv1.ClusterRoleBinding{
		TypeMeta: rbacKind("ClusterRoleBinding"), ObjectMeta: named("", name),
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role}, Subjects: []rbacv1.Subject{to},
	}}
}

// mayRead lets subjects get one object, and do nothing else.
func mayRead(namespace, resource, target string, who ...rbacv1.Subject) []object {
	name, base := "hyperkube:read-"+target, rbacPath+"namespaces/"+namespace
	return []object{
		{base + "/roles/" + name, rbacv1.Role{
			TypeMeta: rbacKind("Role"), ObjectMeta: named(namespace, name),
			Rules: []rbacv1.PolicyRule{{
				Verbs: []string{"get"}, APIGroups: []string{""},
				Resources: []string{resource}, ResourceNames: []string{target},
			}},
		}},
		{base + "/rolebindings/" + name, rbacv1.RoleBinding{
			TypeMeta: rbacKind("RoleBinding"), ObjectMeta: named(namespace, name),
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name}, Subjects: who,
		}},
	}
}
