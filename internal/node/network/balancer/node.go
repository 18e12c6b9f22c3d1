package balancer

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// URL is the server in the kubeconfigs of a worker with a balancer.
const URL = "https://" + component.BalancerAddress

// InUse reports whether the node's kubeconfigs lead to the balancer. The set-up of a release that has none
// points them back at kube-env's address.
func InUse(m *machine.Machine) bool { return strings.Contains(m.Text(component.ProxyKubeconfig), URL) }

// Abandoned reports whether it is certain that no kubeconfig leads to the balancer. A read error is not enough.
func Abandoned(m *machine.Machine) bool {
	for _, file := range []string{component.KubeletKubeconfig, component.ProxyKubeconfig} {
		if text, err := m.ReadFile(file); err != nil && !errors.Is(err, fs.ErrNotExist) || strings.Contains(string(text), URL) {
			return false
		}
	}
	return true
}

// Wanted reports whether a worker is to have a balancer. Unless kube-env says, a worker that joined without
// one stays so until its cluster has a second API server.
func Wanted(ctx context.Context, m *machine.Machine, env *kubeenv.Env) bool {
	switch {
	case env.Balancer != nil:
		return *env.Balancer
	case m.Text(component.ProxyKubeconfig) == "" || InUse(m):
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, DefaultPace.Timeout)
	defer cancel()
	listed, _ := List(ctx, m)
	return len(listed) > 1
}

// List returns the API servers, as this node's kube-proxy sees them.
func List(ctx context.Context, m *machine.Machine) (servers []string, err error) {
	err = kube.As(m, component.ProxyKubeconfig, func(client *kube.Client) (err error) {
		servers, err = listServers(ctx, client)
		return err
	})
	return servers, err
}

// HasDifferentCA reports whether the server at host:port has another CA than this node's cluster.
func HasDifferentCA(ctx context.Context, m *machine.Machine, server string) bool {
	client, err := kube.New(m, &rest.Config{
		Host: "https://" + server, TLSClientConfig: rest.TLSClientConfig{CAData: []byte(m.Text(component.CAFile))},
	})
	if err != nil {
		return false
	}
	defer client.Close()
	_, err = client.Version(ctx)
	return errors.As(err, &x509.UnknownAuthorityError{})
}

// Ask returns what this node's running balancer knows.
func Ask(ctx context.Context, m *machine.Machine) (servers Servers, err error) {
	client, err := kube.New(m, &rest.Config{Host: "http://" + component.BalancerHealth})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	body, err := client.Raw(ctx, serversPath)
	if err != nil {
		return nil, fmt.Errorf("%s does not answer: %w", component.Balancer, err)
	}
	err = json.Unmarshal(body, &servers)
	return servers, err
}

// String gives the state of each server that has been probed, in one line.
func (all Servers) String() string {
	var parts []string
	for _, s := range all {
		switch {
		case s.Ready && s.Connections > 0:
			parts = append(parts, s.Address+" is in use")
		case s.Ready:
			parts = append(parts, s.Address+" is ready")
		case s.Problem != "":
			parts = append(parts, s.Address+" is not ready ("+s.Problem+")")
		}
	}
	return strings.Join(parts, ", ")
}

// ProxyRemedy is what to do about a ProxyError.
const ProxyRemedy = "see that hyperkube-monitor runs on a control plane, and that `kubectl get nodes` lists this one; " +
	"if it does and that lasts, run `hyperkube node reset` and join again"

// ProxyError returns the API server's refusal of this node's kube-proxy, or nil for any other outcome.
func ProxyError(ctx context.Context, m *machine.Machine) error {
	if _, err := List(ctx, m); apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		return fmt.Errorf("the API server refuses kube-proxy: %w", err)
	}
	return nil
}
