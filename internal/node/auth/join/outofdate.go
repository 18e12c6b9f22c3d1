package join

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// The API server refuses a certificate that is out of date, so each control plane's monitor takes those itself.
const (
	RenewalPort = 10241
	RenewalPath = "/v1/renew"
	// RenewalLimit is the longest that a request may take, and MaxRenewalSize the most bytes of it or of its answer.
	RenewalLimit   = 20 * time.Second
	MaxRenewalSize = 64 << 10
)

// apiServerName is in every API server's certificate, and the approver gives it to no kubelet.
const apiServerName = "kubernetes.default"

// RenewalRequest comes over TLS from a worker, whose client certificate is the one to renew.
type RenewalRequest struct {
	// CSR is in PEM. Time is the worker's clock.
	CSR  []byte    `json:"csr"`
	Time time.Time `json:"time"`
}

// Renewal is the answer, in PEM. A refusal is plain text: with status 403 if waiting will not help.
type Renewal struct {
	Certificate []byte `json:"certificate"`
	CA          []byte `json:"ca"`
}

// RenewOutOfDate is the action that replaces a worker's credentials when they are out of date. The kubelet's key shows who it is.
type RenewOutOfDate struct {
	Name string
	// Servers are the host:port of the control planes' renewal, and Via is the server that the kubeconfigs name.
	Servers []string
	Via     string
	// Limit is how long to wait for a control plane that is still starting.
	Limit time.Duration
}

// RenewalServers returns where the control planes may be: those that the balancer knows, and kube-env's.
func RenewalServers(m *machine.Machine, given string) (servers []string) {
	known, _ := state.BalancerFile.Read(m) // kube-env's will do.
	for _, server := range slices.Concat(known.Listed, []string{given}, known.Former) {
		host, _, err := net.SplitHostPort(server)
		if server = net.JoinHostPort(host, strconv.Itoa(RenewalPort)); err == nil && !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	return servers
}

// CanRenew reports whether a worker has its cluster's CA, and a certificate of any date for its name.
func CanRenew(m *machine.Machine, nodeName string) bool {
	own, err := pki.LoadPair(m.Path(pki.KubeletCertificate), m.Path(pki.KubeletCertificate))
	return err == nil && own.Subject.CommonName == nodeUser+nodeName && m.Text(component.CAFile) != ""
}

func (a RenewOutOfDate) String() string { return "renew this worker's certificate" }

// Writes implements machine.Writer.
func (RenewOutOfDate) Writes() []string {
	return []string{component.KubeletKubeconfig, component.ProxyKubeconfig, component.CAFile}
}

// Do implements machine.Action. It changes nothing until it has a new certificate.
func (a RenewOutOfDate) Do(ctx context.Context, m *machine.Machine) error {
	request, key, err := NewRequest(a.Name, "")
	if err != nil {
		return err
	}
	m.Notef("this worker's certificates are out of date; asking a control plane for new ones")
	var renewal *Renewal
	err = m.Poll(ctx, a.Limit, func(context.Context) (failures error) {
		for _, server := range a.Servers {
			answer, err := askRenewal(ctx, m, server, request.Spec.Request)
			if renewal = answer; err == nil {
				return nil
			}
			failures = errors.Join(failures, fmt.Errorf("%s: %w", server, err))
		}
		return failures
	})
	if err != nil {
		return fmt.Errorf("this worker's certificates are out of date, and no control plane renews them: %w", err)
	}
	return a.store(ctx, m, renewal, key)
}

func askRenewal(ctx context.Context, m *machine.Machine, server string, csr []byte) (*Renewal, error) {
	const dialLimit = 3 * time.Second
	own, err := tls.LoadX509KeyPair(m.Path(pki.KubeletCertificate), m.Path(pki.KubeletCertificate))
	if err != nil {
		return nil, err
	}
	client, err := m.Connect(&rest.Config{Timeout: RenewalLimit, Transport: &http.Transport{
		DialContext: (&net.Dialer{Timeout: dialLimit}).DialContext, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{
			MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{own}, Time: m.Clock.Now,
			RootCAs: pki.RootsOfAnyDate(m.Text(component.CAFile)), ServerName: apiServerName,
		},
	}})
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(RenewalRequest{CSR: csr, Time: m.Clock.Now()})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+server+RenewalPath, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if fault := ClockFault(err, m.Clock.Now()); fault != "" {
		return nil, machine.Permanent(errors.New(fault + "; set both clocks right"))
	} else if err != nil {
		return nil, fmt.Errorf("%w; see that a control plane of this release is up, and that its TCP port %d is open, "+
			"or put a new token from `hyperkube node token` in KUBE_JOIN_TOKEN", err, RenewalPort)
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, MaxRenewalSize))
	switch refusal := errors.New(strings.TrimSpace(string(body))); {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusForbidden:
		return nil, machine.Permanent(refusal)
	case response.StatusCode != http.StatusOK:
		return nil, refusal
	}
	renewal := &Renewal{}
	return renewal, json.Unmarshal(body, renewal)
}

// ClockFault describes the failure of a connection to a control plane if its certificate is out of date, and is else "".
func ClockFault(err error, now time.Time) string {
	var invalid x509.CertificateInvalidError
	if !errors.As(err, &invalid) || invalid.Reason != x509.Expired {
		return ""
	}
	return pki.Dated{Path: "the control plane's certificate", Certificate: invalid.Cert}.Against(now)
}

// store writes the CA and the kubelet's certificate last. Until then one of them is out of date, and the next run starts again.
func (a RenewOutOfDate) store(ctx context.Context, m *machine.Machine, renewal *Renewal, key []byte) error {
	pair, err := tls.X509KeyPair(renewal.Certificate, key)
	if err != nil {
		return fmt.Errorf("the renewed certificate: %w", err)
	}
	kubelet, kubeletErr := kubeletKubeconfig(m, a.Via, string(renewal.CA))
	proxy, proxyErr := withCertificate(kube.Kubeconfig{Server: a.Via, CA: renewal.CA, User: nodeUser + a.Name}, pair)
	if err := errors.Join(kubeletErr, proxyErr); err != nil {
		return err
	}
	if err := m.Apply(ctx,
		machine.WriteFile{Path: component.KubeletKubeconfig, Data: kubelet, Mode: 0o600},
		machine.WriteFile{Path: component.ProxyKubeconfig, Data: proxy, Mode: 0o600},
		machine.RemoveFile{Path: pki.KubeletServingCertificate},
		WorkerCA(renewal.CA),
	); err != nil {
		return err
	}
	return StoreKubeletPair(m, renewal.Certificate, key)
}
