package join

import (
	"cmp"
	"crypto/tls"
	"errors"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// Rebuild returns, by path, those of a worker's kubeconfigs and CA file that are missing or empty. Each holds the CA, and
// the kubelet's certificate serves both kubeconfigs, so no token is needed. It returns none if those are lost too.
func Rebuild(m *machine.Machine, nodeName, server string) (map[string]string, error) {
	kubelet, _ := kube.DecodeKubeconfig([]byte(m.Text(component.KubeletKubeconfig)))
	proxy, _ := kube.DecodeKubeconfig([]byte(m.Text(component.ProxyKubeconfig)))
	ca, text := cmp.Or(m.Text(component.CAFile), string(kubelet.CA), string(proxy.CA)), []byte(m.Text(pki.KubeletCertificate))
	pair, _ := tls.X509KeyPair(text, text)
	if ca == "" || pair.Leaf == nil || !hasCertificate(m, nodeName) {
		return nil, nil
	}
	forKubelet, kubeletErr := kubeletKubeconfig(m, server, ca)
	forProxy, proxyErr := withCertificate(kube.Kubeconfig{Server: server, CA: []byte(ca), User: nodeUser + nodeName}, pair)
	lost := map[string]string{component.CAFile: ca, component.KubeletKubeconfig: forKubelet, component.ProxyKubeconfig: forProxy}
	for path := range lost {
		if m.Text(path) != "" {
			delete(lost, path)
		}
	}
	return lost, errors.Join(kubeletErr, proxyErr)
}

// kubeletKubeconfig names the file of the kubelet's certificate, since the kubelet renews that.
func kubeletKubeconfig(m *machine.Machine, server, ca string) (string, error) {
	name, file := "default", m.Path(pki.KubeletCertificate)
	text, err := clientcmd.Write(api.Config{
		Clusters:  map[string]*api.Cluster{name: {Server: server, CertificateAuthorityData: []byte(ca)}},
		AuthInfos: map[string]*api.AuthInfo{name: {ClientCertificate: file, ClientKey: file}},
		Contexts:  map[string]*api.Context{name: {Cluster: name, AuthInfo: name}}, CurrentContext: name,
	})
	return string(text), err
}
