// Package approver lets each kubelet have a serving certificate for its own name and addresses, and for no other.
package approver

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/kube"
)

// judge returns why a request is not to be approved now. A kubelet writes its own Node's addresses, and
// the CA that signs is the one by which clients know the API server. So being listed there is not enough.
func judge(request *certificatesv1.CertificateSigningRequest, nodes []corev1.Node, cluster *builtin.Settings) error {
	name, isNode := strings.CutPrefix(request.Spec.Username, "system:node:")
	if !isNode || !slices.Contains(request.Spec.Groups, "system:nodes") {
		return fmt.Errorf("%s is not a node", request.Spec.Username)
	}
	block, _ := pem.Decode(request.Spec.Request)
	if block == nil {
		return errors.New("it holds no PEM")
	}
	asked, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return err
	}
	// The signer refuses other usages, organisations and kinds of name.
	if asked.Subject.CommonName != request.Spec.Username {
		return fmt.Errorf("%s asks in the name of %s", request.Spec.Username, asked.Subject.CommonName)
	}
	i := slices.IndexFunc(nodes, func(node corev1.Node) bool { return node.Name == name })
	if i < 0 {
		return fmt.Errorf("there is no Node %s", name)
	}
	claims := slices.Clone(asked.DNSNames)
	for _, ip := range asked.IPAddresses {
		claims = append(claims, ip.String())
	}
	for _, claim := range claims {
		if err := judgeClaim(claim, &nodes[i], nodes, cluster); err != nil {
			return fmt.Errorf("%s %w", claim, err)
		}
	}
	return nil
}

func lists(node *corev1.Node, address string) bool {
	return slices.ContainsFunc(node.Status.Addresses, func(own corev1.NodeAddress) bool { return strings.EqualFold(own.Address, address) })
}

func judgeClaim(claim string, node *corev1.Node, nodes []corev1.Node, cluster *builtin.Settings) error {
	claim = strings.ToLower(claim)
	ip, notIP := netip.ParseAddr(claim)
	contains := func(prefix netip.Prefix) bool { return prefix.Contains(ip) }
	apiServer, _, _ := net.SplitHostPort(cluster.APIServer)
	_, isControlPlane := node.Labels[kube.ControlPlaneLabel]
	switch {
	case !lists(node, claim):
		return errors.New("is not among the Node's addresses")
	case notIP != nil && claim != node.Name && !strings.HasPrefix(claim, node.Name+"."):
		return errors.New("is not the Node's name")
	case notIP == nil && (!ip.IsGlobalUnicast() || slices.ContainsFunc(cluster.ServiceRanges, contains)),
		slices.Contains([]string{"localhost", "kubernetes", "kubernetes.default"}, claim), strings.Contains(claim+".", ".svc."),
		claim == apiServer && !isControlPlane:
		return errors.New("is the API server's or a Service's")
	}
	for i := range nodes {
		// The older Node has the better right, so that no kubelet can keep another from its certificate.
		if other := &nodes[i]; other.Name != node.Name && lists(other, claim) && !node.CreationTimestamp.Before(&other.CreationTimestamp) {
			return fmt.Errorf("is also that of the Node %s; if that is gone, delete it", other.Name)
		}
	}
	return nil
}
