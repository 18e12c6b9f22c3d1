//go:build e2e

package network

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/keyutil"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/fakeapi"
)

// apiServer is the release's own, with its etcd and no controller, on the lab's first host.
type apiServer struct {
	t      testing.TB
	url    string
	client *http.Client
}

// useAPIServer puts the real one in the place of the lab's stand-in.
func (l *lab) useAPIServer() {
	h := l.hosts[0]
	t, dir := h.t, h.t.TempDir()
	if os.Getenv("HYPERPACK_DIST") == "" {
		t.Fatal("HYPERPACK_DIST is not set; run this with `make bench`")
	}
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	must(t, err)
	must(t, os.WriteFile(dir+"/key", key, 0o600))
	must(t, os.WriteFile(dir+"/tokens", []byte("lab,lab,lab,system:masters\n"), 0o600))
	hyperkube := filepath.Join(os.Getenv("HYPERPACK_DIST"), releaseinfo.BinDir(runtime.GOARCH), "hyperkube")
	for _, args := range [][]string{
		{"etcd", "--data-dir=" + dir + "/etcd", "--unsafe-no-fsync"},
		{
			"kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--secure-port=443", "--advertise-address=" + h.texts()[0],
			"--cert-dir=" + dir, "--token-auth-file=" + dir + "/tokens", "--disable-admission-plugins=ServiceAccount",
			"--service-account-issuer=lab", "--service-account-key-file=" + dir + "/key", "--service-account-signing-key-file=" + dir + "/key",
		},
	} {
		server := exec.Command("nsenter", append([]string{"--net=" + h.namespace, hyperkube}, args...)...)
		server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		must(t, server.Start())
		t.Cleanup(func() { _ = server.Process.Kill(); _ = server.Wait() })
	}
	api := &apiServer{t, "https://" + h.texts()[0], &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: true,
		DialContext: func(_ context.Context, network, address string) (connection net.Conn, err error) {
			err = h.within(func() (err error) { connection, err = net.Dial(network, address); return err })
			return connection, err
		},
	}}}
	testnode.Until(t, "the API server", func() error { return api.do(http.MethodGet, "/readyz", nil) })
	l.api = api
	for _, each := range l.hosts {
		each.useServer(api.url)
		t.Cleanup(each.stop) // Before its server ends.
	}
}

func (a *apiServer) do(method, path string, object fakeapi.Object) error {
	var body []byte
	if object != nil {
		body, _ = json.Marshal(object)
	}
	request, err := http.NewRequest(method, a.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer lab")
	response, err := a.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", method, path, answer)
	}
	return err
}

func collectionOf(object fakeapi.Object) string {
	switch object.(type) {
	case *corev1.Node:
		return "/api/v1/nodes"
	case *corev1.Namespace:
		return "/api/v1/namespaces"
	case *corev1.Pod:
		return "/api/v1/namespaces/" + object.GetNamespace() + "/pods"
	}
	return "/apis/networking.k8s.io/v1/namespaces/" + object.GetNamespace() + "/networkpolicies"
}

// Put makes objects, in any order, and gives a pod its status as a kubelet would.
func (a *apiServer) Put(objects ...fakeapi.Object) {
	var group errgroup.Group
	group.SetLimit(8)
	for _, object := range objects {
		group.Go(func() error {
			err := a.do(http.MethodPost, collectionOf(object), object)
			if _, isPod := object.(*corev1.Pod); isPod && err == nil {
				return a.do(http.MethodPut, collectionOf(object)+"/"+object.GetName()+"/status", object)
			}
			return err
		})
	}
	must(a.t, group.Wait())
}

func (a *apiServer) Delete(objects ...fakeapi.Object) {
	for _, object := range objects {
		must(a.t, a.do(http.MethodDelete, collectionOf(object)+"/"+object.GetName()+"?gracePeriodSeconds=0", nil))
	}
}
