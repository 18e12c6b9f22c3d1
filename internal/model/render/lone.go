package render

import (
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
)

// isOnlyControlPlane reports whether the cluster's data is in this node's etcd alone.
func (n *node) isOnlyControlPlane() bool {
	etcd := n.ownFlags(component.Etcd)
	return !n.portable && n.host.Member == nil && len(n.settings.EtcdServers) == 0 &&
		!etcd.Has("listen-peer-urls") && !etcd.Has("listen-client-urls")
}

// loneFlags spare the only control plane what serves several. Most of that is writes, which wear out flash.
func (n *node) loneFlags(name string) flaglist.List {
	if !n.isOnlyControlPlane() {
		return nil
	}
	switch name {
	case component.ControllerManager, component.Scheduler:
		// After each restart they would wait out the lease of their own former process.
		return flaglist.List{flaglist.New("leader-elect", "false")}
	case component.APIServer:
		// The default reconciler and the proxy between API servers each write a new etcd lease every 10 s.
		flags := flaglist.List{flaglist.New("endpoint-reconciler-type", "master-count")}
		// The server refuses its --peer flags without the gate.
		if !slices.ContainsFunc(n.ownFlags(name), func(f flaglist.Flag) bool { return strings.HasPrefix(f.Name, "peer-") }) {
			flags = append(flags, flaglist.New(flaglist.FeatureGates, "UnknownVersionInteroperabilityProxy=false"))
		}
		return flags
	case component.Etcd:
		// This lets a watch resume on another API server, and wakes etcd for every kind of object.
		flags := flaglist.List{flaglist.New("watch-progress-notify-interval", "1m")}
		// etcd counts a write against its quota only once it is in the database, which may be late for a small quota.
		if n.ownFlags(name).Has("quota-backend-bytes") {
			return flags
		}
		// A write is in the synced write-ahead log before it is acknowledged, so the database can wait. Not on one
		// of several members, whose backup before an upgrade reads only the database. Writes wait in memory.
		return append(flags, flaglist.New("backend-batch-interval", "1m"), flaglist.New("backend-batch-limit", "50"))
	}
	return nil
}
