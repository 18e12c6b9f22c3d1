package join

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

const nodeUser = "system:node:"

// ClientRequest returns the request for a node's client certificate that holds this CSR. Its name begins with the prefix.
func ClientRequest(prefix string, csr []byte) *certificatesv1.CertificateSigningRequest {
	return &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix}, Spec: certificatesv1.CertificateSigningRequestSpec{
		SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName, Request: csr,
		Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
	}}
}

// NewRequest is ClientRequest for a new key, which it returns in PEM.
func NewRequest(nodeName, prefix string) (_ *certificatesv1.CertificateSigningRequest, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	csr, err := cert.MakeCSR(key, &pkix.Name{CommonName: nodeUser + nodeName, Organization: []string{"system:nodes"}}, nil, nil)
	if err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return ClientRequest(prefix, csr), keyPEM, err
}

// certify gets kube-proxy a certificate in the node's name, as the kubelet is about to get its own.
func (a Join) certify(ctx context.Context, m *machine.Machine, offer *Offer) error {
	request, key, err := NewRequest(a.Name, "kube-proxy-")
	if err != nil {
		return err
	}
	client, err := kube.New(m, &rest.Config{
		Host: a.Server, BearerToken: a.Token.Bootstrap(), TLSClientConfig: rest.TLSClientConfig{CAData: offer.Proxy.CA},
	})
	if err != nil {
		return err
	}
	defer client.Close()
	offer.Proxy.Key = key
	offer.Proxy.Cert, err = AwaitCertificate(ctx, m, client, request, a.Limit)
	return err
}

// AwaitCertificate creates a request, unless it has a name already, and returns the certificate once it is signed.
func AwaitCertificate(
	ctx context.Context, m *machine.Machine, client *kube.Client, request *certificatesv1.CertificateSigningRequest, limit time.Duration,
) ([]byte, error) {
	err := m.Poll(ctx, limit, func(ctx context.Context) (err error) {
		var stored *certificatesv1.CertificateSigningRequest
		if request.Name == "" {
			stored, err = client.CertificateSigningRequests().Create(ctx, request, metav1.CreateOptions{})
		} else {
			stored, err = client.CertificateSigningRequests().Get(ctx, request.Name, metav1.GetOptions{})
		}
		if err != nil {
			return err
		}
		if request = stored; len(request.Status.Certificate) > 0 {
			return nil
		}
		for _, condition := range request.Status.Conditions {
			if condition.Type != certificatesv1.CertificateApproved && condition.Status == corev1.ConditionTrue {
				return machine.Permanent(fmt.Errorf("the request %s for a certificate: %s: %s", request.Name, condition.Type, condition.Message))
			}
		}
		if len(request.Status.Conditions) == 0 {
			return fmt.Errorf("the request %s is not approved; see `journalctl -u hyperkube-monitor` on a control plane", request.Name)
		}
		return fmt.Errorf("kube-controller-manager has not signed the request %s; "+
			"see `hyperkube node status` on the control plane", request.Name)
	})
	return request.Status.Certificate, err
}

// RenewProxy returns the text of a worker's kube-proxy.conf with the kubelet's certificate, once the kubelet
// has renewed that; and else the text as it is. So renewing needs no server, and follows the cluster's lifetimes.
func RenewProxy(text, kubeletPair string, now time.Time) (string, error) {
	proxy, _ := kube.DecodeKubeconfig([]byte(text))
	own, _ := tls.X509KeyPair(proxy.Cert, proxy.Key)
	kubelet, _ := tls.X509KeyPair([]byte(kubeletPair), []byte(kubeletPair))
	if own.Leaf == nil || kubelet.Leaf == nil || own.Leaf.Subject.CommonName != kubelet.Leaf.Subject.CommonName {
		return text, nil
	}
	// The kubelet's first certificate is only seconds newer, which is not worth a restart.
	if gain := kubelet.Leaf.NotAfter.Sub(own.Leaf.NotAfter); gain <= max(own.Leaf.NotAfter.Sub(now), 0) {
		return text, nil
	}
	return withCertificate(proxy, kubelet)
}

// MigrateProxy returns the text of a worker's kube-proxy.conf with the kubelet's certificate in place of the
// token that early workers shared. Any other text it returns as it is.
func MigrateProxy(text, kubeletPair string) (string, error) {
	proxy, _ := kube.DecodeKubeconfig([]byte(text))
	kubelet, _ := tls.X509KeyPair([]byte(kubeletPair), []byte(kubeletPair))
	if proxy.Token == "" || proxy.User != "kube-proxy" || kubelet.Leaf == nil {
		return text, nil
	}
	proxy.User, proxy.Token = kubelet.Leaf.Subject.CommonName, ""
	return withCertificate(proxy, kubelet)
}

func withCertificate(proxy kube.Kubeconfig, kubelet tls.Certificate) (string, error) {
	var keyErr error
	proxy.Cert = pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: kubelet.Leaf.Raw})
	proxy.Key, keyErr = keyutil.MarshalPrivateKeyToPEM(kubelet.PrivateKey)
	text, err := proxy.Encode()
	return string(text), errors.Join(keyErr, err)
}

// ProxyIsOwn reports whether a worker's kube-proxy.conf holds a credential of that node alone.
func ProxyIsOwn(text string) bool {
	proxy, _ := kube.DecodeKubeconfig([]byte(text))
	return strings.HasPrefix(proxy.User, nodeUser)
}
