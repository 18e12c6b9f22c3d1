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
		return flaglist.List{
			// A write is in the synced write-ahead log before it is acknowledged, so the database can wait. Not on one
			// of several members, whose backup before an upgrade reads only the database.
			flaglist.New("backend-batch-interval", "1m"),
			// Each read copies the list of the writes that wait.
			flaglist.New("backend-batch-limit", "500"),
			// This lets a watch resume on another API server, and wakes etcd for every kind of object.
			flaglist.New("watch-progress-notify-interval", "1m"),
		}
	}
	return nil
}
