package pki

import (
	"crypto/x509"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/encryption"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Unlisted returns the credentials that kubeadm, or a set-up that kept no list, would have made on a node.
// It leaves out a CA that must be the operator's: one that lacks its key, or kubeadm's name for it.
func Unlisted(m *machine.Machine, controlPlane, ofEtcd bool) []string {
	if !controlPlane {
		return []string{component.CAFile, component.KubeletKubeconfig, component.ProxyKubeconfig}
	}
	// Sorted, a certificate is removed before its key, so that it never looks like one without.
	files := slices.Sorted(slices.Values(Files(ofEtcd)))
	for path, ca := range CAs(m) {
		if key := strings.TrimSuffix(path, ".crt") + ".key"; !IsKubeadms(ca) || !m.Exists(key) {
			files = slices.DeleteFunc(files, func(file string) bool { return file == path || file == key })
		}
	}
	if encryption.HasKey(m) {
		files = append(files, state.EncryptionFile.Path, component.EncryptionFile)
	}
	return files
}

// IsKubeadms reports whether a CA is self-signed under one of the names that kubeadm gives.
func IsKubeadms(ca *x509.Certificate) bool {
	subject := ca.Subject.String()
	return slices.Contains([]string{"CN=kubernetes", "CN=front-proxy-ca", "CN=etcd-ca"}, subject) && ca.Issuer.String() == subject
}
