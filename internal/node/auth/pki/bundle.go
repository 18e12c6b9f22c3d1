package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"slices"

	"k8s.io/client-go/util/cert"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
)

// A CA's .crt file is a bundle. The first certificate belongs to the key, and signs. During a rotation the others are
// trusted too. After one, ca.key also holds the CA as each earlier CA has signed it, so that these go wherever the key does.

// Certificates returns those in a PEM text, or none if it is damaged.
func Certificates(text string) []*x509.Certificate {
	certs, _ := cert.ParseCertsPEM([]byte(text))
	return certs
}

// Encode returns certificates as PEM.
func Encode(certs ...*x509.Certificate) string {
	var text []byte
	for _, each := range certs {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: each.Raw})...)
	}
	return string(text)
}

// SameKey reports whether two certificates are for one key.
func SameKey(a, b *x509.Certificate) bool {
	return bytes.Equal(a.RawSubjectPublicKeyInfo, b.RawSubjectPublicKeyInfo)
}

// HasSeveralCAs reports whether component.CAFile holds more than the CA that signs.
func HasSeveralCAs(m *machine.Machine) bool { return len(Certificates(m.Text(component.CAFile))) > 1 }

// SignerID returns the key identifier of the CA that signs.
func SignerID(m *machine.Machine) []byte {
	if bundle := Certificates(m.Text(component.CAFile)); len(bundle) > 0 {
		return bundle[0].SubjectKeyId
	}
	return nil
}

// isFromFormerCA reports whether a certificate was signed by a CA that the bundle only trusts.
func isFromFormerCA(leaf *x509.Certificate, bundle []*x509.Certificate) bool {
	return slices.IndexFunc(bundle, func(ca *x509.Certificate) bool { return leaf.CheckSignatureFrom(ca) == nil }) > 0
}

// crossSigned returns the chain to send with the API server's certificate. By it a pod that read an earlier CA
// when it started still verifies the server, and so needs no restart.
func crossSigned(m *machine.Machine) string {
	return Encode(Certificates(m.Text(component.PKIDir + "/ca.key"))...)
}
