package approver

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// maxSkew is what the signer backdates by. A worker that is further behind could not use its new certificate.
const maxSkew = 5 * time.Minute

// ServeRenewals renews workers' certificates that are out of date, until the context ends. A caller whose certificate
// the cluster's CA has never signed does not get past the handshake.
func (own *ControlPlane) ServeRenewals(ctx context.Context, m *machine.Machine, listener net.Listener) error {
	mux := http.NewServeMux()
	mux.Handle("POST "+join.RenewalPath, &renewer{approver: approver{m: m, logged: map[string]string{}}, own: own})
	const readLimit = 10 * time.Second
	server := &http.Server{
		Handler: mux, ReadTimeout: readLimit, WriteTimeout: 2 * join.RenewalLimit, MaxHeaderBytes: join.MaxRenewalSize,
		// Otherwise an unauthenticated client could fill the journal.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	err := server.Serve(tls.NewListener(listener, &tls.Config{
		MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
		// The files are read each time, since set-up renews them.
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(m.Path(component.PKIDir+"/apiserver.crt"), m.Path(component.PKIDir+"/apiserver.key"))
			return &pair, err
		},
		VerifyConnection: func(connection tls.ConnectionState) error { return wasANode(m, connection.PeerCertificates[0]) },
	}))
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// wasANode fails unless the certificate, within its own dates, is one with which a kubelet could call this cluster.
func wasANode(m *machine.Machine, shown *x509.Certificate) error {
	if !strings.HasPrefix(shown.Subject.CommonName, nodeUser) || !slices.Contains(shown.Subject.Organization, "system:nodes") {
		return errors.New("it is not a node's certificate")
	}
	_, err := shown.Verify(x509.VerifyOptions{
		Roots: pki.RootsOfAnyDate(m.Text(component.CAFile)), CurrentTime: shown.NotAfter,
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	return err
}

type renewer struct {
	approver
	own *ControlPlane
	// logging guards the approver's logged.
	logging sync.Mutex
}

func (r *renewer) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var asked join.RenewalRequest
	if err := json.NewDecoder(http.MaxBytesReader(w, request.Body, join.MaxRenewalSize)).Decode(&asked); err != nil {
		http.Error(w, "the request cannot be read: "+err.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(request.Context(), join.RenewalLimit)
	defer cancel()
	name := strings.TrimPrefix(request.TLS.PeerCertificates[0].Subject.CommonName, nodeUser)
	renewal := join.Renewal{CA: []byte(r.m.Text(component.CAFile))}
	err := kube.As(r.m, pki.AdminKubeconfig(r.m), func(admin *kube.Client) (err error) {
		renewal.Certificate, err = r.renew(ctx, admin, name, asked)
		return err
	})
	if err == nil {
		_ = json.NewEncoder(w).Encode(renewal) // A worker that has gone asks again.
		return
	}
	status := http.StatusServiceUnavailable
	if errors.As(err, &denial{}) {
		status = http.StatusForbidden
	}
	http.Error(w, err.Error(), status)
	r.logging.Lock()
	defer r.logging.Unlock()
	if r.logged[name] != err.Error() {
		r.logged[name] = err.Error()
		r.m.Notef("not renewing the certificate of %s: %v", name, err)
	}
}

func (r *renewer) renew(ctx context.Context, admin *kube.Client, name string, asked join.RenewalRequest) ([]byte, error) {
	if now := r.m.Clock.Now(); now.Sub(asked.Time).Abs() > maxSkew {
		return nil, denial{fmt.Errorf("the worker's clock says %s, and the control plane's says %s; set both clocks right",
			pki.Stamp(asked.Time), pki.Stamp(now))}
	}
	c, err := observe(ctx, r.m, admin, r.own)
	if err != nil {
		return nil, err
	}
	request := join.ClientRequest("renewal-", asked.CSR)
	if err := c.judgeRenewal(ctx, request, name); err != nil {
		return nil, err
	}
	if request, err = admin.CertificateSigningRequests().Create(ctx, request, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	if err := r.answer(ctx, admin, request, nil); err != nil {
		return nil, err
	}
	return join.AwaitCertificate(ctx, r.m, admin, request, join.RenewalLimit/2)
}

// judgeRenewal returns why the holder of a node's old key must not get this certificate now. It may do less than a token.
func (c *cluster) judgeRenewal(ctx context.Context, request *certificatesv1.CertificateSigningRequest, name string) error {
	asked, err := parse(request)
	if err != nil {
		return denial{err}
	}
	if asked.Subject.CommonName != nodeUser+name {
		return denial{fmt.Errorf("the node %s asks in the name of %.80q", name, asked.Subject.CommonName)}
	}
	if err := c.judgeJoin(ctx, request); err != nil {
		return err
	}
	if c.node(name) == nil {
		return denial{fmt.Errorf("the Node %s was deleted; put a new token from `hyperkube node token` in KUBE_JOIN_TOKEN", name)}
	}
	return nil
}
