package approver

import (
	"context"
	"net"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// NamesAnnotation is on a control plane's Node. It tells the others what that node's APINames are.
const NamesAnnotation = "hyperkube/api-server-names"

// APINames returns the names and addresses in the certificate of this node's API server, with commas between.
func APINames(m *machine.Machine) string {
	certs, err := cert.CertsFromFile(m.Path(component.PKIDir + "/apiserver.crt"))
	if err != nil {
		return ""
	}
	names := slices.Clone(certs[0].DNSNames)
	for _, ip := range certs[0].IPAddresses {
		names = append(names, ip.String())
	}
	slices.Sort(names)
	return strings.Join(names, ",")
}

// observe takes a nil own for an approver that is not on a control plane.
func observe(ctx context.Context, m *machine.Machine, client *kube.Client, own *ControlPlane) (*cluster, error) {
	c := &cluster{
		apiNames:  strings.Split(APINames(m), ","),
		isRemoved: func(ctx context.Context, name string) (bool, error) { return join.IsDenied(ctx, client, name) },
		resolve: func(ctx context.Context, name string) ([]string, error) {
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			return net.DefaultResolver.LookupHost(ctx, name)
		},
	}
	settings, err := join.SettingsIfAny(ctx, client)
	if stored, _ := state.ReadSettings(m); settings == nil && stored != nil {
		settings, err = &stored.Cluster, nil
	}
	if err != nil {
		return nil, err
	} else if settings != nil {
		c.settings = *settings
	}
	if c.nodes, err = client.Nodes().All(ctx, metav1.ListOptions{}); err != nil {
		return nil, err
	}
	if own != nil {
		// A member's Node may not have registered or been labelled yet, or may have been deleted.
		members, err := own.Members(ctx, m)
		if err != nil {
			return nil, err
		}
		c.controlPlanes = append(members, own.Name)
	}
	for _, node := range c.nodes {
		if _, is := node.Labels[kube.ControlPlaneLabel]; is {
			c.controlPlanes = append(c.controlPlanes, node.Name)
			c.apiNames = append(c.apiNames, strings.Split(node.Annotations[NamesAnnotation], ",")...)
		}
	}
	return c, nil
}
