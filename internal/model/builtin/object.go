package builtin

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// DigestAnnotation is on every object of ours. It tells it from the operator's, and what it was made from.
const DigestAnnotation = "hyperkube/digest"

const system = metav1.NamespaceSystem

// Object is something to apply to a cluster.
type Object struct {
	// Path is its place in the API, and Digest the value of its DigestAnnotation.
	Path, Digest string
	Body         Body
	// Once says that it is only created, and then left to the operator.
	Once bool
}

// Body is an API object that states its kind.
type Body = interface {
	metav1.Object
	runtime.Object
}

// object gives a body its kind and its digest.
func object(apiVersion, kind string, b Body) Object {
	b.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(apiVersion, kind))
	data, _ := json.Marshal(b) // The API's types have nothing that JSON cannot hold.
	digest := fmt.Sprintf("%.8x", sha256.Sum256(data))
	annotations := b.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[DigestAnnotation] = digest
	b.SetAnnotations(annotations)

	resource, _ := meta.UnsafeGuessKindToResource(b.GetObjectKind().GroupVersionKind())
	place := "/apis/" + apiVersion
	if apiVersion == "v1" {
		place = "/api/v1"
	}
	if b.GetNamespace() != "" {
		place = path.Join(place, "namespaces", b.GetNamespace())
	}
	return Object{Path: path.Join(place, resource.Resource, b.GetName()), Digest: digest, Body: b}
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func configMap(namespace, name string, data map[string]string) Object {
	return object("v1", "ConfigMap", &corev1.ConfigMap{ObjectMeta: named(namespace, name), Data: data})
}

// rule allows some verbs on some resources. Each list has spaces between its words.
func rule(verbs, group, resources string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		Verbs: strings.Fields(verbs), APIGroups: []string{group},
		Resources: strings.Fields(resources), ResourceNames: names,
	}
}

func account(namespace, name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}
}

// identity returns a ServiceAccount that may do this in the whole cluster.
func identity(namespace, name string, rules ...rbacv1.PolicyRule) []Object {
	return append([]Object{object("v1", "ServiceAccount", &corev1.ServiceAccount{ObjectMeta: named(namespace, name)})},
		grant("", name, rules, account(namespace, name))...)
}

const rbac = "rbac.authorization.k8s.io/v1"

// grant returns a role and its binding: in a namespace, or with "" in the whole cluster.
func grant(namespace, name string, rules []rbacv1.PolicyRule, to ...rbacv1.Subject) []Object {
	role := object(rbac, "ClusterRole", &rbacv1.ClusterRole{ObjectMeta: named("", name), Rules: rules})
	if namespace != "" {
		role = object(rbac, "Role", &rbacv1.Role{ObjectMeta: named(namespace, name), Rules: rules})
	}
	return []Object{role, bind(namespace, name, name, to...)}
}

func bind(namespace, name, role string, to ...rbacv1.Subject) Object {
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role}
	if namespace == "" {
		return object(rbac, "ClusterRoleBinding", &rbacv1.ClusterRoleBinding{ObjectMeta: named("", name), RoleRef: ref, Subjects: to})
	}
	ref.Kind = "Role"
	return object(rbac, "RoleBinding", &rbacv1.RoleBinding{ObjectMeta: named(namespace, name), RoleRef: ref, Subjects: to})
}
