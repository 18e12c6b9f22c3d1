package fakeapi

import (
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"hyperpack/internal/node/kube"
)

type kind struct {
	schema.GroupVersionKind
	resource   string
	namespaced bool
}

var clusterScoped = strings.Fields(`Node Namespace PersistentVolume StorageClass CSIDriver CSINode VolumeAttachment IngressClass
	ClusterRole ClusterRoleBinding CertificateSigningRequest ServiceCIDR IPAddress ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding
	MutatingAdmissionPolicy MutatingAdmissionPolicyBinding ValidatingWebhookConfiguration MutatingWebhookConfiguration`)

// selectable holds the fields that a kind can be selected by, besides its name and namespace.
var selectable = map[string][]string{
	"Pod":                       {"spec.nodeName", "status.phase", "status.podIP", "spec.serviceAccountName"},
	"Secret":                    {"type"},
	"Service":                   {"spec.type", "spec.clusterIP"},
	"CertificateSigningRequest": {"spec.signerName"},
	"Event":                     {"type", "reason", "involvedObject.kind", "involvedObject.namespace", "involvedObject.name", "involvedObject.uid"},
}

// immutable holds the fields of a kind that cannot change once they are set.
var immutable = map[string][]string{
	"Deployment": {"spec.selector"}, "DaemonSet": {"spec.selector"}, "StatefulSet": {"spec.selector"}, "Job": {"spec.selector"},
	"RoleBinding": {"roleRef"}, "ClusterRoleBinding": {"roleRef"},
	"Service": {"spec.clusterIP", "spec.loadBalancerClass"}, "Secret": {"type"}, "Node": {"spec.podCIDRs"}, "Pod": {"spec.nodeName"},
	"PersistentVolume":          {"spec.hostPath", "spec.local"},
	"StorageClass":              {"provisioner", "parameters", "volumeBindingMode"},
	"CertificateSigningRequest": {"spec"},
}

var knownKinds = sync.OnceValue(func() []kind {
	kinds := []kind{
		{schema.FromAPIVersionAndKind("apiregistration.k8s.io/v1", "APIService"), "apiservices", false},
		{schema.FromAPIVersionAndKind("apiextensions.k8s.io/v1", "CustomResourceDefinition"), "customresourcedefinitions", false},
		{schema.FromAPIVersionAndKind("metrics.k8s.io/v1beta1", "NodeMetrics"), "nodes", false},
		{schema.FromAPIVersionAndKind("policy/v1", "PodDisruptionBudget"), "poddisruptionbudgets", true},
	}
	for gvk, goType := range kube.Scheme().AllKnownTypes() {
		if reflect.PointerTo(goType).Implements(reflect.TypeFor[Object]()) {
			kinds = append(kinds, kind{gvk, kube.ResourceOf(gvk).Resource, !slices.Contains(clusterScoped, gvk.Kind)})
		}
	}
	return kinds
})

// location is what an API path names. A list has no name.
type location struct {
	kind
	namespace, name, subresource string
}

func (l location) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: l.Group, Resource: l.resource}
}

// path is that of the object or the list, without the subresource.
func (l location) path() string {
	root := "/apis/" + l.GroupVersion().String()
	if l.Group == "" {
		root = "/api/" + l.Version
	}
	if l.namespace != "" {
		root += "/namespaces/" + l.namespace
	}
	return path.Join(root, l.resource, l.name)
}

func (s *Server) locate(path string) (at location, ok bool) {
	var group schema.GroupVersion
	parts := strings.Split(strings.TrimPrefix(path, "/"), "/")
	switch {
	case len(parts) > 2 && parts[0] == "api":
		group.Version, parts = parts[1], parts[2:]
	case len(parts) > 3 && parts[0] == "apis":
		group.Group, group.Version, parts = parts[1], parts[2], parts[3:]
	default:
		return at, false
	}
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" {
		at.namespace, parts = parts[1], parts[2:]
	}
	i := slices.IndexFunc(s.kinds, func(k kind) bool { return k.resource == parts[0] && k.GroupVersion() == group })
	if i < 0 {
		return at, false
	}
	if at.kind = s.kinds[i]; len(parts) > 1 {
		at.name, at.subresource = parts[1], strings.Join(parts[2:], "/")
	}
	if at.namespaced {
		return at, at.namespace != "" || at.name == ""
	}
	return at, at.namespace == ""
}

func (s *Server) pathOf(object Object) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	gvk := kube.KindOf(object)
	i := slices.IndexFunc(s.kinds, func(k kind) bool { return k.GroupVersionKind == gvk })
	if i < 0 {
		s.t.Errorf("fakeapi: %s is not a known kind; Define it", gvk)
		return ""
	}
	return location{kind: s.kinds[i], namespace: object.GetNamespace(), name: object.GetName()}.path()
}
