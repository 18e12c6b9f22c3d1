package volumes

import (
	"context"
	"fmt"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// The remedies for volumes that no pod can mount.
const (
	MissingRemedy = "mount its disk, or run `hyperkube node restore --volumes --claim CLAIM FILE` on a control plane; " +
		"to start empty instead, run `mkdir -p -m 0777 FOLDER`"
	StrandedRemedy = "copy the folder to a machine that joins under that name, or delete the claim to start empty"
)

// Survey is what one node can tell of the volumes.
type Survey struct {
	// Present and Missing are this node's, with their folder and without. Stranded are those of Nodes that are gone.
	Present, Missing, Stranded []Volume
}

// Look surveys every volume on a control plane, and on a worker those of its pods.
func Look(ctx context.Context, m *machine.Machine, node *state.Node) (s Survey, err error) {
	var all []Volume
	nodes := []string{node.Name}
	if node.ControlPlane {
		err = kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) (err error) {
			if all, err = List(ctx, admin); err == nil && len(all) > 0 {
				nodes, _, err = admin.Nodes().Names(ctx, metav1.ListOptions{})
			}
			return err
		})
	} else {
		err = kube.As(m, component.KubeletKubeconfig, func(kubelet *kube.Client) (err error) {
			all, err = OfPods(ctx, kubelet, node.Name)
			return err
		})
	}
	if err != nil {
		return s, err
	}
	for _, v := range all {
		switch {
		case v.Node == node.Name && m.Exists(v.Path):
			s.Present = append(s.Present, v)
		case v.Node == node.Name:
			s.Missing = append(s.Missing, v)
		case v.Node != "" && !slices.Contains(nodes, v.Node):
			s.Stranded = append(s.Stranded, v)
		}
	}
	return s, nil
}

// Join lists volumes for a message.
func Join(volumes []Volume) string {
	var names []string
	for _, v := range volumes {
		names = append(names, v.String())
	}
	return strings.Join(names, ", ")
}

// AfterRestore returns a line for each volume whose folder this machine lacks, and that is not on its way.
func AfterRestore(ctx context.Context, m *machine.Machine) (lines []string) {
	var s Survey
	node, err := state.Read(m)
	if err == nil {
		s, err = machine.Ask(ctx, func(ctx context.Context) (Survey, error) { return Look(ctx, m, node) })
	}
	if err != nil {
		return []string{"`hyperkube node check` names the volumes that this machine lacks"}
	}
	coming, _ := state.RestoringVolumesFile.Read(m)
	for _, v := range s.Missing {
		if !slices.ContainsFunc(coming, func(other *state.RestoringVolume) bool { return other.Claim == v.Claim }) {
			lines = append(lines, fmt.Sprintf("the volume of %s is not in the backup, and its pods wait: %s", v, MissingRemedy))
		}
	}
	return lines
}

// NameStranded is an action that tells which volumes are on a node that has left the cluster.
type NameStranded string

func (NameStranded) String() string { return "" }

// Do implements machine.Action.
func (a NameStranded) Do(ctx context.Context, m *machine.Machine) error {
	return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
		all, err := List(ctx, admin)
		for _, v := range all {
			if v.Node == string(a) {
				m.Notef("warning: the volume of %s stays on that machine, and its pods wait: %s", v, StrandedRemedy)
			}
		}
		if err != nil {
			return fmt.Errorf("%s is removed, but its volumes could not be listed: %w; `hyperkube node check` names them", string(a), err)
		}
		return nil
	})
}
