package desired

import (
	"context"

	"hyperpack/internal/node/auth/approver"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Approver returns the approver of certificates for a control plane.
func Approver(node *state.Node) *approver.ControlPlane {
	return &approver.ControlPlane{Name: node.Name, ByKubeadm: ProfileOf(node).ByKubeadm, Members: memberNames}
}

func memberNames(ctx context.Context, m *machine.Machine) (names []string, err error) {
	if !etcd.HasPeers(m) {
		return nil, nil
	}
	roster, err := members.Survey(ctx, m)
	for _, member := range roster {
		names = append(names, member.Name)
	}
	return names, err
}
