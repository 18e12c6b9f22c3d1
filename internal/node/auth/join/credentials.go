package join

import (
	"bytes"
	"context"
	"path"
	"slices"

	"github.com/google/renameio/v2"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// StoreKubeletPair gives the kubelet a certificate for its next start. It renews only a link, to a file with such a name.
func StoreKubeletPair(m *machine.Machine, certificate, key []byte) error {
	dir, name := path.Dir(pki.KubeletCertificate), "kubelet-client-"+m.Clock.Now().Format("2006-01-02-15-04-05")+".pem"
	if _, err := m.WriteFile(path.Join(dir, name), slices.Concat(certificate, key), 0o600); err != nil {
		return err
	}
	if err := renameio.Symlink(name, m.Path(pki.KubeletCertificate)); err != nil {
		return err
	}
	return machine.SyncFile(m.Path(dir))
}

// WorkerCA is the action that makes a worker trust these CAs, in PEM.
type WorkerCA []byte

func (WorkerCA) String() string { return "write " + component.CAFile }

// Writes implements machine.Writer.
func (WorkerCA) Writes() []string {
	return []string{component.KubeletKubeconfig, component.ProxyKubeconfig, component.CAFile}
}

// Do implements machine.Action. It writes the CA's own file last, so a run that is cut short is done again.
func (a WorkerCA) Do(_ context.Context, m *machine.Machine) error {
	// A kubelet with no valid certificate rewrites its kubeconfig from the first.
	for _, file := range []string{component.BootstrapKubeconfig, component.KubeletKubeconfig, component.ProxyKubeconfig} {
		config, damaged := clientcmd.Load([]byte(m.Text(file)))
		if damaged != nil || len(config.Clusters) == 0 {
			continue
		}
		for _, cluster := range config.Clusters {
			cluster.CertificateAuthority, cluster.CertificateAuthorityData = "", a
		}
		text, err := clientcmd.Write(*config)
		if err == nil {
			_, err = m.WriteFile(file, text, 0o600)
		}
		if err != nil {
			return err
		}
	}
	_, err := m.WriteFile(component.CAFile, a, 0o644)
	return err
}

// RenewedCA returns the CAs that the cluster publishes, if the first has the key of a worker's own and ends later. Else it is nil.
func RenewedCA(ctx context.Context, m *machine.Machine, server string, own pki.Dated) WorkerCA {
	ctx, cancel := context.WithTimeout(ctx, Glance)
	defer cancel()
	client, err := kube.New(m, &rest.Config{Host: server, TLSClientConfig: rest.TLSClientConfig{CAData: []byte(m.Text(own.Path))}})
	if err != nil {
		return nil
	}
	defer client.Close()
	info, err := clusterInfo(ctx, client)
	if err != nil {
		return nil
	}
	published, _ := kube.DecodeKubeconfig([]byte(info.Data["kubeconfig"]))
	cas, err := cert.ParseCertsPEM(published.CA)
	if err != nil || !bytes.Equal(cas[0].RawSubjectPublicKeyInfo, own.RawSubjectPublicKeyInfo) || !cas[0].NotAfter.After(own.NotAfter) {
		return nil
	}
	return published.CA
}
