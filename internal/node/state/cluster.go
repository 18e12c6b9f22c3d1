package state

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"k8s.io/client-go/util/cert"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
)

// ClusterFile holds the Cluster.
var ClusterFile = Record[*Cluster]{Path: Dir + "/cluster.json", Format: 1}

// Cluster is what a cluster was made with, and cannot be given anew. Its control-plane nodes keep it.
type Cluster struct {
	// ServiceRanges and PodRanges are as in flags: one range, or two with a comma between.
	ServiceRanges string `json:"serviceRanges"`
	PodRanges     string `json:"podRanges"`
	Domain        string `json:"domain"`
	// EtcdServers is empty for the node's own etcd.
	EtcdServers string `json:"etcdServers,omitempty"`
	EtcdPrefix  string `json:"etcdPrefix"`
	// UID is that of the namespace kube-system, which is made with the cluster's first object.
	UID string `json:"uid,omitempty"`
	// CA is the hash of the CA's key. An earlier release's reset leaves this record behind,
	// and it must not bind the next cluster.
	CA string `json:"authority"`
}

// Env returns the ranges and the domain as a kube-env has them. Of no cluster it is empty.
func (c *Cluster) Env() (env kubeenv.Env) {
	if c != nil {
		// A value that was never readable binds nothing.
		_ = env.Set("SERVICE_CLUSTER_IP_RANGE", c.ServiceRanges)
		_ = env.Set("CLUSTER_IP_RANGE", c.PodRanges)
		_ = env.Set("DNS_DOMAIN", c.Domain)
	}
	return env
}

// cas returns the hash of each CA's key in the node's file, which holds two during a rotation. With no CA it returns one "".
func cas(m *machine.Machine) (hashes []string) {
	certs, err := cert.CertsFromFile(m.Path(component.CAFile))
	if err != nil {
		return []string{""}
	}
	for _, ca := range certs {
		hashes = append(hashes, fmt.Sprintf("%x", sha256.Sum256(ca.RawSubjectPublicKeyInfo)))
	}
	return hashes
}

func ca(m *machine.Machine) string { return cas(m)[0] }

// ReadCluster returns the record of the cluster whose CA the node holds, or nil.
func ReadCluster(m *machine.Machine) (*Cluster, error) {
	cluster, err := ClusterFile.Read(m)
	if err != nil || cluster == nil || !NodeFile.Exists(m) || !slices.Contains(cas(m), cluster.CA) {
		return nil, err
	}
	return cluster, nil
}

// Write stores the record, for the cluster whose CA the node holds.
func (c Cluster) Write(m *machine.Machine) error {
	c.CA = ca(m)
	return ClusterFile.Write(m, &c)
}
