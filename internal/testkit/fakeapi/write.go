package fakeapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	"hyperpack/internal/node/kube"
)

var initialNamespaces = []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease}

// empty returns the Go type of a kind, where the scheme has one.
func (k kind) empty() Object {
	if typed, err := kube.Scheme().New(k.GroupVersionKind); err == nil {
		return typed.(Object)
	}
	return &unstructured.Unstructured{}
}

// decode reads a body. A real server drops an unknown field with a warning, which would hide a typo.
func (s *Server) decode(r Request, body []byte) (*unstructured.Unstructured, error) {
	typed, object := r.at.empty(), &unstructured.Unstructured{}
	unknown, err := strictjson.UnmarshalStrict(body, typed)
	if len(unknown) > 0 {
		return nil, s.unmodelled(r, errors.Join(unknown...).Error())
	}
	if secret, ok := typed.(*corev1.Secret); ok {
		for key, text := range secret.StringData {
			if secret.Data == nil {
				secret.Data = map[string][]byte{}
			}
			secret.Data[key] = []byte(text)
		}
		secret.StringData = nil
	}
	if err := errors.Join(err, convert(typed, &object.Object)); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if namespace := object.GetNamespace(); namespace != "" && namespace != r.Namespace && r.at.namespaced ||
		r.at.name != "" && object.GetName() != r.at.name || object.GetKind() != "" && object.GetKind() != r.at.Kind {
		return nil, apierrors.NewBadRequest("the object's kind, namespace or name is not that of the URL")
	}
	object.SetGroupVersionKind(r.at.GroupVersionKind)
	object.SetNamespace(r.Namespace)
	return object, nil
}

func (s *Server) create(r Request) (*unstructured.Unstructured, error) {
	object, err := s.decode(r, r.Body)
	if err != nil {
		return nil, err
	}
	if object.GetName() == "" && object.GetGenerateName() != "" {
		object.SetName(fmt.Sprintf("%s%05d", object.GetGenerateName(), len(s.history)))
	}
	if r.at.name = object.GetName(); s.objects[r.at.path()] != nil {
		return nil, apierrors.NewAlreadyExists(r.at.groupResource(), object.GetName())
	}
	if object.GetResourceVersion() != "" {
		return nil, apierrors.NewBadRequest("resourceVersion should not be set on objects to be created")
	}
	return s.commit(r, nil, object)
}

func (s *Server) update(r Request, old *unstructured.Unstructured, body []byte) (*unstructured.Unstructured, error) {
	object, err := s.decode(r, body)
	if err != nil {
		return nil, err
	}
	if r.at.Kind == "Lease" && r.Verb == "update" && object.GetResourceVersion() == "" {
		return nil, invalid(r, field.Required(field.NewPath("metadata", "resourceVersion"), "must be specified for an update"))
	}
	return s.commit(r, old, trackUpdate(r, old, object))
}

func (s *Server) patch(r Request, old *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	body, err := json.Marshal(old.Object)
	if err != nil {
		return nil, err
	}
	switch types.PatchType(r.Header.Get("Content-Type")) {
	case types.MergePatchType:
		body, err = jsonpatch.MergePatch(body, r.Body)
	case types.JSONPatchType:
		var patch jsonpatch.Patch
		if patch, err = jsonpatch.DecodePatch(r.Body); err == nil {
			if body, err = patch.Apply(body); err != nil {
				return nil, StatusError(http.StatusUnprocessableEntity)
			}
		}
	case types.StrategicMergePatchType:
		if !kube.Scheme().Recognizes(r.at.GroupVersionKind) {
			return nil, StatusError(http.StatusUnsupportedMediaType)
		}
		body, err = strategicpatch.StrategicMergePatch(body, r.Body, r.at.empty())
	default:
		return nil, StatusError(http.StatusUnsupportedMediaType)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return s.update(r, old, body)
}

// commit checks a write and stores it. old is nil for a creation.
func (s *Server) commit(r Request, old, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if old == nil {
		if r.Namespace != "" && !slices.Contains(initialNamespaces, r.Namespace) && s.objects["/api/v1/namespaces/"+r.Namespace] == nil {
			return nil, apierrors.NewNotFound(corev1.Resource("namespaces"), r.Namespace)
		}
		old = &unstructured.Unstructured{Object: map[string]any{}}
		if r.at.Kind == "Node" { // A kubelet registers with its status.
			old.Object["status"] = object.Object["status"]
		}
	} else if err := preconditions(r, old, object.GetUID(), object.GetResourceVersion()); err != nil {
		return nil, err
	}
	object = keepOwnedFields(r, old, object)
	if problems := validate(r, old, object); len(problems) > 0 {
		return nil, invalid(r, problems...)
	}
	typed := r.at.empty()
	if err := convert(object.Object, typed); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if s.Mutate != nil {
		s.Mutate(r, typed)
	}
	if object = new(unstructured.Unstructured); r.Query.Has("dryRun") {
		return object, convert(typed, &object.Object)
	}
	if err := convert(typed, &object.Object); err != nil {
		return nil, err
	}
	if object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 && len(old.GetFinalizers()) > 0 {
		s.remove(r.at.path())
		return object, nil
	}
	return s.store(r.at.path(), object), nil
}

// keepOwnedFields undoes what this request may not change: only a subresource writes the status, and it writes no spec.
func keepOwnedFields(r Request, old, object *unstructured.Unstructured) *unstructured.Unstructured {
	owner := "status"
	if r.Subresource != "" {
		owner = "spec"
	}
	if delete(object.Object, owner); old.Object[owner] != nil {
		object.Object[owner] = old.Object[owner]
	}
	object.SetUID(old.GetUID())
	object.SetCreationTimestamp(old.GetCreationTimestamp())
	object.SetDeletionTimestamp(old.GetDeletionTimestamp())
	if object.SetGeneration(old.GetGeneration()); !reflect.DeepEqual(old.Object["spec"], object.Object["spec"]) {
		object.SetGeneration(old.GetGeneration() + 1)
	}
	return object
}

func preconditions(r Request, old *unstructured.Unstructured, uid types.UID, version string) error {
	if uid != "" && uid != old.GetUID() || version != "" && version != old.GetResourceVersion() {
		return apierrors.NewConflict(r.at.groupResource(), r.Name, errors.New("the object has been modified"))
	}
	return nil
}

func validate(r Request, old, object *unstructured.Unstructured) field.ErrorList {
	checkName := validation.NameIsDNSSubdomain
	if r.at.Group == rbacv1.GroupName || r.at.Kind == "CertificateSigningRequest" || r.at.Kind == "Event" {
		checkName = func(string, bool) []string { return nil }
	}
	problems := validation.ValidateObjectMetaAccessor(object, r.at.namespaced, checkName, field.NewPath("metadata"))
	for _, name := range immutable[r.at.Kind] {
		before, set, _ := unstructured.NestedFieldNoCopy(old.Object, strings.Split(name, ".")...)
		after, _, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(name, ".")...)
		if set && before != nil && !reflect.DeepEqual(before, after) {
			problems = append(problems, field.Invalid(field.NewPath(name), after, "field is immutable"))
		}
	}
	var secret corev1.Secret
	if r.at.Kind == "Secret" && convert(object.Object, &secret) == nil {
		if size := len(slices.Concat(slices.Collect(maps.Values(secret.Data))...)); size > corev1.MaxSecretSize {
			problems = append(problems, field.TooLong(field.NewPath("data"), "", corev1.MaxSecretSize))
		}
	}
	return problems
}

func invalid(r Request, problems ...*field.Error) error {
	return apierrors.NewInvalid(r.at.GroupKind(), r.Name, problems)
}

func (s *Server) delete(r Request, old *unstructured.Unstructured) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(types.UID), ResourceVersion: new(string)}}
	if len(r.Body) > 0 && json.Unmarshal(r.Body, &options) != nil {
		return apierrors.NewBadRequest("the body is not DeleteOptions")
	}
	if err := preconditions(r, old, *options.Preconditions.UID, *options.Preconditions.ResourceVersion); err != nil || len(options.DryRun) > 0 {
		return err
	}
	if len(old.GetFinalizers()) > 0 {
		if marked := old.DeepCopy(); old.GetDeletionTimestamp() == nil {
			marked.SetDeletionTimestamp(new(metav1.NewTime(s.Now())))
			s.store(r.at.path(), marked)
		}
		return nil
	}
	for _, path := range slices.Sorted(maps.Keys(s.objects)) {
		if r.at.Kind == "Namespace" && s.objects[path].GetNamespace() == r.Name {
			s.remove(path)
		}
	}
	s.remove(r.at.path())
	return nil
}
