package fakenode

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"

	certificatesv1 "k8s.io/api/certificates/v1"

	"hyperpack/internal/model/component"
)

// sign answers a request for a certificate at once.
func (c *Cluster) sign(asked *certificatesv1.CertificateSigningRequest) {
	n := c.host
	block, _ := pem.Decode(asked.Spec.Request)
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	n.must(err)
	signer, err := tls.LoadX509KeyPair(n.Path(component.CAFile), n.Path(component.PKIDir+"/ca.key"))
	n.must(err)
	template := &x509.Certificate{Subject: parsed.Subject, NotBefore: n.now, NotAfter: n.now.Add(year)}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, parsed.PublicKey, signer.PrivateKey)
	n.must(err)
	asked.Status.Certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
