package fakenode

import (
	"context"
	"errors"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
)

const servingCertificate = "/var/lib/kubelet/pki/kubelet-server-current.pem"

// Approver is the key in a node's Crashes that keeps its kubelet from getting a serving certificate.
const Approver = "approver"

// works reports whether the cluster has a built-in's workload, and it does not crash.
func (n *Node) works(name string) bool {
	_, crashes := n.Crashes[name]
	const apps = "/apis/apps/v1/namespaces/kube-system/"
	return !crashes && (n.Cluster.Get(apps+"daemonsets/"+name, nil) || n.Cluster.Get(apps+"deployments/"+name, nil))
}

func (n *Node) resolve(_ context.Context, server netip.Addr, name string) ([]netip.Addr, error) {
	defer n.enter()()
	var stored corev1.ConfigMap
	n.Cluster.Get(builtin.SettingsPath, &stored)
	cluster, err := builtin.ReadSettings(&stored)
	if err != nil || !n.works(builtin.DNSName) || server != cluster.DNSAddress() || !strings.HasSuffix(name, cluster.Domain+".") {
		return nil, errors.New("asking " + server.String() + ": connection refused")
	}
	return []netip.Addr{cluster.ServiceRanges[0].Addr().Next()}, nil
}

// simulateBuiltins does for a registered node what the built-ins' pods would.
func (n *Node) simulateBuiltins(node string) {
	address := n.Addresses[len(n.Addresses)-1].IP.String()
	// The first line saves parsing the file at each step.
	if _, down := n.Crashes[Approver]; !down && !strings.HasPrefix(n.Text(servingCertificate), address+"\n") &&
		n.flag(component.Kubelet, "rotate-server-certificates") == "true" && strings.HasPrefix(n.Cluster.host.Text(component.CAFile), "-----") {
		cert, key := n.Cluster.host.issue(component.PKIDir+"/ca", "system:node:"+node, []string{address})
		n.Write(servingCertificate, address+"\n"+cert+key)
	}
	if path := builtin.MetricsAPI + "/nodes/" + node; n.works(builtin.MetricsName) {
		n.Cluster.Put(path, struct{}{})
	} else {
		n.Cluster.Delete(path)
	}
}
