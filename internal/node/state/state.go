// Package state is what `node configure` last applied, and how it ended. The other commands go by it,
// so an edit to kube-env has no effect until it is applied.
package state

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
)

const (
	// NodeFile holds the Node.
	NodeFile = machine.StateDir + "/node.json"
	// OwnedFile stands apart, since an earlier release drops the keys of NodeFile that it does not know.
	OwnedFile = machine.StateDir + "/owned.json"
	// ClusterFile holds the Cluster.
	ClusterFile = machine.StateDir + "/cluster.json"
	outcomeFile = "/run/hyperkube/setup.json"
	// InterruptedMark is there while an install has the node's servers stopped.
	InterruptedMark = machine.StateDir + "/switching"
)

// MotdFile replaces the payload's message of the day.
var MotdFile = "/run/motd.d/" + path.Base(installtree.Motd)

// Node is a node as it was configured.
type Node struct {
	Tag string `json:"tag"`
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
	return machine.ReadRecord[*Node](m, NodeFile)
}

// Write stores the record.
func (n *Node) Write(m *machine.Machine) error { return m.WriteRecord(NodeFile, n) }

// Runtime returns the node's container runtime.
func (n *Node) Runtime() cri.Runtime { return cri.At(n.RuntimeEndpoint) }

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

// Phase is how far set-up has come since the machine booted.
type Phase string

// The phases. Before set-up starts there is none.
const (
	Running  Phase = "running"
	Finished Phase = "finished"
	Failed   Phase = "failed"
)

// Outcome is how the latest `node configure` stands.
type Outcome struct {
	Phase   Phase  `json:"phase"`
	Message string `json:"message,omitempty"`
}

// ReadOutcome returns the zero Outcome if set-up has not run since the machine booted.
func ReadOutcome(m *machine.Machine) (Outcome, error) {
	return machine.ReadRecord[Outcome](m, outcomeFile)
}

// Publish stores the outcome, and makes it the message of the day.
func (o Outcome) Publish(m *machine.Machine, version string) error {
	if err := m.WriteRecord(outcomeFile, o); err != nil {
		return err
	}
	_, err := m.WriteFile(MotdFile, []byte(o.motd(version)), 0o644)
	return err
}

func (o Outcome) motd(version string) string {
	text := fmt.Sprintf("Kubernetes %s: set-up %s", version,
		map[Phase]string{Running: "is under way", Finished: "finished", Failed: "FAILED"}[o.Phase])
	if first, _, _ := strings.Cut(o.Message, "\n"); first != "" {
		text += ": " + first
	}
	return text + "\nIts log: journalctl -u hyperkube-configure    Now: hyperkube node status\n"
}

// Forget removes all that set-up has recorded.
func Forget(m *machine.Machine) error {
	var failures []error
	for _, file := range []string{ClusterFile, SettingsFile, NodeFile, OwnedFile, outcomeFile, MotdFile} {
		failures = append(failures, m.Remove(file))
	}
	return errors.Join(failures...)
}
