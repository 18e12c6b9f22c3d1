// Package fakeapi is an API server that only streams objects to informers, of the kinds that the network's agent reads.
package fakeapi

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// Object is one of those kinds.
type Object interface {
	metav1.Object
	runtime.Object
}

var kinds = map[string]schema.GroupVersionKind{
	"nodes":           corev1.SchemeGroupVersion.WithKind("Node"),
	"pods":            corev1.SchemeGroupVersion.WithKind("Pod"),
	"namespaces":      corev1.SchemeGroupVersion.WithKind("Namespace"),
	"daemonsets":      appsv1.SchemeGroupVersion.WithKind("DaemonSet"),
	"networkpolicies": networkingv1.SchemeGroupVersion.WithKind("NetworkPolicy"),
}

func resourceOf(object Object) string {
	switch object.(type) {
	case *corev1.Node:
		return "nodes"
	case *corev1.Pod:
		return "pods"
	case *corev1.Namespace:
		return "namespaces"
	case *appsv1.DaemonSet:
		return "daemonsets"
	default:
		return "networkpolicies"
	}
}

type event struct {
	Type   watch.EventType `json:"type"`
	Object runtime.Object  `json:"object"`
}

// Server is an http.Handler.
type Server struct {
	mutex   sync.Mutex
	objects map[string]Object
	// An event's resource version is its place in history, from 1.
	history []event
	changed chan struct{}
}

// New returns a server with these objects.
func New(objects ...Object) *Server {
	s := &Server{objects: map[string]Object{}, changed: make(chan struct{})}
	s.Put(objects...)
	return s
}

// Put makes or replaces objects.
func (s *Server) Put(objects ...Object) { s.record(watch.Modified, objects) }

// Delete deletes objects.
func (s *Server) Delete(objects ...Object) { s.record(watch.Deleted, objects) }

func (s *Server) record(what watch.EventType, objects []Object) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, original := range objects {
		object := original.DeepCopyObject().(Object)
		object.GetObjectKind().SetGroupVersionKind(kinds[resourceOf(object)])
		object.SetResourceVersion(strconv.Itoa(len(s.history) + 1))
		s.history = append(s.history, event{what, object})
		key := path.Join(resourceOf(object), object.GetNamespace(), object.GetName())
		if s.objects[key] = object; what == watch.Deleted {
			delete(s.objects, key)
		}
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	kind, query := kinds[path.Base(request.URL.Path)], request.URL.Query()
	if kind.Empty() || query.Get("watch") != "true" {
		http.Error(w, fmt.Sprintf("%s is not served", request.URL), http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	var events []event
	sent, _ := strconv.Atoi(query.Get("resourceVersion"))
	if query.Get("sendInitialEvents") == "true" {
		events, sent = s.initialEvents(kind)
	}
	for encoder := json.NewEncoder(w); ; events = nil {
		s.mutex.Lock()
		events, sent = append(events, s.history[sent:]...), len(s.history)
		changed := s.changed
		s.mutex.Unlock()
		for _, one := range events {
			if one.Object.GetObjectKind().GroupVersionKind() == kind && encoder.Encode(one) != nil {
				return
			}
		}
		w.(http.Flusher).Flush()
		select {
		case <-changed:
		case <-request.Context().Done():
			return
		}
	}
}

func (s *Server) initialEvents(kind schema.GroupVersionKind) (events []event, version int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		events = append(events, event{watch.Added, s.objects[key]})
	}
	end := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: strconv.Itoa(len(s.history)), Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"},
	}}
	end.SetGroupVersionKind(kind)
	return append(events, event{watch.Bookmark, end}), len(s.history)
}

// Node returns a Node with these addresses and pod ranges.
func Node(name string, addresses []string, podRanges ...string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{PodCIDRs: podRanges}}
	node.Labels = map[string]string{"hyperkube/network": "true"}
	for _, address := range addresses {
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address})
	}
	return node
}

// Pod returns a running pod with these addresses.
func Pod(namespace, name, node string, addresses ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"name": name}}}
	pod.Spec.Containers = []corev1.Container{{Name: "main", Image: "example.test/none"}}
	pod.Spec.NodeName, pod.Status.Phase = node, corev1.PodRunning
	for _, address := range addresses {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: address})
	}
	return pod
}

// AllowOnly returns a policy that lets the Pod of this name take connections only from the Pods of those names.
func AllowOnly(namespace, name string, from ...string) *networkingv1.NetworkPolicy {
	named := func(name string) metav1.LabelSelector {
		return metav1.LabelSelector{MatchLabels: map[string]string{"name": name}}
	}
	policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	policy.Spec.PodSelector, policy.Spec.PolicyTypes = named(name), []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
	for _, peer := range from {
		policy.Spec.Ingress = append(policy.Spec.Ingress, networkingv1.NetworkPolicyIngressRule{
			From: []networkingv1.NetworkPolicyPeer{{PodSelector: new(named(peer))}},
		})
	}
	return policy
}
