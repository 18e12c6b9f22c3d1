//go:build e2e

package e2e

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"hyperpack/e2e/testnode"
)

// registryIn returns a server in the node, not yet started, that has the workload under a name. It
// answers 401 with the challenge to each request that admits turns away.
func registryIn(t *testing.T, n *testnode.Node, address, image, challenge string, admits func(*http.Request) bool) *httptest.Server {
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	own := httptest.NewServer(handler)
	defer own.Close()
	target, err := name.NewTag(own.Listener.Addr().String() + "/" + image)
	must(t, err)
	must(t, remote.Write(target, workloadImage(t)))
	server := &httptest.Server{Listener: n.Listen(address), Config: &http.Server{ErrorLog: log.New(io.Discard, "", 0)}}
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch admitted := admits(r); {
		case r.URL.Path == "/token":
			fmt.Fprint(w, `{"token":"anybody"}`)
		case admitted:
			handler.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", challenge)
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	t.Cleanup(server.Close)
	return server
}

// checkMirrors replaces the mirrors of a node that is set up, and pulls through each kind with a pull secret.
func checkMirrors(t *testing.T, n *testnode.Node) {
	const user, password = "me", "hunter2"
	hasSecret := func(r *http.Request) bool {
		_, given, _ := r.BasicAuth()
		return given == password || r.PostFormValue("password") == password
	}
	anonymous := func(r *http.Request) bool {
		if hasSecret(r) {
			t.Errorf("the secret went in clear to %s%s", r.Host, r.URL)
		}
		return r.Header.Get("Authorization") == "Bearer anybody"
	}
	open, closed := n.IP+":5001", n.IP+":5002"
	const operators, private = "127.0.0.1:5003", "127.0.0.1:5004"
	registryIn(t, n, open, "open:1", `Bearer realm="http://`+open+`/token",service="mirror"`, anonymous).Start()
	registryIn(t, n, closed, "closed:1", `Basic realm="mirror"`, anonymous).Start()
	registryIn(t, n, operators, "own:1", `Basic realm="own"`, hasSecret).Start()
	secured := registryIn(t, n, private, "proxy/private:1", `Basic realm="private"`, hasSecret)
	secured.StartTLS()
	n.WriteFile("/etc/containerd/certs.d/own.test/hosts.toml", `[host."http://`+operators+`"]`, 0o644)
	n.Shell(`sed -i /^KUBE_REGISTRY_MIRRORS:/d /etc/kubernetes/kube-env
		printf '\n%s\n' "KUBE_REGISTRY_MIRRORS: private.test=https://` + private + `/proxy, closed.test=http://` + closed + `, *=http://` + open + `" >>/etc/kubernetes/kube-env
		hyperkube node configure`)
	pull := func(image string) []string {
		return []string{"hyperkube", "crictl", "pull", "--creds=" + user + ":" + password, image}
	}
	n.Run(pull("any.test/open:1")...)
	n.Run(pull("own.test/own:1")...)
	wantRefusal(t, n, "closed.test/closed:1", pull("closed.test/closed:1")...)
	n.Await(closed+" asks for a login", "journalctl", "--unit=hyperkube-mirror-proxy")

	if out, err := n.Try(pull("private.test/private:1")...); err == nil {
		t.Errorf("a mirror with an unknown CA was trusted: %s", out)
	}
	n.WriteFile("/etc/ssl/certs/private.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secured.Certificate().Raw})), 0o644)
	n.Run("hyperkube", "node", "configure")
	n.Run(pull("private.test/private:1")...)
	if planned := n.Run("hyperkube", "node", "configure", "--dry-run"); strings.Contains(planned, "containerd") || strings.Contains(planned, "mirror") {
		t.Errorf("another run would:\n%s", planned)
	}
}

func TestLongMirrorsOnTheHostsContainerd(t *testing.T) {
	t.Parallel()
	n := nodeWithBundle(t, dist(t))
	configureNode(n, controlPlane)
	checkMirrors(t, n)
	n.Run("hyperkube", "node", "reset", "--yes")
	if left := n.Shell("ls /etc/containerd/certs.d; ls /etc/systemd/system /etc/systemd/system/*.wants | grep mirror || true"); left != "own.test" {
		t.Errorf("after a reset there is %q", left)
	}
}
