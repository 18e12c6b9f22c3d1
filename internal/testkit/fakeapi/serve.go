package fakeapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"hyperpack/internal/node/kube"
)

// Request is one request to the server, in the words that RBAC uses.
type Request struct {
	// Verb is get, list, watch, create, update, patch or delete.
	Verb                                   string
	Resource, Subresource, Namespace, Name string
	Path                                   string
	Query                                  url.Values
	Header                                 http.Header
	Body                                   []byte

	at    location
	known bool
}

// Writes reports whether the request asks for a change.
func (r Request) Writes() bool { return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" }

// StatusError returns an error for Intercept that makes the server answer with an HTTP status.
func StatusError(code int) error {
	return apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", http.StatusText(code), 0, false)
}

var parameters = strings.Fields(`labelSelector fieldSelector limit continue watch resourceVersion resourceVersionMatch sendInitialEvents
	allowWatchBookmarks timeout timeoutSeconds fieldManager fieldValidation force dryRun`)

// Serve answers at a path that holds no object, such as a pod's log or a node's proxy.
func (s *Server) Serve(path string, handler http.HandlerFunc) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.handlers[path] = handler
}

// Connect is for machine.Machine's field of that name. It reaches this server at any address.
func (s *Server) Connect(*rest.Config) (*http.Client, error) { return &http.Client{Transport: s}, nil }

// Client returns a client of this server.
func (s *Server) Client() *kube.Client {
	client, _ := kube.ForHTTPClient("https://api.test", &http.Client{Transport: s}) // The URL is valid.
	return client
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// RoundTrip answers without a network.
func (s *Server) RoundTrip(request *http.Request) (*http.Response, error) {
	return s.roundTrip(request, nil)
}

// Through returns a way to the server with an Intercept of its own, such as one client's authentication.
func (s *Server) Through(intercept func(Request) error) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) { return s.roundTrip(request, intercept) })
}

func (s *Server) roundTrip(request *http.Request, intercept func(Request) error) (*http.Response, error) {
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	recorder := httptest.NewRecorder()
	stream, err := s.answer(recorder, request, intercept)
	if err != nil {
		return nil, err
	}
	response := recorder.Result()
	if response.Request = request; stream != nil {
		reader, writer := io.Pipe()
		closed := make(chan struct{})
		response.Body = &watchBody{PipeReader: reader, closed: closed}
		go func() {
			stream(writer, closed)
			writer.CloseWithError(request.Context().Err())
		}()
	}
	return response, nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	stream, err := s.answer(w, request, nil)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if stream != nil {
		w.(http.Flusher).Flush()
		stream(flushed{w}, nil)
	}
}

// answer writes the response, or returns the stream of a watch. An error means a broken connection.
func (s *Server) answer(w http.ResponseWriter, request *http.Request, intercept func(Request) error) (stream, error) {
	r, err := s.parse(request)
	s.mutex.Lock()
	handler := s.handlers[r.Path]
	s.requests = append(s.requests, r)
	s.mutex.Unlock()
	for _, intercept := range []func(Request) error{s.Intercept, intercept} {
		if err == nil && intercept != nil {
			err = intercept(r)
		}
	}
	if err == nil && handler != nil {
		handler.ServeHTTP(w, request)
		return nil, nil
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	var body any
	var events stream
	if err == nil && r.Verb == "watch" && r.known {
		events, err = s.watch(request.Context(), r)
	} else if err == nil {
		body, err = s.handle(r)
	}
	if refusal := apierrors.APIStatus(nil); errors.As(err, &refusal) {
		body = statusOf(refusal)
		w.WriteHeader(int(refusal.Status().Code))
	} else if err != nil || events != nil {
		return events, err
	} else if r.Verb == "create" {
		w.WriteHeader(http.StatusCreated)
	} else if r.wantsProtobuf() {
		return nil, writeProtobuf(w, r.at.kind, body)
	}
	return nil, json.NewEncoder(w).Encode(body)
}

func statusOf(err apierrors.APIStatus) metav1.Status {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	return status
}

func (s *Server) parse(request *http.Request) (r Request, err error) {
	r = Request{Path: request.URL.Path, Query: request.URL.Query(), Header: request.Header}
	if request.Body != nil {
		r.Body, err = io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(r.Body)) // For a handler of Serve.
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	r.at, r.known = s.locate(r.Path)
	r.Resource, r.Subresource, r.Namespace, r.Name = r.at.resource, r.at.subresource, r.at.namespace, r.at.name
	r.Verb = map[string]string{"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}[request.Method]
	switch {
	case r.Verb == "get" && r.Query.Get("watch") == "true":
		r.Verb = "watch"
	case r.Verb == "get" && r.known && r.Name == "":
		r.Verb = "list"
	case r.Verb == "create" && r.Name == "":
		var object metav1.PartialObjectMetadata
		_ = json.Unmarshal(r.Body, &object) // create reports a bad body.
		r.Name = object.Name
	}
	return r, err
}

// unmodelled fails the test, since any answer could let wrong code pass.
func (s *Server) unmodelled(r Request, what string) error {
	s.t.Errorf("fakeapi does not model %s: %s %s?%s", what, r.Verb, r.Path, r.Query.Encode())
	return StatusError(http.StatusNotImplemented)
}

func (s *Server) handle(r Request) (any, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch {
	case r.Path == "/version":
		return version.Info{GitVersion: s.Version}, nil
	case r.Path == "/apis":
		return struct{}{}, nil // It lists no groups, unless a test serves some.
	case r.Path == "/readyz", r.Path == "/livez", r.Path == "/healthz":
		return "ok", nil
	case !r.known:
		return nil, s.unmodelled(r, "this path (see Serve and Define)")
	case !slices.Contains([]string{"", "status", "approval"}, r.Subresource):
		return nil, s.unmodelled(r, "this subresource (see Serve)")
	case r.Verb == "list":
		return s.list(r)
	case r.Verb == "" || (r.Verb == "create") != (r.at.name == ""):
		return nil, s.unmodelled(r, "this verb here")
	}
	if err := s.checkParameters(r); err != nil {
		return nil, err
	}
	object := s.objects[r.at.path()]
	var err error
	switch {
	case r.Verb == "create":
		object, err = s.create(r)
	case r.Verb == "patch" && strings.HasPrefix(r.Header.Get("Content-Type"), "application/apply-patch"):
		object, err = s.apply(r, object)
	case object == nil:
		err = apierrors.NewNotFound(r.at.groupResource(), r.Name)
	case r.Verb == "update":
		object, err = s.update(r, object, r.Body)
	case r.Verb == "patch":
		object, err = s.patch(r, object)
	case r.Verb == "delete":
		return metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess}, s.delete(r, object)
	}
	if err != nil {
		return nil, err
	}
	return r.present(object), nil
}

func (s *Server) checkParameters(r Request) error {
	for name := range maps.Keys(r.Query) {
		if !slices.Contains(parameters, name) {
			return s.unmodelled(r, fmt.Sprintf("the parameter %q", name))
		}
	}
	return nil
}

func (r Request) wantsMetadata() bool {
	return strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata")
}

// present returns as much of an object as the client asked for.
func (r Request) present(object *unstructured.Unstructured) any {
	if r.wantsMetadata() {
		return map[string]any{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object.Object["metadata"]}
	}
	return object.Object
}
