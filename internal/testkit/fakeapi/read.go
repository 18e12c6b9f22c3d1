package fakeapi

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
)

// page is the rest of a list, as it was at a version.
type page struct {
	items   []*unstructured.Unstructured
	version int
}

// selection returns the test for the objects that a list or a watch asks for.
func (s *Server) selection(r Request) (func(*unstructured.Unstructured) bool, error) {
	if err := s.checkParameters(r); err != nil {
		return nil, err
	}
	byLabel, err := labels.Parse(r.Query.Get("labelSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	byField, err := fields.ParseSelector(r.Query.Get("fieldSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	for _, term := range byField.Requirements() {
		if term.Field != "metadata.name" && term.Field != "metadata.namespace" && !slices.Contains(selectable[r.at.Kind], term.Field) {
			return nil, s.unmodelled(r, "selecting by "+term.Field)
		}
	}
	return func(object *unstructured.Unstructured) bool {
		if object.GroupVersionKind() != r.at.GroupVersionKind || r.Namespace != "" && object.GetNamespace() != r.Namespace {
			return false
		}
		values := fields.Set{}
		for _, term := range byField.Requirements() {
			values[term.Field], _, _ = unstructured.NestedString(object.Object, strings.Split(term.Field, ".")...)
		}
		return byField.Matches(values) && byLabel.Matches(labels.Set(object.GetLabels()))
	}, nil
}

func (s *Server) selected(matches func(*unstructured.Unstructured) bool) (items []*unstructured.Unstructured) {
	for _, path := range slices.Sorted(maps.Keys(s.objects)) {
		if matches(s.objects[path]) {
			items = append(items, s.objects[path])
		}
	}
	return items
}

func (s *Server) list(r Request) (any, error) {
	matches, err := s.selection(r)
	if err != nil {
		return nil, err
	}
	rest := page{s.selected(matches), len(s.history)}
	if token := r.Query.Get("continue"); token != "" {
		i, err := strconv.Atoi(token)
		if err != nil || i < 0 || i >= len(s.pages) {
			return nil, apierrors.NewBadRequest("the continue token is not valid")
		}
		if rest = s.pages[i]; rest.version < s.compacted {
			return nil, apierrors.NewResourceExpired("the continue token is too old")
		}
	}
	list := struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        metav1.ListMeta `json:"metadata"`
		Items           []any           `json:"items"`
	}{Metadata: metav1.ListMeta{ResourceVersion: strconv.Itoa(rest.version)}}
	if list.APIVersion, list.Kind = r.at.GroupVersion().String(), r.at.Kind+"List"; r.wantsMetadata() {
		list.APIVersion, list.Kind = "meta.k8s.io/v1", "PartialObjectMetadataList"
	}
	limit, _ := strconv.Atoi(r.Query.Get("limit"))
	if s.PageSize > 0 {
		limit = min(limit, s.PageSize)
	}
	if limit > 0 && limit < len(rest.items) {
		list.Metadata.Continue = strconv.Itoa(len(s.pages))
		s.pages, rest.items = append(s.pages, page{rest.items[limit:], rest.version}), rest.items[:limit]
	}
	for _, item := range rest.items {
		list.Items = append(list.Items, r.present(item))
	}
	return list, nil
}

// stream writes a watch's events until it ends, or closed is closed.
type stream func(w io.Writer, closed <-chan struct{})

type event struct {
	Type   watch.EventType `json:"type"`
	Object any             `json:"object"`
}

func (s *Server) watch(ctx context.Context, r Request) (stream, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	matches, err := s.selection(r)
	if err != nil {
		return nil, err
	}
	var events []event
	sent, _ := strconv.Atoi(r.Query.Get("resourceVersion"))
	initial := r.Query.Get("sendInitialEvents") == "true"
	switch {
	case r.Name != "" || sent > len(s.history):
		return nil, s.unmodelled(r, "a watch by path, or from a future version")
	case initial || sent == 0:
		for _, item := range s.selected(matches) {
			events = append(events, event{watch.Added, r.present(item)})
		}
		sent = len(s.history)
	case sent < s.compacted:
		expired := event{watch.Error, statusOf(apierrors.NewResourceExpired("too old resource version"))}
		return func(w io.Writer, _ <-chan struct{}) { _ = json.NewEncoder(w).Encode(expired) }, nil
	}
	if initial {
		end := &unstructured.Unstructured{}
		end.SetGroupVersionKind(r.at.GroupVersionKind)
		end.SetResourceVersion(strconv.Itoa(sent))
		end.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		events = append(events, event{watch.Bookmark, r.present(end)})
	}
	var timeout <-chan time.Time
	if seconds, _ := strconv.Atoi(r.Query.Get("timeoutSeconds")); seconds > 0 {
		timeout = time.After(time.Duration(seconds) * time.Second)
	}
	return func(w io.Writer, closed <-chan struct{}) {
		for encoder := json.NewEncoder(w); ; events = nil {
			s.mutex.Lock()
			for ; sent < len(s.history); sent++ {
				if what, object := s.history[sent].event(matches, sent+1); object != nil {
					events = append(events, event{what, r.present(object)})
				}
			}
			changed := s.changed
			s.mutex.Unlock()
			for _, one := range events {
				if encoder.Encode(one) != nil {
					return
				}
			}
			select {
			case <-changed:
				continue
			case <-closed:
			case <-timeout:
			case <-ctx.Done():
			}
			return
		}
	}, nil
}

// watchBody ends the stream when the client closes it.
type watchBody struct {
	*io.PipeReader
	closed chan struct{}
	once   sync.Once
}

func (b *watchBody) Close() error {
	b.once.Do(func() { close(b.closed) })
	return b.PipeReader.Close()
}

type flushed struct{ http.ResponseWriter }

func (f flushed) Write(data []byte) (int, error) {
	defer f.ResponseWriter.(http.Flusher).Flush()
	return f.ResponseWriter.Write(data)
}
