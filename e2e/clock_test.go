//go:build e2e

package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
)

const (
	day, year   = 24 * time.Hour, 365 * 24 * time.Hour
	caFile      = "/etc/kubernetes/pki/ca.crt"
	kubeletPair = "/var/lib/kubelet/pki/kubelet-client-current.pem"
)

// Test nodes share the host's clock. So in place of setting that, a test moves the certificates the other way.
type redater struct {
	t testing.TB
	// cas are by their subject. made has each new certificate by the old one, so that its copies stay equal.
	cas  map[string]tls.Certificate
	made map[string][]byte
	move func(*x509.Certificate)
}

// newRedater signs with the keys of this control plane.
func newRedater(t testing.TB, master *testnode.Node, move func(*x509.Certificate)) *redater {
	r := &redater{t: t, cas: map[string]tls.Certificate{}, made: map[string][]byte{}, move: move}
	for _, name := range []string{"ca", "front-proxy-ca", "etcd/ca"} {
		name = master.Path("/etc/kubernetes/pki/" + name)
		pair, err := tls.LoadX509KeyPair(name+".crt", name+".key")
		must(t, err)
		r.cas[pair.Leaf.Subject.String()] = pair
	}
	return r
}

// madeAt moves each certificate so that it was made this far from now.
func madeAt(offset time.Duration) func(*x509.Certificate) {
	return func(c *x509.Certificate) {
		life := 10 * year
		if !c.IsCA {
			life = year
		}
		c.NotBefore = time.Now().Add(offset)
		c.NotAfter = c.NotBefore.Add(life)
	}
}

var (
	pemCertificate = regexp.MustCompile(`(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----\n`)
	// This is how those words begin in a kubeconfig.
	encodedCertificate = regexp.MustCompile(`LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0t[A-Za-z0-9+/=]+`)
)

func (r *redater) text(text []byte) []byte {
	text = encodedCertificate.ReplaceAllFunc(text, func(encoded []byte) []byte {
		plain, err := base64.StdEncoding.AppendDecode(nil, encoded)
		must(r.t, err)
		return base64.StdEncoding.AppendEncode(nil, r.text(plain))
	})
	return pemCertificate.ReplaceAllFunc(text, func(old []byte) []byte {
		if made := r.made[string(old)]; made != nil {
			return made
		}
		c := parseCertificate(r.t, old)
		ca, known := r.cas[c.Issuer.String()]
		before := *c
		if r.move(c); !known || c.NotAfter.Equal(before.NotAfter) {
			return old
		}
		der, err := x509.CreateCertificate(rand.Reader, c, ca.Leaf, c.PublicKey, ca.PrivateKey)
		must(r.t, err)
		r.made[string(old)] = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
		return r.made[string(old)]
	})
}

// node moves all the certificates on a node that is switched off.
func (r *redater) node(n *testnode.Node) {
	for name, text := range credentialFiles(r.t, n) {
		must(r.t, os.WriteFile(n.Path(name), r.text([]byte(text)), 0))
	}
}

// credentialFiles returns the text of each file of a node's that holds a certificate.
func credentialFiles(t testing.TB, n *testnode.Node) map[string]string {
	files := map[string]string{}
	for _, dir := range []string{"/etc/kubernetes", "/var/lib/kubelet/pki"} {
		must(t, filepath.WalkDir(n.Path(dir), func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			text, err := os.ReadFile(name)
			if pemCertificate.Match(text) || encodedCertificate.Match(text) {
				files[name[len(n.Root):]] = string(text)
			}
			return err
		}))
	}
	return files
}

func parseCertificate(t testing.TB, text []byte) *x509.Certificate {
	t.Helper()
	block, _ := pem.Decode(pemCertificate.Find(text))
	if block == nil {
		t.Fatalf("no certificate in %.100q", text)
		return nil
	}
	c, err := x509.ParseCertificate(block.Bytes)
	must(t, err)
	return c
}

func certificateOn(t testing.TB, n *testnode.Node, file string) *x509.Certificate {
	t.Helper()
	return parseCertificate(t, []byte(n.Run("cat", file)+"\n"))
}

// endedTwoYearsAgo leaves the CAs as they are.
func endedTwoYearsAgo(c *x509.Certificate) {
	if !c.IsCA {
		madeAt(-3 * year)(c)
	}
}

// checkWorkerReturns is for a worker that is switched off, and whose token is gone.
func checkWorkerReturns(t *testing.T, master, worker *testnode.Node) {
	newRedater(t, master, endedTwoYearsAgo).node(worker)
	worker.Boot()
	awaitSetup(worker)
	master.AwaitReady(worker)
	master.Await(testnode.WorkloadGreeting, "kubectl", "logs", "deployment/web-"+worker.Name)
	checkProxyIdentity(t, worker)
	wantText(t, "set-up's log", worker.Run("journalctl", "--boot", "--unit=hyperkube-configure", "--unit=hyperkube-reconcile"), "out of date")
}
