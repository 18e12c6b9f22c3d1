package fakenode

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"

	certificatesv1 "k8s.io/api/certificates/v1"

	"hyperpack/internal/model/component"
)

const requestsPath = "/apis/certificates.k8s.io/v1/certificatesigningrequests"

// sign answers a request for a certificate at once, and keeps nothing of it.
func (c *Cluster) sign(w io.Writer, request *http.Request) error {
	n := c.host
	var asked certificatesv1.CertificateSigningRequest
	n.must(json.NewDecoder(request.Body).Decode(&asked))
	block, _ := pem.Decode(asked.Spec.Request)
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	n.must(err)
	signer, err := tls.LoadX509KeyPair(n.Path(component.CAFile), n.Path(component.PKIDir+"/ca.key"))
	n.must(err)
	template := &x509.Certificate{Subject: parsed.Subject, NotBefore: n.now, NotAfter: n.now.Add(year)}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, parsed.PublicKey, signer.PrivateKey)
	n.must(err)
	asked.Name, asked.Status.Certificate = asked.GenerateName+"1", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	return json.NewEncoder(w).Encode(asked)
}
