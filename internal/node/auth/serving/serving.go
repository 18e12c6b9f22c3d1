// Package serving finds out which kubelets have a serving certificate from the cluster.
package serving

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

const (
	// Label is on a Node whose kubelet has such a certificate. Its value is that of kube.ReleaseLabel,
	// so it stops counting when the node goes back to a release that does not set it.
	Label = "hyperkube/serving-certificate"
	// Remedy is for a kubelet that has none.
	Remedy = "`kubectl get csr` shows its request, and `journalctl -u hyperkube-monitor` on a control plane says why it is pending"

	probeLimit = 2 * time.Second
)

// address returns the one at which the API server calls a kubelet.
func address(node *corev1.Node) string {
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP, corev1.NodeHostName} {
		if i := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == kind }); i >= 0 {
			return node.Status.Addresses[i].Address
		}
	}
	return ""
}

// File returns where a kubelet with these flags keeps the serving certificate that it has asked for.
func File(kubelet flaglist.List) string {
	dir, _ := kubelet.Lookup("cert-dir")
	return path.Join(cmp.Or(dir, path.Dir(pki.KubeletCertificate)), "kubelet-server-current.pem")
}

// CheckOwn fails unless this node's kubelet, which runs with these flags, has a certificate for its Node's address.
func CheckOwn(m *machine.Machine, kubelet flaglist.List, node *corev1.Node) error {
	file := m.Path(File(kubelet))
	cert, err := pki.LoadPair(file, file)
	if err != nil || m.Clock.Now().After(cert.NotAfter) || cert.VerifyHostname(address(node)) != nil {
		return fmt.Errorf("the kubelet has no serving certificate for %s, so `kubectl logs` and `exec` fail on this node", address(node))
	}
	return nil
}

// Survey names the Nodes that the API server might not be able to verify.
type Survey struct {
	// Unsigned kubelets show another certificate than the cluster's. Silent ones do not answer.
	Unsigned, Silent []string
}

// Look asks the kubelets of the other Nodes, except those that say they have a certificate. What a
// Node says is authenticated and a probe's answer is not, so no neighbour can make such a Node look unsigned.
func Look(ctx context.Context, m *machine.Machine, nodes []corev1.Node, own string, metrics bool) (survey Survey) {
	problems := machine.SideBySide(nodes, func(node corev1.Node) error {
		if says := node.Labels[Label]; node.Name == own || says != "" && says == node.Labels[kube.ReleaseLabel] {
			return nil
		}
		return probe(ctx, m, &node)
	})
	for i, problem := range problems {
		var unverified *tls.CertificateVerificationError
		switch {
		case errors.As(problem, &unverified):
			survey.Unsigned = append(survey.Unsigned, nodes[i].Name)
		case problem == nil, metrics && nodes[i].Labels[builtin.Metrics.NodeLabel()] == "true":
			// With metrics, a kubelet of any release that can run them asks for a certificate.
		default:
			survey.Silent = append(survey.Silent, nodes[i].Name)
		}
	}
	return survey
}

func probe(ctx context.Context, m *machine.Machine, node *corev1.Node) error {
	if address(node) == "" {
		return errors.New("it has no address")
	}
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	const usualPort = 10250
	port := cmp.Or(int(node.Status.DaemonEndpoints.KubeletEndpoint.Port), usualPort)
	server := "https://" + net.JoinHostPort(address(node), strconv.Itoa(port))
	config := &rest.Config{Host: server, TLSClientConfig: rest.TLSClientConfig{CAData: []byte(m.Text(component.CAFile))}}
	// Any answer will do, since it comes after the handshake.
	_, err := m.Request(ctx, config, http.MethodGet, server+"/healthz")
	return err
}
