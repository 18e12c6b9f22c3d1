// Package fakeapi is the one API server for unit tests. It is as strict as a real one about resource versions,
// conflicts, preconditions, names, selectors, paging, watches, patches and server-side apply, and it fails the
// test on a request that it does not model. It has no controllers, defaults, admission or authorization:
// a test supplies those it needs through Intercept and Mutate.
package fakeapi

import (
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"

	"hyperpack/internal/node/kube"
)

// Object is any API object.
type Object = kube.Object

// Reporter is the part of testing.TB that the server fails a test through.
type Reporter interface {
	Errorf(format string, args ...any)
}

// Server is an http.Handler and an http.RoundTripper. Set its fields while no request runs.
type Server struct {
	// Intercept runs before each request, and may use the server, for example to write first and cause a conflict.
	// An error from apierrors is the server's answer. Any other error breaks the connection.
	Intercept func(Request) error
	// Mutate may change an object that a request is about to store, as a controller would a moment later.
	// It must not use the server.
	Mutate func(Request, Object)
	// Version is what /version reports.
	Version string
	// PageSize, if not 0, makes pages shorter than a client asks for, which a real server may do.
	PageSize int
	// Now gives objects their timestamps.
	Now func() time.Time

	t        Reporter
	mutex    sync.Mutex
	kinds    []kind
	handlers map[string]http.Handler
	// objects are keyed by path. A stored object is never changed, only replaced.
	objects map[string]*unstructured.Unstructured
	// history[i] made resource version i+1. Versions before compacted can no longer be watched or paged from.
	history   []change
	compacted int
	changed   chan struct{}
	pages     []page
	requests  []Request
}

// change has no old object for a creation, and no new one for a deletion.
type change struct {
	path     string
	old, new *unstructured.Unstructured
}

// For returns a server with these objects. The namespaces that every cluster has need not be among them.
func For(t Reporter, objects ...Object) *Server {
	s := &Server{
		t: t, Version: "v1.37.2", Now: func() time.Time { return time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) },
		kinds: slices.Clone(knownKinds()), handlers: map[string]http.Handler{},
		objects: map[string]*unstructured.Unstructured{}, changed: make(chan struct{}),
		// Version 0 means "any" to a client, so an empty server starts at 1.
		history: []change{{}},
	}
	s.Put(objects...)
	return s
}

// Put creates or replaces objects, status included, with no checks. It stands for the cluster's other actors.
func (s *Server) Put(objects ...Object) {
	for _, object := range objects {
		s.PutAt(s.pathOf(object), object)
	}
}

// PutAt is Put for anything that encodes as the object at an API path.
func (s *Server) PutAt(path string, object any) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	at, ok := s.locate(path)
	stored := &unstructured.Unstructured{}
	if !ok || at.name == "" || convert(object, &stored.Object) != nil {
		s.t.Errorf("fakeapi: cannot store a %T at %s", object, path)
		return
	}
	stored.SetGroupVersionKind(at.GroupVersionKind)
	stored.SetNamespace(at.namespace)
	stored.SetName(at.name)
	if old := s.objects[path]; old != nil && stored.GetManagedFields() == nil {
		stored.SetManagedFields(old.GetManagedFields())
	}
	s.store(path, stored)
}

// Get fills in the object that has this kind, namespace and name, and reports whether it exists.
func (s *Server) Get(object Object) bool { return s.GetAt(s.pathOf(object), object) }

// GetAt decodes the object at an API path, and reports whether it exists. into may be nil.
func (s *Server) GetAt(path string, into any) bool {
	s.mutex.Lock()
	stored := s.objects[path]
	s.mutex.Unlock()
	if stored != nil && into != nil {
		reflect.ValueOf(into).Elem().SetZero()
		if err := convert(stored.Object, into); err != nil {
			s.t.Errorf("fakeapi: %s is not a %T: %v", path, into, err)
		}
	}
	return stored != nil
}

// Delete removes objects at once, whatever their finalizers.
func (s *Server) Delete(objects ...Object) {
	for _, object := range objects {
		s.DeleteAt(s.pathOf(object))
	}
}

// DeleteAt is Delete for the object at an API path.
func (s *Server) DeleteAt(path string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.remove(path)
}

// Paths returns the sorted API paths of all objects.
func (s *Server) Paths() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Sorted(maps.Keys(s.objects))
}

// All returns the objects of a type, sorted by namespace and name.
func All[T any, P kube.Pointer[T]](s *Server) (all []T) {
	kind := kube.KindOf(P(new(T)))
	for _, path := range s.Paths() {
		s.mutex.Lock()
		at, _ := s.locate(path)
		s.mutex.Unlock()
		var one T
		if at.GroupVersionKind == kind && s.GetAt(path, &one) {
			all = append(all, one)
		}
	}
	return all
}

// Requests returns the requests so far, oldest first.
func (s *Server) Requests() []Request {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.requests)
}

// Compact forgets the history, as etcd does: a watch or a page from an earlier version is told that it has expired.
func (s *Server) Compact() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.compacted = len(s.history)
}

// store gives an object the metadata that the server owns. A write that changes nothing makes no new version.
func (s *Server) store(path string, object *unstructured.Unstructured) *unstructured.Unstructured {
	old, version := s.objects[path], strconv.Itoa(len(s.history)+1)
	uid, created := types.UID("uid-"+version), metav1.NewTime(s.Now())
	if old != nil {
		uid, created = old.GetUID(), old.GetCreationTimestamp()
	}
	if object.GetUID() == "" {
		object.SetUID(uid)
	}
	if object.GetCreationTimestamp().Time.IsZero() {
		object.SetCreationTimestamp(created)
	}
	if old != nil {
		if object.SetResourceVersion(old.GetResourceVersion()); reflect.DeepEqual(old.Object, object.Object) {
			return old
		}
	}
	object.SetResourceVersion(version)
	s.objects[path] = object
	s.record(change{path, old, object})
	return object
}

func (s *Server) remove(path string) {
	if old := s.objects[path]; old != nil {
		delete(s.objects, path)
		s.record(change{path: path, old: old})
	}
}

func (s *Server) record(c change) {
	s.history = append(s.history, c)
	close(s.changed)
	s.changed = make(chan struct{})
}

// event returns what a watcher sees of a change. An object that stops matching its selectors is deleted, for it.
func (c change) event(matches func(*unstructured.Unstructured) bool, version int) (watch.EventType, *unstructured.Unstructured) {
	before, after := c.old != nil && matches(c.old), c.new != nil && matches(c.new)
	switch {
	case before && after:
		return watch.Modified, c.new
	case after:
		return watch.Added, c.new
	case before:
		last := c.old.DeepCopy()
		last.SetResourceVersion(strconv.Itoa(version))
		return watch.Deleted, last
	}
	return "", nil
}

func convert(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return utiljson.Unmarshal(data, into)
}
