package join

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// Renew returns a new certificate and key for a worker, asked for with the kubelet's present one.
func Renew(ctx context.Context, m *machine.Machine, nodeName string, limit time.Duration) (pair string, err error) {
	request, key, err := NewRequest(nodeName, "kubelet-")
	if err != nil {
		return "", err
	}
	err = kube.As(m, component.KubeletKubeconfig, func(client *kube.Client) error {
		cert, err := AwaitCertificate(ctx, m, client, request, limit)
		pair = string(cert) + string(key)
		return err
	})
	return pair, err
}

// ProxyWithPair returns the text of a worker's kube-proxy.conf with the kubelet's certificate and key.
func ProxyWithPair(text, kubeletPair string) (string, error) {
	proxy, err := kube.DecodeKubeconfig([]byte(text))
	if err != nil {
		return "", fmt.Errorf("%s: %w", component.ProxyKubeconfig, err)
	}
	pair, err := tls.X509KeyPair([]byte(kubeletPair), []byte(kubeletPair))
	if err != nil {
		return "", fmt.Errorf("the kubelet's certificate: %w", err)
	}
	return withCertificate(proxy, pair)
}
