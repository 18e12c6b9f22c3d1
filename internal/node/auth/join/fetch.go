package join

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// Offer is what a token gets a worker.
type Offer struct {
	// Bootstrap lets the kubelet ask for a certificate of its own. Proxy has no credential yet.
	Bootstrap, Proxy kube.Kubeconfig
	// Version is the API server's, and ExistingNode the Node that already has the worker's name.
	Version      string
	ExistingNode *corev1.Node
}

// Fetch learns the cluster's CA, verifies it against the token, and only then sends the token.
// An error that waiting cannot fix is permanent.
func Fetch(ctx context.Context, m *machine.Machine, server string, token Token, nodeName string) (*Offer, error) {
	client, ca, err := connect(ctx, m, server, token)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	// Read it again, now that the server is verified.
	info, err := clusterInfo(ctx, client)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, explain(err, token, "hyperkube node token")
	}
	offer := &Offer{
		Bootstrap: kube.Kubeconfig{Server: server, CA: ca, User: "kubelet-bootstrap", Token: token.Bootstrap()},
		Proxy:     kube.Kubeconfig{Server: server, CA: ca, User: nodeUser + nodeName},
	}
	if info.Data[proxiersKey] == "" {
		return nil, machine.Permanent(errors.New("that cluster gives a new node's kube-proxy no rights; " +
			"if kubeadm made it, set KUBE_MODE to kubeadm here too, and otherwise upgrade its control plane first"))
	}
	if err := offer.readCluster(ctx, client, nodeName); err != nil {
		return nil, err
	}
	// Judge refuses the name of any machine that is Ready.
	if node := offer.ExistingNode; node != nil && metav1.HasLabel(node.ObjectMeta, kube.ControlPlaneLabel) && kube.NotReady(node) != nil {
		return nil, machine.Permanent(fmt.Errorf("the name %s belongs to another machine, a control plane; "+
			"give this one a HOSTNAME_OVERRIDE", nodeName))
	}
	return offer, nil
}

func (o *Offer) readCluster(ctx context.Context, client *kube.Client, nodeName string) (err error) {
	if o.Version, err = client.Version(ctx); err == nil {
		o.ExistingNode, err = client.Nodes().Find(ctx, nodeName)
	}
	return err
}

func clusterInfo(ctx context.Context, client *kube.Client) (*corev1.ConfigMap, error) {
	return client.ConfigMaps(publicNamespace).Get(ctx, clusterInfoName, metav1.GetOptions{})
}

func connect(ctx context.Context, m *machine.Machine, server string, token Token) (client *kube.Client, ca []byte, err error) {
	if ca, err = discover(ctx, m, server, token); err != nil {
		return nil, nil, err
	}
	client, err = kube.New(m, &rest.Config{Host: server, BearerToken: token.Bootstrap(), TLSClientConfig: rest.TLSClientConfig{CAData: ca}})
	return client, ca, err
}

func discover(ctx context.Context, m *machine.Machine, server string, token Token) ([]byte, error) {
	// No credential is sent on this connection, and only a CA that matches the token is taken from it.
	unverified, err := kube.New(m, &rest.Config{Host: server, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	if err != nil {
		return nil, err
	}
	defer unverified.Close()
	info, err := clusterInfo(ctx, unverified)
	if err != nil {
		return nil, fmt.Errorf("%w; check KUBERNETES_MASTER_NAME, and `hyperkube node status` on the control-plane node", err)
	}
	published, _ := kube.DecodeKubeconfig([]byte(info.Data["kubeconfig"]))
	ca, ok := token.trusted(published.CA)
	if !ok {
		return nil, machine.Permanent(errors.New("its CA is not the one in KUBE_JOIN_TOKEN, " +
			"so it is another cluster or an impostor; check KUBERNETES_MASTER_NAME and the token"))
	}
	return ca, nil
}

// explain says what to do about the failure of a request that carried the token.
func explain(err error, token Token, command string) error {
	var unverified *tls.CertificateVerificationError
	switch {
	case errors.As(err, &unverified):
		return machine.Permanent(fmt.Errorf("%w; if this is the right server, "+
			"add the name to EXTRA_SANS there, and check both clocks", unverified))
	case apierrors.IsUnauthorized(err):
		return machine.Permanent(fmt.Errorf("token %s has expired or was deleted; "+
			"get a new KUBE_JOIN_TOKEN from `%s` on the control-plane node", token.ID, command))
	}
	return err
}
