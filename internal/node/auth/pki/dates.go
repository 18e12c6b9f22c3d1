package pki

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
)

// KubeletServingCertificate is the key and certificate with which the kubelet answers. It asks the cluster for them.
const KubeletServingCertificate = "/var/lib/kubelet/pki/kubelet-server-current.pem"

const (
	// Soon is within a wait of set-up's, so a certificate that is valid by then does no harm.
	Soon = 2 * time.Minute
	// RenewCABefore is how long before it expires a CA gets a new certificate. Nothing that it signs can outlast the old one.
	RenewCABefore = 365 * 24 * time.Hour
	// caLife and backdate are kubeadm's.
	caLife, backdate = 10 * 365 * 24 * time.Hour, 5 * time.Minute
)

// Dated is a certificate, and the file that holds it.
type Dated struct {
	Path string
	*x509.Certificate
}

// IsEarly reports whether the certificate is not valid yet.
func (d Dated) IsEarly(now time.Time) bool { return now.Add(Soon).Before(d.NotBefore) }

// HasEnded reports whether the certificate has expired.
func (d Dated) HasEnded(now time.Time) bool { return now.After(d.NotAfter) }

// IsOutOfDate reports whether either is so.
func (d Dated) IsOutOfDate(now time.Time) bool { return d.IsEarly(now) || d.HasEnded(now) }

// IsDue reports whether a CA's certificate needs renewing.
func (d Dated) IsDue(now time.Time) bool { return d.IsEarly(now) || d.HasEnded(now.Add(RenewCABefore)) }

// Against says how the clock disagrees with a certificate that is out of date.
func (d Dated) Against(now time.Time) string {
	if d.HasEnded(now) {
		return fmt.Sprintf("%s expired at %s, and the clock says %s", d.Path, Stamp(d.NotAfter), Stamp(now))
	}
	return fmt.Sprintf("%s is not valid until %s, and the clock says %s", d.Path, Stamp(d.NotBefore), Stamp(now))
}

// Stamp is a time as messages give it.
func Stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 MST") }

// OutOfDateCA returns the first certificate of a CA's file if none of them is valid. During a rotation there are two.
func OutOfDateCA(file, text string, now time.Time) (Dated, bool) {
	certs, err := cert.ParseCertsPEM([]byte(text))
	if err != nil || slices.ContainsFunc(certs, func(c *x509.Certificate) bool { return !(Dated{file, c}).IsOutOfDate(now) }) {
		return Dated{}, false
	}
	return Dated{file, certs[0]}, true
}

// OutOfDate returns those of a node's CAs, and of its other certificates, that are not valid now. It leaves out what
// cannot be read, and the kubelet's own on a control plane, where set-up can always give it another.
func OutOfDate(m *machine.Machine, controlPlane, ofEtcd bool, now time.Time) (cas, others []Dated) {
	found := Inspect(m)
	add := func(file string, c *x509.Certificate) {
		if c != nil && (Dated{file, c}).IsOutOfDate(now) {
			others = append(others, Dated{file, c})
		}
	}
	for _, p := range pairs {
		switch {
		case p.ofEtcd && !ofEtcd, !controlPlane && p.path() != component.CAFile:
		case p.ca != "":
			add(p.path(), found.credentials[p.path()].cert)
		default:
			if ca, is := OutOfDateCA(p.path(), m.Text(p.path()), now); is {
				cas = append(cas, ca)
			}
		}
	}
	if !controlPlane {
		own, _ := LoadPair(m.Path(KubeletCertificate), m.Path(KubeletCertificate))
		add(KubeletCertificate, own)
		return cas, others
	}
	for _, id := range identities("") {
		add(id.path, found.credentials[id.path].cert)
	}
	return cas, others
}

// RenewCA returns the action that gives a CA a new certificate, or nil if another has signed it or holds its key. It keeps the key
// and the name, and is valid whenever the old one was. So all that the CA has signed stays good, even if this clock is wrong.
func RenewCA(m *machine.Machine, ca Dated, now time.Time) machine.Action {
	pair, err := tls.LoadX509KeyPair(m.Path(ca.Path), m.Path(strings.TrimSuffix(ca.Path, ".crt")+".key"))
	signer, signs := pair.PrivateKey.(crypto.Signer)
	if err != nil || !signs || ca.CheckSignatureFrom(ca.Certificate) != nil {
		return nil
	}
	return machine.Step("renew the CA "+ca.Path, func(_ context.Context, m *machine.Machine) error {
		m.Notef("renewing %s: it is for %s to %s, and the clock says %s", ca.Path, Stamp(ca.NotBefore), Stamp(ca.NotAfter), Stamp(now))
		template := *ca.Certificate
		template.SerialNumber, template.ExtraExtensions = nil, ca.Extensions
		template.NotBefore = slices.MinFunc([]time.Time{ca.NotBefore, now.Add(-backdate)}, time.Time.Compare)
		template.NotAfter = slices.MaxFunc([]time.Time{ca.NotAfter, now.Add(caLife)}, time.Time.Compare)
		der, err := x509.CreateCertificate(rand.Reader, &template, &template, signer.Public(), signer)
		if err != nil {
			return fmt.Errorf("renewing %s: %w", ca.Path, err)
		}
		// The certificates after the first are a rotation's.
		var text []byte
		for _, each := range slices.Concat([][]byte{der}, pair.Certificate[1:]) {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: each})...)
		}
		_, err = m.WriteFile(ca.Path, text, 0o644)
		return err
	})
}

// RootsOfAnyDate returns the CAs in a file's text as a pool that does not ask whether their own certificates are valid.
func RootsOfAnyDate(text string) *x509.CertPool {
	pool := x509.NewCertPool()
	certs, _ := cert.ParseCertsPEM([]byte(text)) // An empty pool trusts no one.
	for _, ca := range certs {
		ca.NotBefore, ca.NotAfter = time.Time{}, time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC)
		pool.AddCert(ca)
	}
	return pool
}
