package component

// Where a node keeps its files. Certificates and kubeconfigs are where kubeadm puts them.
const (
	BinDir  = "/usr/bin"
	UnitDir = "/usr/lib/systemd/system"
	// CNIDir holds the links of the CNI plugins that the release has.
	CNIDir = "/usr/libexec/hyperkube/cni"
	// ModulesDir holds the kernel's modules.
	ModulesDir = "/lib/modules"

	ConfigDir   = "/etc/kubernetes"
	KubeEnvFile = ConfigDir + "/kube-env"
	PKIDir      = ConfigDir + "/pki"
	ManifestDir = ConfigDir + "/manifests"
	// EncryptionFile holds the key with which the API server encrypts Secrets.
	EncryptionFile = PKIDir + "/encryption.yaml"
	// SigningCAFile holds the first certificate of CAFile, while that has two. The controller manager signs with no more than one.
	SigningCAFile = PKIDir + "/ca-signing.crt"
	// AddonDir holds the add-ons' objects that are applied to the cluster.
	AddonDir = ConfigDir + "/addons"
	// ArgsDir holds NAME.env, the flags of each server that runs as a unit.
	ArgsDir = ConfigDir + "/args"

	AdminKubeconfig             = ConfigDir + "/admin.conf"
	ControllerManagerKubeconfig = ConfigDir + "/controller-manager.conf"
	SchedulerKubeconfig         = ConfigDir + "/scheduler.conf"
	ProxyKubeconfig             = ConfigDir + "/kube-proxy.conf"
	KubeletKubeconfig           = ConfigDir + "/kubelet.conf"
	BootstrapKubeconfig         = ConfigDir + "/bootstrap-kubelet.conf"

	KubeletConfigFile = "/var/lib/kubelet/config.yaml"
	KubeletDropInDir  = ConfigDir + "/kubelet.conf.d"
	// VolumePluginDir replaces a default below /usr, which may be read-only.
	VolumePluginDir = "/var/lib/kubelet/volumeplugins"
)

// SharedKeys returns the files in PKIDir that all control planes have alike, and that no set-up could make again.
// The key of the cluster's CA comes last: a node that has it has them all.
func SharedKeys() []string {
	return []string{"sa.pub", "sa.key", "front-proxy-ca.key", "front-proxy-ca.crt", "etcd/ca.key", "etcd/ca.crt", "ca.crt", "ca.key"}
}

// ArgsFile returns the environment file from which a server's unit takes this node's flags.
func (c Component) ArgsFile() string { return ArgsDir + "/" + c.Name + ".env" }

// ManifestFile returns the path of a server's static pod.
func (c Component) ManifestFile() string { return ManifestDir + "/" + c.Name + ".yaml" }
