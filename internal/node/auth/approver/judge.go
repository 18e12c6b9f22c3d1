package approver

import (
	"context"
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
	"k8s.io/apimachinery/pkg/util/validation"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/kube"
)

const nodeUser = "system:node:"

// denial is a refusal that no change in the cluster can fix. Any other leaves the request pending.
type denial struct{ error }

// cluster is what requests are judged by.
type cluster struct {
	settings builtin.Settings
	nodes    []corev1.Node
	// controlPlanes holds their names, and apiNames what their API servers' certificates cover.
	controlPlanes, apiNames []string
	isRemoved               func(context.Context, string) (bool, error)
	resolve                 func(context.Context, string) ([]string, error)
}

func (c *cluster) node(name string) *corev1.Node {
	if i := slices.IndexFunc(c.nodes, func(node corev1.Node) bool { return node.Name == name }); i >= 0 {
		return &c.nodes[i]
	}
	return nil
}

func parse(request *certificatesv1.CertificateSigningRequest) (*x509.CertificateRequest, error) {
	block, _ := pem.Decode(request.Spec.Request)
	if block == nil {
		return nil, errors.New("it holds no PEM")
	}
	return x509.ParseCertificateRequest(block.Bytes)
}

// judgeJoin returns why a join token must not get this client certificate now.
// The signer refuses other usages, organisations and kinds of name.
func (c *cluster) judgeJoin(ctx context.Context, request *certificatesv1.CertificateSigningRequest) error {
	asked, err := parse(request)
	if err != nil {
		return denial{err}
	}
	name, isNode := strings.CutPrefix(asked.Subject.CommonName, nodeUser)
	if !isNode || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return denial{fmt.Errorf("%.80q is not a node", asked.Subject.CommonName)}
	}
	if slices.Contains(c.controlPlanes, name) {
		return denial{fmt.Errorf("the name %s is a control plane's; give this machine a HOSTNAME_OVERRIDE", name)}
	}
	if removed, err := c.isRemoved(ctx, name); err != nil {
		return err
	} else if removed {
		return denial{fmt.Errorf("the node %s was removed; give this machine a HOSTNAME_OVERRIDE, "+
			"or run `hyperkube node token --allow %[1]s` on a control plane", name)}
	}
	// A machine that was reset a moment ago gets its name back as soon as its Node is no longer Ready.
	if node := c.node(name); node != nil && kube.NotReady(node) == nil {
		return fmt.Errorf("the Node %s is Ready", name)
	}
	return nil
}

// judgeServing returns why a kubelet must not get this serving certificate now. A kubelet writes its own Node's
// addresses, and the CA that signs is the one by which clients know the API server. So being listed is not enough.
func (c *cluster) judgeServing(ctx context.Context, request *certificatesv1.CertificateSigningRequest) error {
	name, isNode := strings.CutPrefix(request.Spec.Username, nodeUser)
	if !isNode || !slices.Contains(request.Spec.Groups, "system:nodes") {
		return fmt.Errorf("%s is not a node", request.Spec.Username)
	}
	asked, err := parse(request)
	if err != nil {
		return denial{err}
	}
	if asked.Subject.CommonName != request.Spec.Username {
		return denial{fmt.Errorf("%s asks in the name of %.80q", request.Spec.Username, asked.Subject.CommonName)}
	}
	node := c.node(name)
	if node == nil {
		return fmt.Errorf("there is no Node %s", name)
	}
	var claims []string
	for _, claim := range asked.DNSNames {
		claims = append(claims, strings.ToLower(claim))
	}
	for _, ip := range asked.IPAddresses {
		claims = append(claims, ip.String())
	}
	for _, claim := range claims {
		// The Node's addresses have changed since. Its kubelet would wait 15 minutes before it asked again.
		if !lists(node, claim) {
			return denial{fmt.Errorf("%.255q is not among the Node's addresses", claim)}
		}
	}
	// A control plane has the CA's key, so there is nothing to keep from it.
	if slices.Contains(c.controlPlanes, name) {
		return nil
	}
	for _, claim := range claims {
		if err := c.judgeClaim(ctx, claim, node); err != nil {
			return fmt.Errorf("%.255q %w", claim, err)
		}
	}
	return nil
}

func lists(node *corev1.Node, claim string) bool {
	return slices.ContainsFunc(node.Status.Addresses, func(own corev1.NodeAddress) bool { return same(own.Address, claim) })
}

// same compares two names, or two addresses however they are written.
func same(a, b string) bool {
	return strings.EqualFold(strings.TrimSuffix(a, "."), strings.TrimSuffix(b, ".")) ||
		net.ParseIP(a) != nil && net.ParseIP(a).Equal(net.ParseIP(b))
}

func (c *cluster) judgeClaim(ctx context.Context, claim string, node *corev1.Node) error {
	ip, notIP := netip.ParseAddr(claim)
	contains := func(prefix netip.Prefix) bool { return prefix.Contains(ip) }
	endpoint, _, _ := net.SplitHostPort(c.settings.APIServer)
	_, parent, _ := strings.Cut(claim, ".")
	covers := func(name string) bool { return same(name, claim) || notIP != nil && same(name, "*."+parent) }
	switch {
	case notIP == nil && (!ip.IsGlobalUnicast() || slices.ContainsFunc(c.settings.ServiceRanges, contains)),
		strings.Contains(claim+".", ".svc."),
		slices.ContainsFunc(slices.Concat(c.apiNames, []string{"localhost", "kubernetes", "kubernetes.default", endpoint}), covers):
		return errors.New("is the API server's or a Service's")
	case notIP != nil && !c.isNameOf(ctx, claim, node):
		return errors.New("is not the Node's name, and does not resolve to one of its addresses")
	}
	for i := range c.nodes {
		other := &c.nodes[i]
		// The older Node takes precedence, so that no kubelet can keep another from its certificate.
		yields := !node.CreationTimestamp.Before(&other.CreationTimestamp) || slices.Contains(c.controlPlanes, other.Name)
		if other.Name != node.Name && lists(other, claim) && yields {
			return fmt.Errorf("is also that of the Node %s; if that is gone, delete it", other.Name)
		}
	}
	return nil
}

// isNameOf reports whether a DNS name belongs to a Node: by its name, or as one that a cloud gives a machine.
func (c *cluster) isNameOf(ctx context.Context, claim string, node *corev1.Node) bool {
	if len(validation.IsDNS1123Subdomain(claim)) > 0 {
		return false
	}
	host, _, _ := strings.Cut(claim, ".")
	if short, _, _ := strings.Cut(node.Name, "."); host == short {
		return true
	}
	// Such as ec2-203-0-113-7.compute.amazonaws.com, which a control plane with no internet access cannot resolve.
	for _, own := range node.Status.Addresses {
		if ip, err := netip.ParseAddr(own.Address); err == nil && ip.Is4() &&
			strings.Contains("-"+host+"-", "-"+strings.ReplaceAll(ip.String(), ".", "-")+"-") {
			return true
		}
	}
	found, _ := c.resolve(ctx, claim)
	return slices.ContainsFunc(found, func(address string) bool { return lists(node, address) })
}
