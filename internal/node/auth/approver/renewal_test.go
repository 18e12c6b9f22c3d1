package approver

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
)

func TestAnOldKeyRenewsOnlyItsOwnNodeThatIsDown(t *testing.T) {
	ready := node("ready", 1)
	ready.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	c := newCluster(node("down", 1), node("other", 1), node("cp", 1), node("removed", 1), ready)
	for _, each := range [][3]string{
		{"down", "down", ""}, {"down", "other", "in the name of"}, {"cp", "cp", "a control plane's"},
		{"removed", "removed", "was removed"}, {"gone", "gone", "was deleted"}, {"ready", "ready", "is Ready"},
	} {
		err := c.judgeRenewal(t.Context(), request(t, "", nodeUser+each[1]), each[0])
		if (err == nil) != (each[2] == "") || err != nil && !strings.Contains(err.Error(), each[2]) {
			t.Errorf("%q: %v", each, err)
		}
	}
}

// endedPair returns a certificate that ended a year ago, with its key.
func endedPair(n *runningnode.Node, ca, name, group string, usage x509.ExtKeyUsage) string {
	signer, err := tls.LoadX509KeyPair(n.Path(ca+".crt"), n.Path(ca+".key"))
	n.Must(err)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	n.Must(err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: name, Organization: []string{group}}, ExtKeyUsage: []x509.ExtKeyUsage{usage},
		NotBefore: n.Clock.Now().AddDate(-2, 0, 0), NotAfter: n.Clock.Now().AddDate(-1, 0, 0),
	}, signer.Leaf, key.Public(), signer.PrivateKey)
	n.Must(err)
	text, err := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	n.Must(err)
	keyText, err := keyutil.MarshalPrivateKeyToPEM(key)
	n.Must(err)
	return string(text) + string(keyText)
}

func TestARenewalOverTLS(t *testing.T) {
	const ca, client = component.PKIDir + "/ca", x509.ExtKeyUsageClientAuth
	for name, each := range map[string]struct {
		ca, user, group string
		usage           x509.ExtKeyUsage
		// server is the name in the server's certificate, and ahead how far the worker's clock is.
		server string
		ahead  time.Duration
		want   string
	}{
		"a worker":                {ca, nodeUser + "down", "system:nodes", client, "kubernetes.default", 0, ""},
		"another cluster's":       {"/other", nodeUser + "down", "system:nodes", client, "kubernetes.default", 0, "bad certificate"},
		"a user's":                {ca, "down", "system:masters", client, "kubernetes.default", 0, "bad certificate"},
		"a serving certificate":   {ca, nodeUser + "down", "system:nodes", x509.ExtKeyUsageServerAuth, "kubernetes.default", 0, "bad certificate"},
		"a kubelet as the server": {ca, nodeUser + "down", "system:nodes", client, "node3", 0, "not kubernetes.default"},
		"an hour ahead":           {ca, nodeUser + "down", "system:nodes", client, "kubernetes.default", time.Hour, "the worker's clock says"},
		"years ahead":             {ca, nodeUser + "down", "system:nodes", client, "kubernetes.default", 30000 * time.Hour, "set both clocks right"},
	} {
		t.Run(name, func(t *testing.T) {
			n := runningnode.New(t, "")
			n.MakePair(ca, "")
			n.MakePair("/other", "")
			n.MakePair(component.PKIDir+"/apiserver", ca, each.server)
			down := node("down", 1)
			n.Cluster.Put("/api/v1/nodes/down", &down)
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			n.Must(err)
			own := &ControlPlane{Name: "node1", Members: func(context.Context, *machine.Machine) ([]string, error) { return nil, nil }}
			ctx, stop := context.WithCancel(t.Context())
			ended := make(chan error)
			go func() { ended <- own.ServeRenewals(ctx, n.Machine, listener) }()
			defer func() { stop(); n.Must(<-ended) }()

			worker := fakenode.New(t)
			worker.Connect = rest.HTTPClientFor
			worker.Pass(n.Clock.Now().Sub(worker.Clock.Now()) + each.ahead)
			worker.Write(component.CAFile, n.Text(component.CAFile))
			old := endedPair(n, each.ca, each.user, each.group, each.usage)
			worker.Write(pki.KubeletCertificate, old)
			err = join.RenewOutOfDate{Name: "down", Servers: []string{listener.Addr().String()}, Via: "https://127.0.0.1:1", Limit: time.Second}.Do(ctx, worker.Machine)
			if each.want == "" {
				if n.Must(err); !join.Joined(worker.Machine, "down") {
					t.Error("it has no valid credentials")
				}
				return
			}
			// After its handshake, a refused client may see the connection reset before it reads why.
			refused := err != nil && (strings.Contains(err.Error(), each.want) || each.want == "bad certificate" && strings.Contains(err.Error(), "tcp "))
			if !refused || worker.Text(pki.KubeletCertificate) != old || slices.ContainsFunc(n.Cluster.API.Paths(), isRequest) {
				t.Errorf("want %q and no change, got %v", each.want, err)
			}
		})
	}
}

func isRequest(path string) bool { return strings.Contains(path, "certificatesigningrequests") }
