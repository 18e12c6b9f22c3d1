package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// RenewBefore is how long before it expires a certificate is replaced. kubeadm's last a year.
const RenewBefore = 60 * 24 * time.Hour

// SuperAdminKubeconfig bypasses RBAC, so it works before any role is bound.
const SuperAdminKubeconfig = component.ConfigDir + "/super-admin.conf"

// AdminPair holds the certificate and key of admin.conf, for kubeconfigs that are to follow its renewal.
const AdminPair = component.ConfigDir + "/admin.pem"

// AdminKubeconfig returns the most privileged kubeconfig that the node has. kubeadm gives only a cluster's first
// node a SuperAdminKubeconfig.
func AdminKubeconfig(m *machine.Machine) string {
	if m.Exists(SuperAdminKubeconfig) {
		return SuperAdminKubeconfig
	}
	return component.AdminKubeconfig
}

// KubeletCertificate is the key and certificate that the kubelet gets, and renews, by itself.
const KubeletCertificate = "/var/lib/kubelet/pki/kubelet-client-current.pem"

// pair is NAME.crt and NAME.key in the PKI folder, as kubeadm names them.
type pair struct {
	name, ca string
	ofEtcd   bool
}

// pairs has the CAs first.
var pairs = []pair{
	{name: "ca"},
	{name: "front-proxy-ca"},
	{name: "etcd/ca", ofEtcd: true},
	{name: "apiserver", ca: "ca"},
	{name: "apiserver-kubelet-client", ca: "ca"},
	{name: "front-proxy-client", ca: "front-proxy-ca"},
	{name: "apiserver-etcd-client", ca: "etcd/ca", ofEtcd: true},
	{name: "etcd/server", ca: "etcd/ca", ofEtcd: true},
	{name: "etcd/peer", ca: "etcd/ca", ofEtcd: true},
	{name: "etcd/healthcheck-client", ca: "etcd/ca", ofEtcd: true},
}

// files has the key first, so that a certificate on the disk always has its key.
func (p pair) files() []string { return []string{p.name + ".key", p.name + ".crt"} }

var serviceAccountFiles = []string{"sa.pub", "sa.key"}

// identity is a kubeconfig, and the user that it names.
type identity struct{ path, user, group string }

func identities(nodeName string) []identity {
	return []identity{
		{component.AdminKubeconfig, AdminUser, AdminGroup},
		{SuperAdminKubeconfig, "kubernetes-super-admin", "system:masters"},
		{component.ControllerManagerKubeconfig, "system:kube-controller-manager", ""},
		{component.SchedulerKubeconfig, "system:kube-scheduler", ""},
		{component.KubeletKubeconfig, "system:node:" + nodeName, "system:nodes"},
		// Kubernetes binds this user to system:node-proxier, and to nothing else.
		{component.ProxyKubeconfig, "system:kube-proxy", ""},
	}
}

// Files returns every file that set-up may have written; without ofEtcd, less those of the embedded etcd.
func Files(ofEtcd bool) (paths []string) {
	names := slices.Clone(serviceAccountFiles)
	for _, p := range pairs {
		if ofEtcd || !p.ofEtcd {
			names = append(names, p.files()...)
		}
	}
	for _, name := range names {
		paths = append(paths, filepath.Join(component.PKIDir, name))
	}
	for _, id := range identities("") {
		paths = append(paths, id.path)
	}
	return append(paths, AdminPair)
}

// LoadPair returns a certificate, if it can be read and the key is its own.
func LoadPair(certFile, keyFile string) (*x509.Certificate, error) {
	loaded, err := tls.LoadX509KeyPair(certFile, keyFile)
	return loaded.Leaf, err
}

func (p pair) path() string { return filepath.Join(component.PKIDir, p.name+".crt") }

// credential is a certificate as it was found: with its key, or in a kubeconfig.
type credential struct {
	exists bool
	cert   *x509.Certificate
	err    error
	// superseded says that a rotation has replaced the CA that signed it.
	superseded bool
	// kubeconfig and mode are set for a kubeconfig.
	kubeconfig kube.Kubeconfig
	mode       fs.FileMode
}

// Found is the credentials on a machine.
type Found struct {
	// credentials are by the path of the certificate or kubeconfig.
	credentials       map[string]credential
	ca                []byte
	serviceAccountKey bool
}

// Inspect reads every credential that a control plane has.
func Inspect(m *machine.Machine) Found {
	found := Found{
		credentials: map[string]credential{}, ca: []byte(m.Text(component.CAFile)),
		serviceAccountKey: m.Exists(component.PKIDir + "/sa.key"),
	}
	for _, p := range pairs {
		cert, err := LoadPair(m.Path(p.path()), m.Path(filepath.Join(component.PKIDir, p.name+".key")))
		found.credentials[p.path()] = credential{
			exists: m.Exists(p.path()), cert: cert, err: err,
			superseded: cert != nil && p.ca != "" && isFromFormerCA(cert, Certificates(m.Text(pair{name: p.ca}.path()))),
		}
	}
	for _, id := range identities("") {
		c := loadKubeconfig(m.Path(id.path))
		c.superseded = c.cert != nil && isFromFormerCA(c.cert, Certificates(string(found.ca)))
		found.credentials[id.path] = c
	}
	return found
}

func loadKubeconfig(path string) credential {
	info, err := os.Stat(path)
	if err != nil {
		return credential{err: err}
	}
	c := credential{exists: true, mode: info.Mode().Perm()}
	data, err := os.ReadFile(path)
	if err == nil {
		c.kubeconfig, err = kube.DecodeKubeconfig(data)
	}
	if c.err = err; err == nil {
		loaded, err := tls.X509KeyPair(c.kubeconfig.Cert, c.kubeconfig.Key)
		c.cert, c.err = loaded.Leaf, err
	}
	return c
}

// unfit returns why a certificate must be replaced, or "".
func (c credential) unfit(now time.Time, names ...string) string {
	cert, loadErr := c.cert, c.err
	switch {
	case errors.Is(loadErr, fs.ErrNotExist):
		return missing
	case loadErr != nil:
		return "it is damaged"
	case c.superseded:
		return "its CA was rotated"
	case now.Before(cert.NotBefore):
		return "it was made when the clock was ahead"
	case cert.NotAfter.Sub(now) < RenewBefore:
		return "it expires on " + cert.NotAfter.Format(time.DateOnly)
	}
	for _, name := range names {
		if !slices.Contains(cert.DNSNames, name) && !slices.ContainsFunc(cert.IPAddresses, net.ParseIP(name).Equal) {
			return "it does not cover " + name
		}
	}
	return ""
}

const missing = "it is missing"

// CAs returns those of the node's that can be read, by path. A worker has one, with no key.
func CAs(m *machine.Machine) map[string]*x509.Certificate {
	cas := map[string]*x509.Certificate{}
	for _, p := range pairs {
		path := filepath.Join(component.PKIDir, p.name+".crt")
		if certs, err := cert.CertsFromFile(m.Path(path)); err == nil && p.ca == "" {
			cas[path] = certs[0]
		}
	}
	return cas
}

// Expiring returns an error that names a certificate on this node with less than margin left.
// It looks at the CAs, or else at all the others.
func Expiring(m *machine.Machine, margin time.Duration, cas, ofEtcd bool) error {
	found, now := Inspect(m), m.Clock.Now()
	var names []string
	for _, p := range pairs {
		if (p.ca == "") == cas && (ofEtcd || !p.ofEtcd) {
			names = append(names, p.path())
		}
	}
	for _, id := range identities("") {
		if !cas {
			names = append(names, id.path)
		}
	}
	for _, name := range names {
		if cert := found.credentials[name].cert; cert != nil && cert.NotAfter.Sub(now) < margin {
			return fmt.Errorf("%s expires on %s", name, cert.NotAfter.Format(time.DateOnly))
		}
	}
	return nil
}
