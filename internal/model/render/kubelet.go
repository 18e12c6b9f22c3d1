package render

import (
	"cmp"

	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
)

// kubeletConfig is the part of KubeletConfiguration that we set. Upstream's type would write a zero
// for dozens of other fields, and different ones in each version.
type kubeletConfig struct {
	APIVersion     string `json:"apiVersion"`
	Kind           string `json:"kind"`
	Authentication struct {
		Anonymous toggle `json:"anonymous"`
		Webhook   toggle `json:"webhook"`
		X509      struct {
			ClientCAFile string `json:"clientCAFile"`
		} `json:"x509"`
	} `json:"authentication"`
	Authorization struct {
		Mode string `json:"mode"`
	} `json:"authorization"`
	CgroupDriver             string   `json:"cgroupDriver"`
	ClusterDNS               []string `json:"clusterDNS"`
	ClusterDomain            string   `json:"clusterDomain"`
	ContainerRuntimeEndpoint string   `json:"containerRuntimeEndpoint"`
	ResolvConf               *string  `json:"resolvConf,omitempty"`
	RotateCertificates       bool     `json:"rotateCertificates"`
	SeccompDefault           bool     `json:"seccompDefault,omitempty"`
	StaticPodPath            string   `json:"staticPodPath"`
	TLSCipherSuites          []string `json:"tlsCipherSuites,omitempty"`
	VolumePluginDir          string   `json:"volumePluginDir"`
	Reserve
}

type toggle struct {
	Enabled bool `json:"enabled"`
}

func (n *node) addKubeletConfig(plan *Plan) error {
	if n.settings.Mode == kubeenv.Kubeadm {
		// kubeadm writes this file, and the kubelet's unit waits for it.
		return nil
	}
	config := kubeletConfig{
		APIVersion:               "kubelet.config.k8s.io/v1beta1",
		Kind:                     "KubeletConfiguration",
		CgroupDriver:             cmp.Or(n.host.CgroupDriver, "systemd"),
		ClusterDNS:               texts(n.settings.DNSServers),
		ClusterDomain:            n.settings.DNSDomain,
		ContainerRuntimeEndpoint: n.settings.RuntimeEndpoint,
		RotateCertificates:       true,
		StaticPodPath:            component.ManifestDir,
		VolumePluginDir:          component.VolumePluginDir,
		Reserve:                  plan.Reserve,
	}
	if n.host.ResolvConf != "" || n.host.NoResolvConf {
		config.ResolvConf = &n.host.ResolvConf
	}
	config.Authentication.Webhook.Enabled = true
	config.Authentication.X509.ClientCAFile = component.CAFile
	config.Authorization.Mode = "Webhook"
	n.hardenKubelet(&config)
	data, err := yaml.Marshal(config)
	if err != nil {
		return err
	}
	plan.add(File{Path: component.KubeletConfigFile, Mode: 0o600, Data: data, Kind: UnitConfig, Component: component.Kubelet},
		"To change a setting, put it in a file "+component.KubeletDropInDir+"/NAME.conf.")
	return nil
}
