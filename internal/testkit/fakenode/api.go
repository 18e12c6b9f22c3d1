package fakenode

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/client-go/rest"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/testkit/fakeapi"
)

// Cluster is an API server and its etcd. It answers while the node that last ran its server still does.
type Cluster struct {
	// API holds the objects. The cluster sets its Mutate. Its Intercept runs with the calling node's mutex held.
	API *fakeapi.Server
	// Version is the API server's.
	Version string
	// ErrorStatuses holds a status for each path that is not served.
	ErrorStatuses map[string]int
	Etcd          Raft

	// objects holds, as JSON, what is read from elsewhere than the API.
	objects map[string][]byte
	host    *Node
}

func newCluster(t fakeapi.Reporter) *Cluster {
	c := &Cluster{API: fakeapi.For(t), Version: Version, ErrorStatuses: map[string]int{}, objects: map[string][]byte{}}
	c.API.Mutate = func(_ fakeapi.Request, object fakeapi.Object) {
		switch object := object.(type) {
		case *appsv1.Deployment:
			object.Status.ReadyReplicas = 1
		case *certificatesv1.CertificateSigningRequest:
			c.sign(object)
		}
	}
	return c
}

func (c *Cluster) up() bool {
	if c.host == nil {
		return false
	}
	_, crashes := c.host.Crashes[component.Etcd]
	return c.host.runs(component.APIServer) && !crashes
}

// Get decodes what Put has stored, and reports whether there is any. into may be nil.
func (c *Cluster) Get(path string, into any) bool {
	if data := c.objects[path]; data != nil {
		return into == nil || json.Unmarshal(data, into) == nil
	}
	return c.API.GetAt(path, into)
}

// Put stores an object at an API path. Under any other name it stores the text of a file that kubectl has applied,
// or an answer of the balancer.
func (c *Cluster) Put(path string, object any) {
	if strings.HasPrefix(path, "/api") {
		c.API.PutAt(path, object)
	}
	if !strings.HasPrefix(path, "/api") || path == SystemNamespace {
		c.objects[path], _ = json.Marshal(object)
	}
}

// Delete removes what Put has stored.
func (c *Cluster) Delete(path string) {
	delete(c.objects, path)
	c.API.DeleteAt(path)
}

// Paths lists what Put has stored.
func (c *Cluster) Paths() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(c.API.Paths(), maps.Keys(c.objects)))))
}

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
	up := t.Cluster.up()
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
	} else if up && request.URL.Host != component.BalancerHealth {
		t.Cluster.API.Version = t.Cluster.Version
		if strings.HasSuffix(path, "/proxy/healthz") {
			// Every kubelet answers, unless its path is among the ErrorStatuses.
			t.Cluster.API.Serve(path, func(http.ResponseWriter, *http.Request) {})
		}
		return t.Cluster.API.Through(t.admit).RoundTrip(request)
	}
	if !up {
		return nil, errors.New("connection refused")
	}
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	response.Body.Write(t.Cluster.objects[request.URL.Path])
	return response.Result(), nil
}

// admit authenticates a request, and counts a write among the node's Changes.
func (t transport) admit(r fakeapi.Request) error {
	c := t.Cluster
	id, _, isBootstrap := strings.Cut(t.config.BearerToken, ".")
	switch {
	case c.ErrorStatuses[r.Path] != 0:
		return fakeapi.StatusError(c.ErrorStatuses[r.Path])
	case isBootstrap && !c.Get(SystemNamespace+"/secrets/bootstrap-token-"+id, nil):
		return fakeapi.StatusError(http.StatusUnauthorized)
	case !r.Writes(), r.Query.Has("dryRun"), r.Resource == "certificatesigningrequests", r.Verb == "delete" && !c.Get(r.Path, nil):
		return nil
	case r.Resource == "leases" && strings.HasPrefix(r.Name, "hyperkube-trial"):
		// A probe removes it again.
		return nil
	case r.Verb == "create":
		return t.Change("create in", r.Path)
	}
	return t.Change(r.Verb, r.Path)
}
