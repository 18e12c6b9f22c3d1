//go:build e2e

package conformance

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"hyperpack/e2e/testnode"
)

// upstreamRegistry is where the suite's pods take their images from. The nodes have a mirror for it.
const upstreamRegistry = "registry.k8s.io"

// mirror is a registry in this process that holds the suite's images.
type mirror struct {
	http.Handler
	references []string
}

func newMirror(t *testing.T, images map[string]v1.Image) mirror {
	m := mirror{Handler: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	server := httptest.NewServer(m)
	defer server.Close()
	for reference, image := range images {
		must(t, crane.Push(image, server.Listener.Addr().String()+strings.TrimPrefix(reference, upstreamRegistry)))
		m.references = append(m.references, reference)
	}
	return m
}

// serveOn listens on a node's own address, since nodes have no route to the host, and returns the mirror's URL.
func (m mirror) serveOn(t *testing.T, n *testnode.Node) string {
	server := &httptest.Server{Listener: listenIn(t, n), Config: &http.Server{Handler: m}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func listenIn(t *testing.T, n *testnode.Node) net.Listener {
	// The thread has to come back and live on: were it to end, so would each node that it had started.
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	must(t, err)
	defer home.Close()
	node, err := os.Open(n.LivePath("/proc/1/ns/net"))
	must(t, err)
	defer node.Close()
	must(t, unix.Setns(int(node.Fd()), unix.CLONE_NEWNET))
	listener, err := net.Listen("tcp4", n.IP+":0")
	must(t, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
	runtime.UnlockOSThread()
	must(t, err)
	return listener
}
