package state

import (
	"errors"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
)

// NodeFile is what set-up last applied. Other commands go by it, so an edit of kube-env has no effect until it is applied.
var NodeFile = Record[*Node]{Path: Dir + "/node.json", Format: 1}

// Node is a node as it was configured.
type Node struct {
	Tag string `json:"tag"`
	// Binary is the SHA-256 of the hyperkube that set the node up. Earlier releases drop it.
	Binary string `json:"binary,omitempty"`
	// Kubernetes and Etcd are the versions whose data the node holds.
	Kubernetes   string       `json:"kubernetes"`
	Etcd         string       `json:"etcd,omitempty"`
	Mode         kubeenv.Mode `json:"mode"`
	ControlPlane bool         `json:"controlPlane"`
	Name         string       `json:"name"`
	// APIServer is the host:port at which other nodes reach the cluster.
	APIServer       string `json:"apiServer"`
	RuntimeEndpoint string `json:"runtimeEndpoint"`
	// EtcdDataDir is set where this node stores the cluster's data.
	EtcdDataDir string   `json:"etcdDataDir,omitempty"`
	Servers     []Server `json:"servers"`
	// Snapshotted says that another release has replaced this one, and etcd's data has been saved since.
	Snapshotted bool `json:"snapshotted,omitempty"`
	// Reserves says that the node has had a render.Reserve from its first set-up on.
	Reserves bool `json:"reserves,omitempty"`
	// NoBridge is kube-env's KUBE_BRIDGE: false.
	NoBridge bool `json:"noBridge,omitempty"`
	// DNS is a digest of what CoreDNS was last set up from.
	DNS string `json:"dns,omitempty"`
}

// Server is a component that the node runs.
type Server struct {
	Name string `json:"name"`
	// Unit is empty for a static pod.
	Unit string `json:"unit,omitempty"`
	// Live and Ready are URLs, and are empty where flags turn them off.
	Live  string `json:"live,omitempty"`
	Ready string `json:"ready,omitempty"`
	// Inputs is a digest of all that the running server was started from.
	Inputs string `json:"inputs"`
}

// ErrNotConfigured says that there is no record.
var ErrNotConfigured = errors.New("this node is not set up; write " + component.KubeEnvFile + " and run `hyperkube node configure`")

// Read returns the record, or ErrNotConfigured.
func Read(m *machine.Machine) (*Node, error) {
	node, err := ReadIfAny(m)
	if err == nil && node == nil {
		return nil, ErrNotConfigured
	}
	return node, err
}

// ReadIfAny returns the record, or nil for a node that is not set up.
func ReadIfAny(m *machine.Machine) (*Node, error) {
	return NodeFile.Read(m)
}

// Write stores the record.
func (n *Node) Write(m *machine.Machine) error { return NodeFile.Write(m, n) }

// UpdateNode changes the record, if there is one, under its lock.
func UpdateNode(m *machine.Machine, change func(*Node)) error {
	return NodeFile.Update(m, func(node *Node) *Node {
		change(node)
		return node
	})
}

// Server returns the named component, if the node runs it.
func (n *Node) Server(name string) (Server, bool) {
	i := slices.IndexFunc(n.Servers, func(s Server) bool { return s.Name == name })
	if i < 0 {
		return Server{}, false
	}
	return n.Servers[i], true
}

// PodsOf returns those of the pods that are a component's static pod on this node.
func (n *Node) PodsOf(pods []machine.Pod, name string) []machine.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod machine.Pod) bool {
		return !pod.Static || pod.Namespace != "kube-system" || pod.Name != name+"-"+n.Name
	})
}

// Forget removes all that set-up has recorded.
func Forget(m *machine.Machine) error {
	var failures []error
	for _, file := range []string{ClusterFile.Path, SettingsFile.Path, NodeFile.Path, OwnedFile.Path, AppliedFile.Path,
		outcomeFile.Path, MonitorFile.Path, ReconcilerFile.Path, SiteFiles.Path, SavedValues.Path, PodsFile.Path, RotationFile.Path, AddressFile.Path,
		MoveFile.Path, MotdFile} {
		failures = append(failures, m.Remove(file))
	}
	return errors.Join(failures...)
}
