package fakeapi

import (
	"cmp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/node/kube"
)

// apply is server-side apply, by the API server's own field manager and schemas.
func (s *Server) apply(r Request, old *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	applied, manager := &unstructured.Unstructured{}, r.Query.Get("fieldManager")
	body, err := yaml.YAMLToJSON(r.Body)
	if err != nil || applied.UnmarshalJSON(body) != nil || manager == "" {
		return nil, apierrors.NewBadRequest("an apply needs a field manager, and an object with apiVersion and kind")
	}
	if _, err := s.decode(r, body); err != nil {
		return nil, err
	}
	live := old
	switch {
	case old == nil && (r.Subresource != "" || applied.GetUID() != ""):
		return nil, apierrors.NewNotFound(r.at.groupResource(), r.Name)
	case old == nil:
		live = &unstructured.Unstructured{}
		live.SetGroupVersionKind(r.at.GroupVersionKind)
	}
	if r.Subresource == "" {
		delete(applied.Object, "status")
	}
	merged, err := fieldManager(r).Apply(live.DeepCopy(), applied, manager, r.Query.Get("force") == "true")
	if kube.StatusCode(err) != 0 {
		return nil, err
	} else if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if body, err = merged.(*unstructured.Unstructured).MarshalJSON(); err != nil {
		return nil, err
	}
	object, err := s.decode(r, body)
	if err != nil {
		return nil, err
	}
	return s.commit(r, old, object)
}

// trackUpdate records who owns the fields that an update changes, once the object has been applied.
func trackUpdate(r Request, old, object *unstructured.Unstructured) *unstructured.Unstructured {
	if old.GetManagedFields() == nil {
		return object
	}
	return fieldManager(r).UpdateNoErrors(old.DeepCopy(), object, cmp.Or(r.Query.Get("fieldManager"), "client")).(*unstructured.Unstructured)
}

func fieldManager(r Request) *managedfields.FieldManager {
	types := managedfields.NewDeducedTypeConverter()
	if kube.Scheme().Recognizes(r.at.GroupVersionKind) {
		types = applyconfigurations.NewTypeConverter(kube.Scheme())
	}
	// It fails only without a type converter.
	manager, _ := managedfields.NewDefaultFieldManager(
		types, oneVersion{}, oneVersion{}, oneVersion{}, r.at.GroupVersionKind, r.at.GroupVersion(), r.Subresource, nil)
	return manager
}

// oneVersion stands in for a scheme in which each kind has one version, and no defaults.
type oneVersion struct{ runtime.ObjectConvertor }

func (oneVersion) ConvertToVersion(in runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return in, nil
}

func (oneVersion) Default(runtime.Object) {}

func (oneVersion) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object, nil
}
