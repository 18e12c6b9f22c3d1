package condition

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
)

const (
	kubeletLimit = 5 * time.Second
	// A kubelet renews its Lease every 10 seconds. Its Node stays Ready for much longer after a power cut.
	leaseIsFresh = 12 * time.Second
	// joining is how long a new kubelet may wait for its serving certificate.
	joining = 30 * time.Second
	// mostKubelets keeps `status` quick in a large cluster.
	mostKubelets = 100
)

// probeKubelet has the API server call this node's kubelet, as it does for `kubectl logs`.
// Only a control plane has the right to ask for that.
func probeKubelet(ctx context.Context, s *Subject) (f Finding) {
	node, err := s.registered()
	if err == nil {
		err = s.withAPI(ctx, func(ctx context.Context, admin *kube.Client) error {
			f = callKubelet(ctx, admin, node)
			return nil
		})
	}
	if err != nil {
		return failure(err.Error(), configure)
	}
	return f
}

// probeOtherKubelets does the same for the nodes that cannot. It leaves out those that are off, or are still joining.
func probeOtherKubelets(ctx context.Context, s *Subject) Finding {
	var findings Findings
	// Other conditions say why the API does not answer.
	_ = s.withAPI(ctx, func(ctx context.Context, admin *kube.Client) error {
		nodes, err := admin.Nodes().All(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		leases, err := admin.Leases(corev1.NamespaceNodeLease).All(ctx, metav1.ListOptions{})
		now, alive := s.Clock.Now(), map[string]bool{}
		for _, lease := range leases {
			alive[lease.Name] = lease.Spec.RenewTime != nil && now.Sub(lease.Spec.RenewTime.Time) < leaseIsFresh
		}
		nodes = slices.DeleteFunc(nodes, func(node corev1.Node) bool {
			return node.Name == s.Node.Name || !alive[node.Name] || kube.NotReady(&node) != nil || now.Sub(node.CreationTimestamp.Time) < joining
		})
		findings = machine.SideBySide(nodes[:min(len(nodes), mostKubelets)], func(node corev1.Node) Finding { return callKubelet(ctx, admin, &node) })
		return err
	})
	failures := findings.Failures()
	switch {
	case len(findings) == 0:
		return Finding{}
	case len(failures) == 0:
		return passed("the API server reaches %d", len(findings))
	case len(failures) > 1:
		failures[0].Detail += fmt.Sprintf("; nor does it reach %d more", len(failures)-1)
	}
	return failures[0]
}

func callKubelet(ctx context.Context, admin *kube.Client, node *corev1.Node) Finding {
	ctx, cancel := context.WithTimeout(ctx, kubeletLimit)
	defer cancel()
	_, err := admin.Raw(ctx, "/api/v1/nodes/"+node.Name+"/proxy/healthz")
	if err == nil {
		return passed("the API server reaches it")
	}
	reason := health.Quote(err.Error())
	if errors.Is(err, context.DeadlineExceeded) {
		reason = "no answer in " + kubeletLimit.String()
	}
	remedy := fmt.Sprintf("let the control planes reach TCP port %d at %s, in the firewall of %s and in any between them; "+
		"if that is not its address, set NODE_IP there and %s",
		node.Status.DaemonEndpoints.KubeletEndpoint.Port, internalIP(node), node.Name, configure)
	switch code := kube.StatusCode(err); {
	case strings.Contains(reason, "x509"):
		remedy = "the kubelet needs a certificate from the cluster: run `hyperkube node check` on " + node.Name
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		remedy = "the kubelet refuses the API server: take your own authentication flags out of KUBELET_ARGS, and " + configure + " on " + node.Name
	}
	return failure("the API server cannot reach the kubelet of "+node.Name+", so `kubectl logs` and `exec` fail there: "+reason, remedy)
}

func internalIP(node *corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}
