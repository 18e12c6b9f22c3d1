package builtin

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// DigestAnnotation is on every object of ours. It tells it from the operator's, and what it was made from.
const DigestAnnotation = "hyperkube/digest"

const system = metav1.NamespaceSystem

// Object is something to apply to a cluster.
type Object struct {
	// Path is its place in the API, and Digest the value of its DigestAnnotation.
	Path, Digest string
	Body         any
	// Once says that it is the operator's to change, as soon as it is there.
	Once bool
}

type body interface {
	metav1.Object
	GetObjectKind() schema.ObjectKind
}

// object gives a body its kind and its digest.
func object(apiVersion, kind string, b body) Object {
	b.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(apiVersion, kind))
	data, _ := json.Marshal(b) // The API's types have nothing that JSON cannot hold.
	digest := fmt.Sprintf("%.8x", sha256.Sum256(data))
	annotations := b.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[DigestAnnotation] = digest
	b.SetAnnotations(annotations)

	place, plural := "/apis/"+apiVersion, strings.ToLower(kind)+"s"
	if apiVersion == "v1" {
		place = "/api/v1"
	}
	if strings.HasSuffix(kind, "s") {
		plural = strings.ToLower(kind) + "es"
	} else if stem, found := strings.CutSuffix(kind, "y"); found {
		plural = strings.ToLower(stem) + "ies"
	}
	if b.GetNamespace() != "" {
		place = path.Join(place, "namespaces", b.GetNamespace())
	}
	return Object{Path: path.Join(place, plural, b.GetName()), Digest: digest, Body: b}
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
