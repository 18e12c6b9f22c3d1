package upkeep

import (
	"context"
	"fmt"

	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
)

// Health is whether etcd takes writes, and for how much longer.
type Health struct {
	// Remedy is empty if all is well. With a remedy, Failed says that writes fail already.
	Detail, Remedy string
	Failed         bool
}

const makeRoom = "delete objects that you do not need, and the node reclaims their space within 10 minutes " +
	"(`kubectl get --raw /metrics | grep ^apiserver_resource_objects` counts them by kind); or raise " +
	"--quota-backend-bytes in ETCD_ARGS in each control plane's kube-env, and run `hyperkube node configure` there"

// Probe makes a write to this node's etcd. The error says that the member does not answer, or has no quorum.
func Probe(ctx context.Context, m *machine.Machine) (Health, error) {
	member, err := etcd.Local(m)
	if err != nil {
		return Health{}, err
	}
	// The write comes first, since it is what raises the alarm of a database that has just filled up.
	writeErr := member.TryWrite(ctx)
	status, err := member.Status(ctx)
	usage := fmt.Sprintf("%d of %d MiB", status.Size>>20, status.Quota>>20)
	switch {
	case err != nil:
		return Health{}, err
	case status.HasAlarm("CORRUPT"):
		return Health{
			Failed: true, Detail: "etcd's members hold different data, so it refuses every request",
			Remedy: "wait a few minutes, since one member that differs from the others heals by itself; " +
				"if this lasts, run `hyperkube node restore` with the latest backup from before it began",
		}, nil
	case status.HasAlarm("NOSPACE"):
		return Health{Failed: true, Detail: "etcd is full (" + usage + "), so the cluster can store no change", Remedy: makeRoom}, nil
	case writeErr != nil:
		return Health{}, fmt.Errorf("a write failed: %w", writeErr)
	case status.Quota <= 0:
		return Health{Detail: fmt.Sprintf("takes writes; %d MiB, with no quota", status.Size>>20)}, nil
	case reaches(status, warnPercent):
		return Health{Detail: "etcd is nearly full (" + usage + "), and will refuse writes when it is full", Remedy: makeRoom}, nil
	}
	return Health{Detail: "takes writes; " + usage + " used"}, nil
}
