package render

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"hyperpack/internal/lib/envfile"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
)

// ProxyEnvironment returns the variables, as KEY=value, that send the servers and the runtime through
// kube-env's proxy, or nil if it has none. They may hold a password.
func (p *Plan) ProxyEnvironment() []string { return p.proxy }

func (n *node) proxyEnvironment() (variables []string) {
	s := &n.settings
	if s.HTTPProxy != "" {
		variables = append(variables, "HTTP_PROXY="+string(s.HTTPProxy))
	}
	if s.HTTPSProxy != "" {
		variables = append(variables, "HTTPS_PROXY="+string(s.HTTPSProxy))
	}
	if variables == nil {
		return nil
	}
	own := slices.Concat(
		[]string{"localhost", "127.0.0.1", "::1", ".svc", "." + s.DNSDomain, s.NodeName, s.APIServerHost},
		texts(s.ServiceRanges), texts(s.PodRanges))
	if s.NodeIP.IsValid() {
		own = append(own, s.NodeIP.String())
	}
	// The API server reaches the other nodes' kubelets by address.
	for _, subnet := range n.host.Subnets {
		if subnet.Contains(s.NodeIP) {
			own = append(own, subnet.String())
		}
	}
	for _, server := range s.EtcdServers {
		if u, err := url.Parse(server); err == nil {
			own = append(own, u.Hostname())
		}
	}
	var exempt []string
	for _, name := range slices.Concat(s.NoProxy, own) {
		if name != "" && !slices.Contains(exempt, name) {
			exempt = append(exempt, name)
		}
	}
	return append(variables, "NO_PROXY="+strings.Join(exempt, ","))
}

// environment returns a server's variables. etcd talks only to its own cluster.
func (n *node) environment(c component.Component) []string {
	if c.Name == component.Etcd {
		return nil
	}
	return n.proxyEnvironment()
}

// ProxyFile holds the proxy's variables for the servers' pods, if they have a password. It is in the
// folder that kubeadm's pods mount too.
const ProxyFile = component.PKIDir + "/proxy.env"

// PodEnvironment returns variables as a Pod may show them: a proxy's user and password are left to ProxyFile.
func PodEnvironment(variables []string) []string {
	var shown []string
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		if u, err := url.Parse(value); err == nil && u.User != nil {
			variable = name + "=" + u.Scheme + "://" + u.Host
		}
		shown = append(shown, variable)
	}
	if !slices.Equal(shown, variables) {
		shown = append(shown, envfile.Variable+"="+ProxyFile)
	}
	return shown
}

func (n *node) addProxyFile(plan *Plan) error {
	s := &n.settings
	if s.HasProxyPassword() && (s.Mode == kubeenv.Pods || s.Mode == kubeenv.Kubeadm && s.ControlPlane) {
		plan.add(File{Path: ProxyFile, Mode: 0o600, Data: []byte(strings.Join(n.proxyEnvironment(), "\n") + "\n"), Kind: Watched},
			"To change the proxy, set HTTP_PROXY and HTTPS_PROXY in kube-env.")
	}
	return nil
}

// trustStore returns the host's CAs for the servers that call out: to an OIDC issuer, a
// webhook or a cloud. As units they would read that file anyway.
func (n *node) trustStore(c component.Component) string {
	if c.Name == component.APIServer || c.Name == component.ControllerManager {
		return n.host.TrustStore
	}
	return ""
}

// keepWhatWasMade lets a cluster's own values stand in for the defaults.
func (n *node) keepWhatWasMade() error {
	s, made := &n.settings, n.host.Made
	s.DNSDomain = cmp.Or(s.DNSDomain, made.DNSDomain)
	if len(s.ServiceRanges) == 0 {
		s.ServiceRanges = made.ServiceRanges
	}
	if len(s.PodRanges) == 0 {
		s.PodRanges = made.PodRanges
	}
	return nil
}
