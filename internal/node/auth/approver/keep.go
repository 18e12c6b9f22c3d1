package approver

import (
	"context"
	"time"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Keep is ControlPlane.Keep for a node whose record may not exist yet.
func Keep(ctx context.Context, m *machine.Machine) {
	for m.Clock.Sleep(ctx, time.Second) == nil {
		if node, _ := state.ReadIfAny(m); node != nil && node.ControlPlane {
			(&ControlPlane{node.Name, node.Mode == kubeenv.Kubeadm, MemberNames}).Keep(ctx, m)
		}
	}
}

// MemberNames returns those of etcd's members.
func MemberNames(ctx context.Context, m *machine.Machine) (names []string, err error) {
	if !etcd.HasPeers(m) {
		return nil, nil
	}
	roster, err := members.Survey(ctx, m)
	for _, member := range roster {
		names = append(names, member.Name)
	}
	return names, err
}
