package kube

import (
	"fmt"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Kubeconfig is one user's way to one server. It names no other file, so a pod can mount it alone.
type Kubeconfig struct {
	Server    string
	CA        []byte
	User      string
	Cert, Key []byte
	Token     string
	// As and AsGroups are whom the user impersonates.
	As       string
	AsGroups []string
}

const clusterName = "kubernetes"

// Encode returns the kubeconfig as a file holds it. Without a User it describes only the cluster.
func (k Kubeconfig) Encode() ([]byte, error) {
	config := api.NewConfig()
	cluster := &api.Cluster{Server: k.Server, CertificateAuthorityData: k.CA}
	if k.User == "" {
		// As kubeadm writes cluster-info.
		config.Clusters[""] = cluster
		return clientcmd.Write(*config)
	}
	config.CurrentContext = k.User + "@" + clusterName
	config.Clusters[clusterName] = cluster
	config.AuthInfos[k.User] = &api.AuthInfo{
		ClientCertificateData: k.Cert, ClientKeyData: k.Key, Token: k.Token,
		Impersonate: k.As, ImpersonateGroups: k.AsGroups,
	}
	config.Contexts[config.CurrentContext] = &api.Context{Cluster: clusterName, AuthInfo: k.User}
	return clientcmd.Write(*config)
}

// DecodeKubeconfig reads a kubeconfig of one cluster and at most one user.
func DecodeKubeconfig(data []byte) (Kubeconfig, error) {
	var k Kubeconfig
	config, err := clientcmd.Load(data)
	if err != nil {
		return k, err
	}
	if len(config.Clusters) != 1 || len(config.AuthInfos) > 1 {
		return k, fmt.Errorf("it has %d clusters and %d users, not one of each", len(config.Clusters), len(config.AuthInfos))
	}
	for _, cluster := range config.Clusters {
		k.Server, k.CA = cluster.Server, cluster.CertificateAuthorityData
	}
	for name, user := range config.AuthInfos {
		k.User, k.Cert, k.Key, k.Token = name, user.ClientCertificateData, user.ClientKeyData, user.Token
		k.As, k.AsGroups = user.Impersonate, user.ImpersonateGroups
	}
	return k, nil
}
