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

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/kube"
)

// RenewBefore is how long before its end a certificate is replaced. kubeadm's last a year.
const RenewBefore = 60 * 24 * time.Hour

// SuperAdminKubeconfig passes over RBAC, so it works before any role is bound.
const SuperAdminKubeconfig = component.ConfigDir + "/super-admin.conf"

// AdminKubeconfig returns the surest way in as an administrator. kubeadm gives only a cluster's first
// node a SuperAdminKubeconfig.
func AdminKubeconfig() string {
	if host.Exists(SuperAdminKubeconfig) {
		return SuperAdminKubeconfig
	}
	return component.AdminKubeconfig
}

// KubeletCertificate is the key and certificate that the kubelet gets, and renews, by itself.
const KubeletCertificate = "/var/lib/kubelet/pki/kubelet-client-current.pem"

// pair is NAME.crt and NAME.key in the PKI folder, as kubeadm names them.
type pair struct {
	name, authority string
	ofEtcd          bool
}

// pairs has the authorities first.
var pairs = []pair{
	{name: "ca"},
	{name: "front-proxy-ca"},
	{name: "etcd/ca", ofEtcd: true},
	{name: "apiserver", authority: "ca"},
	{name: "apiserver-kubelet-client", authority: "ca"},
	{name: "front-proxy-client", authority: "front-proxy-ca"},
	{name: "apiserver-etcd-client", authority: "etcd/ca", ofEtcd: true},
	{name: "etcd/server", authority: "etcd/ca", ofEtcd: true},
	{name: "etcd/peer", authority: "etcd/ca", ofEtcd: true},
	{name: "etcd/healthcheck-client", authority: "etcd/ca", ofEtcd: true},
}

// files has the key first, so that a certificate on the disk always has its key.
func (p pair) files() []string { return []string{p.name + ".key", p.name + ".crt"} }

var serviceAccountFiles = []string{"sa.pub", "sa.key"}

// identity is a kubeconfig, and who it says its holder is.
type identity struct{ path, user, group string }

func identities(nodeName string) []identity {
	return []identity{
		{component.AdminKubeconfig, "kubernetes-admin", "kubeadm:cluster-admins"},
		{SuperAdminKubeconfig, "kubernetes-super-admin", "system:masters"},
		{component.ControllerManagerKubeconfig, "system:kube-controller-manager", ""},
		{component.SchedulerKubeconfig, "system:kube-scheduler", ""},
		{component.KubeletKubeconfig, "system:node:" + nodeName, "system:nodes"},
		// Kubernetes binds this user to system:node-proxier, and to nothing else.
		{component.ProxyKubeconfig, "system:kube-proxy", ""},
	}
}

// Files returns every file that Ensure may write; without ofEtcd, less those of the embedded etcd.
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
	return paths
}

// LoadPair returns a certificate, if it can be read and the key is its own.
func LoadPair(certFile, keyFile string) (*x509.Certificate, error) {
	loaded, err := tls.LoadX509KeyPair(certFile, keyFile)
	return loaded.Leaf, err
}

func (p pair) load(dir string) (*x509.Certificate, error) {
	return LoadPair(filepath.Join(dir, p.name+".crt"), filepath.Join(dir, p.name+".key"))
}

func loadKubeconfig(path string) (kube.Kubeconfig, *x509.Certificate, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return kube.Kubeconfig{}, nil, err
	}
	config, err := kube.DecodeKubeconfig(data)
	if err != nil {
		return config, nil, err
	}
	loaded, err := tls.X509KeyPair(config.Cert, config.Key)
	return config, loaded.Leaf, err
}

// unfit returns why a certificate must be replaced, or "".
func unfit(cert *x509.Certificate, loadErr error, now time.Time, names ...string) string {
	switch {
	case errors.Is(loadErr, fs.ErrNotExist):
		return missing
	case loadErr != nil:
		return "it is damaged"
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

// Expiring returns an error that names a certificate on this node with less than margin left.
// It looks at the authorities, which are never renewed, or else at all the others.
func Expiring(root string, now time.Time, margin time.Duration, authorities, ofEtcd bool) error {
	check := func(name string, cert *x509.Certificate) error {
		if cert != nil && cert.NotAfter.Sub(now) < margin {
			return fmt.Errorf("%s expires on %s", name, cert.NotAfter.Format(time.DateOnly))
		}
		return nil
	}
	for _, p := range pairs {
		if (p.authority == "") == authorities && (ofEtcd || !p.ofEtcd) {
			cert, _ := p.load(filepath.Join(root, component.PKIDir))
			if err := check(filepath.Join(component.PKIDir, p.name+".crt"), cert); err != nil {
				return err
			}
		}
	}
	for _, id := range identities("") {
		if _, cert, _ := loadKubeconfig(filepath.Join(root, id.path)); !authorities {
			if err := check(id.path, cert); err != nil {
				return err
			}
		}
	}
	return nil
}
