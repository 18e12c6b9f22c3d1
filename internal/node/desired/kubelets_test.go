package desired

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/serving"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakeapi"
)

func TestKubeletsAreVerifiedUnlessThatWouldCutOneOff(t *testing.T) {
	signed, unsigned, down := httptest.NewTLSServer(nil), httptest.NewUnstartedServer(nil), httptest.NewServer(nil)
	defer signed.Close()
	defer unsigned.Close()
	down.Close()
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("worker", nil, nil)
	pair, pairErr := tls.X509KeyPair(certPEM, keyPEM)
	if err := errors.Join(err, pairErr); err != nil {
		t.Fatal(err)
	}
	unsigned.TLS, unsigned.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, log.New(io.Discard, "", 0)
	unsigned.StartTLS()

	says := map[string]string{serving.Label: "v2", kube.ReleaseLabel: "v2"}
	wentBack := map[string]string{serving.Label: "v2", kube.ReleaseLabel: "v1"}
	runsMetrics := map[string]string{builtin.Metrics.NodeLabel(): "true"}
	for name, each := range map[string]struct {
		kubelet           *httptest.Server
		labels            map[string]string
		on, metrics, want bool
	}{
		"signed":                                 {kubelet: signed, want: true},
		"unsigned":                               {kubelet: unsigned},
		"unsigned, with metrics":                 {kubelet: unsigned, labels: runsMetrics, metrics: true},
		"down":                                   {kubelet: down},
		"down, and says it is signed":            {kubelet: down, labels: says, want: true},
		"down, with metrics":                     {kubelet: down, labels: runsMetrics, metrics: true, want: true},
		"goes down":                              {kubelet: down, on: true, want: true},
		"joins unsigned":                         {kubelet: unsigned, on: true},
		"joins unsigned, with metrics":           {kubelet: unsigned, on: true, metrics: true, want: true},
		"another machine answers at its address": {kubelet: unsigned, labels: says, on: true, want: true},
		"goes back to an earlier release":        {kubelet: unsigned, labels: wentBack, on: true},
	} {
		var node corev1.Node
		node.Name, node.Labels = "worker", each.labels
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}
		node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(each.kubelet.Listener.Addr().(*net.TCPAddr).Port)
		api := httptest.NewServer(fakeapi.For(t, &node))
		m, cluster, flags := host.Machine(t.TempDir(), t.Logf), &builtin.Settings{}, "--v=1"
		if each.metrics {
			cluster.Builtins = []builtin.Name{builtin.Metrics}
		}
		if each.on {
			flags = "--kubelet-certificate-authority=" + component.CAFile
		}
		admin, err := kube.Kubeconfig{Server: api.URL, User: "admin"}.Encode()
		for path, data := range map[string][]byte{
			component.AdminKubeconfig: admin,
			component.CAFile:          pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed.Certificate().Raw}),
			component.Component{Name: component.APIServer}.ArgsFile(): []byte("HYPERKUBE_ARGS=" + flags),
		} {
			_, writeErr := m.WriteFile(path, data, 0o600)
			err = errors.Join(err, writeErr)
		}
		if err := errors.Join(err, (&state.Node{Name: "own", ControlPlane: true}).Write(m)); err != nil {
			t.Fatal(err)
		}
		if got := KubeletVerification(t.Context(), m, cluster); got.On != each.on || got.Wanted != each.want {
			t.Errorf("%s: %+v", name, got)
		}
		api.Close()
		if got := KubeletVerification(t.Context(), m, cluster); got.Wanted != each.on {
			t.Errorf("%s, with no API: %+v", name, got)
		}
	}
}
