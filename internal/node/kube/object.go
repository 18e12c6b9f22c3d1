package kube

import (
	"context"
	"encoding/json"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
)

// KindOf returns the kind that an object states, or else that of its Go type in the Scheme.
func KindOf(object runtime.Object) schema.GroupVersionKind {
	if kind := object.GetObjectKind().GroupVersionKind(); !kind.Empty() {
		return kind
	}
	kinds, _, err := Scheme().ObjectKinds(object)
	return must(kinds, err)[0]
}

// ResourceOf returns the resource of one of Kubernetes' own kinds. A custom resource may have another plural.
func ResourceOf(kind schema.GroupVersionKind) schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return resource
}

// Describe names an object for a message, such as "DaemonSet kube-system/hyperkube-dns".
func Describe(object Object) string {
	return KindOf(object).Kind + " " + path.Join(object.GetNamespace(), object.GetName())
}

// Metadata returns the client that reads the metadata of any resource.
func (c *Client) Metadata() metadata.Interface {
	return must(metadata.NewForConfigAndClient(c.config, c.http))
}

// Dynamic returns the client for resources that are not in the Scheme.
func (c *Client) Dynamic() dynamic.Interface {
	return must(dynamic.NewForConfigAndClient(c.config, c.http))
}

func (c *Client) metadataOf(object Object) metadata.ResourceInterface {
	return c.Metadata().Resource(ResourceOf(KindOf(object))).Namespace(object.GetNamespace())
}

// FindObject returns the metadata of the cluster's object of this kind and name, or nil if it does not exist.
func (c *Client) FindObject(ctx context.Context, object Object) (*metav1.PartialObjectMetadata, error) {
	found, err := c.metadataOf(object).Get(ctx, object.GetName(), metav1.GetOptions{})
	return found, IgnoreNotFound(err)
}

// GetObject returns the cluster's object of this kind and name, which must be of a type in the Scheme.
func (c *Client) GetObject(ctx context.Context, object Object) (Object, error) {
	kind := KindOf(object)
	found := must(Scheme().New(kind)).(Object)
	return found, c.REST(kind.GroupVersion()).Get().NamespaceIfScoped(object.GetNamespace(), object.GetNamespace() != "").
		Resource(ResourceOf(kind).Resource).Name(object.GetName()).Do(ctx).Into(found)
}

// ApplyObject creates an object, or sets the fields that it has, by server-side apply as FieldManager.
func (c *Client) ApplyObject(ctx context.Context, object Object) error {
	kind, typed := KindOf(object), object.DeepCopyObject()
	typed.GetObjectKind().SetGroupVersionKind(kind)
	body, err := json.Marshal(typed)
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: FieldManager, Force: new(true)}
	_, err = c.metadataOf(object).Patch(ctx, object.GetName(), types.ApplyPatchType, body, options)
	return err
}

// RemoveObject deletes the cluster's object of this kind and name, if it exists.
// If the given object has a UID, it fails with a conflict rather than delete a newer object of that name.
func (c *Client) RemoveObject(ctx context.Context, object Object) error {
	var options metav1.DeleteOptions
	if uid := object.GetUID(); uid != "" {
		options.Preconditions = &metav1.Preconditions{UID: &uid}
	}
	return IgnoreNotFound(c.metadataOf(object).Delete(ctx, object.GetName(), options))
}

// Discover asks the API server which resource serves a kind. It asks once for each group, also if that fails.
func (c *Client) Discover(ctx context.Context, kind schema.GroupVersionKind) (_ metav1.APIResource, found bool) {
	known, asked := c.served.Load(kind.GroupVersion())
	if !asked {
		root := "/apis/"
		if kind.Group == "" {
			root = "/api/"
		}
		var list metav1.APIResourceList
		if body, err := c.Raw(ctx, root+kind.GroupVersion().String()); err == nil && json.Unmarshal(body, &list) != nil {
			list.APIResources = nil
		}
		known, _ = c.served.LoadOrStore(kind.GroupVersion(), list.APIResources)
	}
	for _, resource := range known.([]metav1.APIResource) {
		if resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
			return resource, true
		}
	}
	return metav1.APIResource{}, false
}
