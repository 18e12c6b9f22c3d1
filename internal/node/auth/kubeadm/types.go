package kubeadm

import "hyperpack/internal/model/render"

// These are the parts of kubeadm's v1beta4 API, and of the components' own, that we set. The real
// types live in k8s.io/kubernetes, which this module does not import.

const apiVersion = "kubeadm.k8s.io/v1beta4"

type typeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

type endpoint struct {
	AdvertiseAddress string `json:"advertiseAddress"`
	BindPort         int    `json:"bindPort"`
}

type registration struct {
	Name      string `json:"name"`
	CRISocket string `json:"criSocket"`
	// Taints is empty, not absent, so that a control-plane node runs workloads.
	Taints []struct{} `json:"taints"`
}

type initConfiguration struct {
	typeMeta
	LocalAPIEndpoint endpoint     `json:"localAPIEndpoint"`
	NodeRegistration registration `json:"nodeRegistration"`
}

type joinConfiguration struct {
	typeMeta
	Discovery struct {
		BootstrapToken struct {
			APIServerEndpoint string   `json:"apiServerEndpoint"`
			Token             string   `json:"token"`
			CACertHashes      []string `json:"caCertHashes"`
		} `json:"bootstrapToken"`
	} `json:"discovery"`
	NodeRegistration registration  `json:"nodeRegistration"`
	ControlPlane     *joinAsServer `json:"controlPlane,omitempty"`
}

type joinAsServer struct {
	LocalAPIEndpoint endpoint `json:"localAPIEndpoint"`
}

type arg struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type server struct {
	ExtraArgs []arg    `json:"extraArgs,omitempty"`
	ExtraEnvs []arg    `json:"extraEnvs,omitempty"`
	CertSANs  []string `json:"certSANs,omitempty"`
}

type localEtcd struct {
	DataDir      string   `json:"dataDir"`
	ExtraArgs    []arg    `json:"extraArgs,omitempty"`
	PeerCertSANs []string `json:"peerCertSANs,omitempty"`
}

type externalEtcd struct {
	Endpoints []string `json:"endpoints"`
	CAFile    string   `json:"caFile,omitempty"`
	CertFile  string   `json:"certFile,omitempty"`
	KeyFile   string   `json:"keyFile,omitempty"`
}

type addon struct {
	Disabled bool `json:"disabled,omitempty"`
}

type clusterConfiguration struct {
	typeMeta
	KubernetesVersion    string `json:"kubernetesVersion"`
	ImageRepository      string `json:"imageRepository"`
	ControlPlaneEndpoint string `json:"controlPlaneEndpoint"`
	CertificatesDir      string `json:"certificatesDir"`
	EncryptionAlgorithm  string `json:"encryptionAlgorithm"`
	Networking           struct {
		ServiceSubnet string `json:"serviceSubnet"`
		PodSubnet     string `json:"podSubnet"`
		DNSDomain     string `json:"dnsDomain"`
	} `json:"networking"`
	APIServer         server `json:"apiServer"`
	ControllerManager server `json:"controllerManager"`
	Scheduler         server `json:"scheduler"`
	Etcd              struct {
		Local    *localEtcd    `json:"local,omitempty"`
		External *externalEtcd `json:"external,omitempty"`
	} `json:"etcd"`
	DNS   addon `json:"dns"`
	Proxy addon `json:"proxy"`
}

type kubeletConfiguration struct {
	typeMeta
	CgroupDriver       string   `json:"cgroupDriver"`
	ClusterDNS         []string `json:"clusterDNS"`
	VolumePluginDir    string   `json:"volumePluginDir"`
	ServerTLSBootstrap bool     `json:"serverTLSBootstrap,omitempty"`
	FailCgroupV1       *bool    `json:"failCgroupV1,omitempty"`
	render.Reserve
}

type proxyConfiguration struct {
	typeMeta
	Mode               string   `json:"mode"`
	MetricsBindAddress string   `json:"metricsBindAddress,omitempty"`
	NodePortAddresses  []string `json:"nodePortAddresses,omitempty"`
	Conntrack          struct {
		MaxPerCore *int `json:"maxPerCore,omitempty"`
		Min        *int `json:"min,omitempty"`
	} `json:"conntrack"`
}
