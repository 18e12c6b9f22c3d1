package fakenode

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/client-go/rest"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
)

// Cluster is an API server's objects. It answers while the node that last ran its server still does.
type Cluster struct {
	// Version is the API server's.
	Version string
	// Refusals holds a status for each path that is not served.
	Refusals map[string]int
	Etcd     Raft

	objects map[string][]byte
	host    *Node
}

func newCluster() *Cluster {
	return &Cluster{Version: Version, Refusals: map[string]int{}, objects: map[string][]byte{}}
}

func (c *Cluster) up() bool {
	if c.host == nil {
		return false
	}
	_, crashes := c.host.Crashes[component.Etcd]
	return c.host.runs(component.APIServer) && !crashes
}

// Get decodes the object at an API path, and reports whether there is one.
func (c *Cluster) Get(path string, into any) bool {
	return json.Unmarshal(c.objects[path], into) == nil
}

// Put stores an object at an API path.
func (c *Cluster) Put(path string, object any) { c.objects[path], _ = json.Marshal(object) }

// Delete removes the object at an API path.
func (c *Cluster) Delete(path string) { delete(c.objects, path) }

// Paths lists the objects.
func (c *Cluster) Paths() []string { return slices.Sorted(maps.Keys(c.objects)) }

func (c *Cluster) count(prefix string) int {
	return len(slices.DeleteFunc(c.Paths(), func(path string) bool { return !strings.HasPrefix(path, prefix) }))
}

type transport struct {
	*Node
	config *rest.Config
}

func (n *Node) connect(config *rest.Config) (*http.Client, error) {
	return &http.Client{Transport: transport{n, config}}, nil
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	defer t.enter()()
	response, up := httptest.NewRecorder(), t.Cluster.up()
	response.Header().Set("Content-Type", "application/json")
	if path := request.URL.Path; strings.HasSuffix(path, "z") && strings.Count(path, "/") == 1 {
		for _, c := range component.Servers() {
			if strconv.Itoa(c.Server.Health.Port) == request.URL.Port() && c.Name != component.APIServer {
				up = t.runs(c.Name)
			}
		}
	} else if request.URL.Host == component.BalancerAddress && !t.runs(component.Balancer) {
		up = false
	} else if request.URL.Host == builtin.AgentAddress {
		up = t.works(builtin.AgentName)
	} else if up {
		if err := t.serve(response, request); err != nil {
			return nil, err
		}
	}
	if !up {
		return nil, errors.New("connection refused")
	}
	return response.Result(), nil
}

func (t transport) serve(w http.ResponseWriter, request *http.Request) error {
	c, path := t.Cluster, request.URL.Path
	id, _, isBootstrap := strings.Cut(t.config.BearerToken, ".")
	switch {
	case c.Refusals[path] != 0:
		w.WriteHeader(c.Refusals[path])
	case isBootstrap && c.objects["/api/v1/namespaces/kube-system/secrets/bootstrap-token-"+id] == nil:
		w.WriteHeader(http.StatusUnauthorized)
	case path == "/version":
		return json.NewEncoder(w).Encode(struct{ GitVersion string }{c.Version})
	case request.Method == http.MethodPost && path == requestsPath:
		return c.sign(w, request)
	case request.Method == http.MethodPost && listed[path] != nil:
		if err := t.Change("create in", path); err != nil {
			return err
		}
		return c.create(w, request)
	case request.Method == http.MethodPatch && c.objects[path] == nil && strings.HasPrefix(path, "/api/v1/persistentvolumes/"):
		w.WriteHeader(http.StatusNotFound)
	case request.Method == http.MethodPatch:
		if err := t.Change("patch", path); err != nil {
			return err
		}
		return c.patch(w, request)
	case request.Method == http.MethodGet && listed[path] != nil && c.objects[path] == nil:
		return c.list(w, request)
	case c.objects[path] == nil:
		w.WriteHeader(http.StatusNotFound)
	case request.Method == http.MethodDelete:
		if err := t.Change("delete", path); err != nil {
			return err
		}
		c.Delete(path)
		return json.NewEncoder(w).Encode(struct{}{})
	default:
		_, err := w.Write(c.objects[path])
		return err
	}
	return nil
}

// patch takes an apply for a merge, which is the same for an object that has one manager.
func (c *Cluster) patch(w io.Writer, request *http.Request) error {
	path := request.URL.Path
	patch, err := io.ReadAll(request.Body)
	if err != nil {
		return err
	}
	object := c.objects[path]
	if object == nil {
		object = []byte(`{"metadata":{"creationTimestamp":"2000-01-01T00:00:00Z"}}`)
	}
	if object, err = jsonpatch.MergePatch(object, patch); err != nil {
		return err
	}
	if strings.Contains(string(patch), `"kind":"Deployment"`) {
		object, err = jsonpatch.MergePatch(object, []byte(`{"status":{"readyReplicas":1}}`))
	}
	c.objects[path] = object
	_, writeErr := w.Write(object)
	return errors.Join(err, writeErr)
}
