package render

import (
	"errors"
	"slices"
	"strings"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/kubeenv"
)

// AuditLog is where a hardened API server logs requests.
const AuditLog = "/var/log/kubernetes/audit/audit.log"

// AdmissionFlag names the API server's file that holds Pod Security's defaults.
const AdmissionFlag = "admission-control-config-file"

const (
	hardeningDir = component.ConfigDir + "/hardening"
	// AdmissionFile is ours for AdmissionFlag.
	AdmissionFile      = hardeningDir + "/admission.yaml"
	auditPolicyFile    = hardeningDir + "/audit-policy.yaml"
	authenticationFile = hardeningDir + "/authentication.yaml"
)

// hardeningFiles are those that a hardened API server reads.
var hardeningFiles = []struct{ flag, path, text string }{
	{AdmissionFlag, AdmissionFile, admissionText},
	{"audit-policy-file", auditPolicyFile, auditPolicyText},
	{"authentication-config", authenticationFile, authenticationText},
}

// checkHardening names what the profile cannot do on this node.
func (n *node) checkHardening() error {
	s := &n.settings
	if !n.cluster.Hardened() || !s.ControlPlane {
		return nil
	}
	if s.Mode == kubeenv.Kubeadm {
		return errors.New("`KUBE_HARDENING: cis` is for `pods` and `units` mode, since kubeadm makes its servers itself; " +
			"set `KUBE_HARDENING: none`, or use one of those modes")
	}
	own := n.ownFlags(component.APIServer)
	if own.Has(AdmissionFlag) {
		n.warnings = append(n.warnings, "KUBE_HARDENING sets no Pod Security level and no limit on events, "+
			"since kube-apiserver has your own --"+AdmissionFlag)
	}
	// A build knows nothing of the host, and a control plane that joins has yet to get the key.
	knowsKey := (n.host.Cluster != nil || n.host.NewCluster) && s.JoinToken == ""
	if n.secrets == Decrypt || n.secrets == NoKey && knowsKey && !own.Has(EncryptionFlag) {
		n.warnings = append(n.warnings, "KUBE_HARDENING does not encrypt Secrets, which the benchmark asks for; set `KUBE_ENCRYPT_SECRETS: true`")
	}
	return nil
}

// ownFlags returns the operator's: those of the spec and of kube-env.
func (n *node) ownFlags(name string) flaglist.List {
	return flaglist.Layer(n.spec[name], n.settings.Args[name])
}

// hardeningFlags are the profile's defaults for a server. The kubelet's are in its file.
func (n *node) hardeningFlags(name string) flaglist.List {
	if !n.cluster.Hardened() {
		return nil
	}
	ciphers := flaglist.New("tls-cipher-suites", builtin.StrongCiphers)
	switch name {
	case component.APIServer:
		return append(n.hardenedAPIServer(), ciphers)
	case component.ControllerManager:
		return flaglist.List{flaglist.New("terminated-pod-gc-threshold", "1000"), ciphers}
	case component.Scheduler:
		return flaglist.List{ciphers}
	case component.Etcd:
		// etcd refuses a list beside TLS 1.3, which has no choice of ciphers.
		if version, _ := n.ownFlags(name).Lookup("tls-min-version"); version != "TLS1.3" {
			return flaglist.List{flaglist.New("cipher-suites", builtin.StrongCiphers)}
		}
	}
	return nil
}

// hardenedAPIServer leaves out each flag with which the server would not start beside one of the operator's.
func (n *node) hardenedAPIServer() flaglist.List {
	own := n.ownFlags(component.APIServer)
	flags := flaglist.List{
		flaglist.New("audit-log-compress", "true"),
		flaglist.New("audit-log-maxage", "30"),
		flaglist.New("audit-log-maxbackup", "10"),
		flaglist.New("audit-log-maxsize", "100"),
		flaglist.New("audit-log-path", AuditLog),
		flaglist.New("service-account-extend-token-expiration", "false"),
	}
	for _, file := range hardeningFiles {
		flags = append(flags, flaglist.New(file.flag, file.path))
	}
	if slices.ContainsFunc(own, func(flag flaglist.Flag) bool {
		return flag.Name == "anonymous-auth" || strings.HasPrefix(flag.Name, "oidc-")
	}) {
		flags = flags.Without("authentication-config")
	}
	if own.Has("admission-control") {
		return flags
	}
	plugins := []string{"NodeRestriction", "DenyServiceExternalIPs"}
	if !own.Has(AdmissionFlag) {
		plugins = append(plugins, "EventRateLimit")
	}
	for _, flag := range own {
		if flag.Name == "disable-admission-plugins" {
			plugins = slices.DeleteFunc(plugins, func(plugin string) bool { return slices.Contains(strings.Split(flag.Value, ","), plugin) })
		}
	}
	return append(flags, flaglist.New("enable-admission-plugins", strings.Join(plugins, ",")))
}

// addHardeningFiles adds those that the API server's flags name.
func (n *node) addHardeningFiles(plan *Plan) error {
	server, _ := plan.Server(component.APIServer)
	for _, file := range hardeningFiles {
		if named, _ := server.Flags.Lookup(file.flag); named == file.path {
			plan.add(File{Path: file.path, Mode: 0o600, Data: []byte(file.text), Kind: ServerConfig, Component: component.APIServer},
				"To change it, name a copy with --"+file.flag+" in KUBE_APISERVER_ARGS.")
		}
	}
	return nil
}

func (n *node) hardenKubelet(config *kubeletConfig) {
	if n.cluster.Hardened() {
		config.SeccompDefault, config.PodPidsLimit = true, n.size().podPids
		config.TLSCipherSuites = strings.Split(builtin.StrongCiphers, ",")
	}
}
