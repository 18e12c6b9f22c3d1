package join

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/pki"
)

// Credentials are what a token gets a worker.
type Credentials struct {
	// Bootstrap lets the kubelet ask for a certificate of its own.
	Bootstrap, Proxy kube.Kubeconfig
}

// Fetch learns the cluster's CA, proves it against the token, and only then shows the token.
// It waits up to limit for a control plane that is still starting.
func Fetch(ctx context.Context, server string, token Token, limit time.Duration) (*Credentials, error) {
	var credentials *Credentials
	err := host.Poll(ctx, limit, func(ctx context.Context) error {
		ca, err := discover(ctx, server, token)
		if err != nil {
			return err
		}
		proxyToken, err := fetchProxyToken(ctx, server, token, ca)
		credentials = &Credentials{
			Bootstrap: kube.Kubeconfig{Server: server, CA: ca, User: "kubelet-bootstrap", Token: token.Bootstrap()},
			Proxy:     kube.Kubeconfig{Server: server, CA: ca, User: proxyAccount, Token: proxyToken},
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("joining %s: %w", server, err)
	}
	return credentials, nil
}

func discover(ctx context.Context, server string, token Token) ([]byte, error) {
	// Nothing is sent on this connection, and nothing from it is believed but what matches the token.
	stranger, err := kube.New(&rest.Config{Host: server, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	if err != nil {
		return nil, err
	}
	defer stranger.Close()
	var info corev1.ConfigMap
	if err := stranger.Get(ctx, clusterInfoPath, &info); err != nil {
		return nil, fmt.Errorf("%w; check KUBERNETES_MASTER_NAME, and `hyperkube node status` on the control-plane node", err)
	}
	published, _ := kube.DecodeKubeconfig([]byte(info.Data["kubeconfig"]))
	ca, ok := token.trusted(published.CA)
	if !ok {
		return nil, host.Permanent(errors.New("its CA is not the one in KUBE_JOIN_TOKEN, so it is another cluster or an impostor; check KUBERNETES_MASTER_NAME and the token"))
	}
	return ca, nil
}

func fetchProxyToken(ctx context.Context, server string, token Token, ca []byte) (string, error) {
	client, err := kube.New(&rest.Config{Host: server, BearerToken: token.Bootstrap(), TLSClientConfig: rest.TLSClientConfig{CAData: ca}})
	if err != nil {
		return "", err
	}
	defer client.Close()
	var secret corev1.Secret
	err = client.Get(ctx, secretsPath+proxySecret, &secret)
	var unverified *tls.CertificateVerificationError
	switch {
	case errors.As(err, &unverified):
		return "", host.Permanent(fmt.Errorf("%w; if this is the right server, add the name to EXTRA_SANS there, and check both clocks", unverified))
	case kube.Refused(err, http.StatusUnauthorized):
		return "", host.Permanent(fmt.Errorf("token %s has expired or was deleted; get a new KUBE_JOIN_TOKEN from `hyperkube node token` on the control-plane node", token.ID))
	case kube.Refused(err, http.StatusForbidden):
		return "", fmt.Errorf("%w; if kubeadm made that cluster, set KUBE_MODE to kubeadm here too", err)
	case err == nil && len(secret.Data[corev1.ServiceAccountTokenKey]) == 0:
		return "", errors.New("kube-controller-manager has not yet issued kube-proxy's token")
	}
	return string(secret.Data[corev1.ServiceAccountTokenKey]), err
}

// Installed reports whether Install has written these credentials, and the kubelet still has them.
func (c *Credentials) Installed() bool {
	have, _ := os.ReadFile(component.BootstrapKubeconfig)
	want, err := c.Bootstrap.Encode()
	return err == nil && bytes.Equal(have, want) && host.Exists(component.ProxyKubeconfig)
}

// Install writes the credentials in place of any earlier ones. The kubelet must not be running.
func (c *Credentials) Install() error {
	for _, path := range []string{pki.KubeletCertificate, component.KubeletKubeconfig} {
		if _, err := host.Remove(path); err != nil {
			return err
		}
	}
	if _, err := host.WriteFile(component.CAFile, c.Bootstrap.CA, 0o644); err != nil {
		return err
	}
	for path, config := range map[string]kube.Kubeconfig{component.BootstrapKubeconfig: c.Bootstrap, component.ProxyKubeconfig: c.Proxy} {
		data, err := config.Encode()
		if err != nil {
			return err
		}
		if _, err := host.WriteFile(path, data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Joined reports whether this worker holds credentials for its name, and so needs no token.
func Joined(nodeName string, now time.Time) bool {
	cert, err := pki.LoadPair(pki.KubeletCertificate, pki.KubeletCertificate)
	return err == nil && cert.Subject.CommonName == "system:node:"+nodeName && now.Before(cert.NotAfter) &&
		host.Exists(component.KubeletKubeconfig) && host.Exists(component.ProxyKubeconfig) && host.Exists(component.CAFile)
}

// Repoint makes a joined worker's kubeconfigs name this server.
func Repoint(server string) error {
	for _, path := range []string{component.KubeletKubeconfig, component.ProxyKubeconfig} {
		config, err := clientcmd.LoadFromFile(path)
		if err != nil {
			return err
		}
		moved := false
		for _, cluster := range config.Clusters {
			moved, cluster.Server = moved || cluster.Server != server, server
		}
		if !moved {
			continue
		}
		data, err := clientcmd.Write(*config)
		if err != nil {
			return err
		}
		if _, err := host.WriteFile(path, data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// SameCluster reports whether the token is from the cluster whose CA this node holds.
func (t Token) SameCluster() bool {
	ca, _ := os.ReadFile(component.CAFile)
	_, ok := t.trusted(ca)
	return ok
}
