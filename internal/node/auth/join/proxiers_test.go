package join

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/state"
)

func TestKubeProxysRightsFollowTheNodes(t *testing.T) {
	var mutex sync.Mutex
	nodes, binding, conflicts := []string{"b", "a"}, []byte("{}"), 1
	events, applied := make(chan string), make(chan []string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for r.URL.Query().Has("watch") {
			select {
			case <-r.Context().Done():
				return
			case event := <-events:
				fmt.Fprintf(w, `{"type":%q}`, event)
				if w.(http.Flusher).Flush(); event != "MODIFIED" {
					return
				}
			}
		}
		mutex.Lock()
		defer mutex.Unlock()
		switch {
		case r.URL.Path == "/api/v1/nodes":
			fmt.Fprintf(w, `{"items":[{"metadata":{"name":"%s"}}]}`, strings.Join(nodes, `"}},{"metadata":{"name":"`))
		case r.Method == http.MethodPatch && conflicts > 0:
			conflicts--
			w.WriteHeader(http.StatusConflict)
		case r.Method == http.MethodPatch:
			binding, _ = io.ReadAll(r.Body)
			var parsed rbacv1.ClusterRoleBinding
			_ = json.Unmarshal(binding, &parsed)
			var users []string
			for _, each := range parsed.Subjects {
				users = append(users, each.Name)
			}
			applied <- users
			fallthrough
		default:
			_, _ = w.Write(binding)
		}
	}))
	defer server.Close()
	m := host.Machine(t.TempDir(), func(format string, a ...any) { t.Errorf(format, a...) })
	admin, _ := kube.Kubeconfig{Server: server.URL, User: "admin"}.Encode()
	if _, err := m.WriteFile(component.AdminKubeconfig, admin, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := (&state.Node{ControlPlane: true}).Write(m); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { KeepProxiers(ctx, m) })

	if users := <-applied; !slices.Equal(users, []string{"system:node:a", "system:node:b"}) {
		t.Errorf("at first: %q", users)
	}
	events <- "MODIFIED"
	mutex.Lock()
	nodes = []string{"b"}
	mutex.Unlock()
	events <- "DELETED"
	if users := <-applied; !slices.Equal(users, []string{"system:node:b"}) {
		t.Errorf("after a Node has gone: %q", users)
	}
}
