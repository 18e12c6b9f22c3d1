// Package agent maintains one node's part of the pod network: it watches the cluster,
// has netroute and netfilter program the kernel, and says whether that worked. What it programmed outlives it, so
// a restart disturbs no traffic.
package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"hyperpack/internal/node/network/netroute"
)

// Options say what the agent is to keep.
type Options struct {
	Node string
	netroute.Cluster
	Policy bool
	// DaemonSet, if given, is the name of the agent's own in kube-system. When that goes, the agent withdraws.
	DaemonSet string
	// Period is the time between checks for what the kernel sends no event about, such as sysctls.
	Period time.Duration
}

// Agent is one node's. As an http.Handler, it answers whether all is programmed, and why not.
type Agent struct {
	options Options
	system  System
	cluster *cluster
	// The loops are separate, so that a change to a pod does not read a thousand routes.
	routes, rules *loop
	responder     responder
	// probing limits how many probes run at once, since any user of the node can ask for one.
	probing chan struct{}
}

// New returns an agent that has not started yet.
func New(options Options, system System, api *rest.Config) (*Agent, error) {
	a := &Agent{options: options, system: system, routes: newLoop("routes", system.Notef), rules: newLoop("rules", system.Notef)}
	a.responder.listeners, a.probing = map[netip.Addr]net.Listener{}, make(chan struct{}, 4)
	var err error
	a.cluster, err = newCluster(api, options, a.routes.wake, a.rules.wake)
	return a, err
}

// Run returns when the context ends.
func (a *Agent) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { a.cluster.watch(ctx) })
	if !a.cluster.await(ctx, a.system.Notef) {
		return
	}
	rules := &ruleKeeper{Agent: a, tables: newTables(a.system), sandboxes: watchSandboxes(a.system, a.rules.wake)}
	defer rules.sandboxes.close()
	running.Go(func() {
		if err := a.system.Watch(ctx, a.routes.wakeSoon, a.rules.wakeSoon); err != nil {
			a.system.Notef("damage to rules or routes may go unnoticed for %s: %v", a.options.Period, err)
		}
	})
	// Rules come first: after a reboot, no other node's pod gets here before the policies do.
	a.rules.once(ctx, rules.reconcile, false)
	running.Go(func() { a.rules.run(ctx, a.options.Period, rules.reconcile) })
	a.routes.run(ctx, a.options.Period, a.reconcileRoutes)
	running.Wait()
	rules.tables.releaseGuard()
	_ = a.listenAt(ctx, nil) // Closing does not fail.
	// The pod may have been stopped before the loops had removed everything.
	if a.cluster.ownerDeleted() {
		if err := a.system.Withdraw(); err != nil {
			a.system.Notef("%v", err)
		}
	}
}

// disabled says why the agent must remove its routes and policies, or is nil.
func (a *Agent) disabled() error {
	if a.cluster.ownerDeleted() {
		return fmt.Errorf("the DaemonSet %s is gone", a.options.DaemonSet)
	}
	return a.system.Displaced()
}

// self returns this node, once it has all that the network needs.
func (a *Agent) self() (*netroute.Node, error) {
	switch self := a.cluster.nodes.get(a.options.Node); {
	case self == nil:
		return nil, fmt.Errorf("the cluster has no Node %s; see whether the kubelet runs", a.options.Node)
	case len(self.PodRanges) == 0:
		return nil, fmt.Errorf("the Node %s has no pod range; see whether the controller manager has one left", self.Name)
	case len(self.Addresses) == 0:
		return nil, fmt.Errorf("the Node %s has no address yet", self.Name)
	default:
		return self, nil
	}
}

func (a *Agent) reconcileRoutes(ctx context.Context, _ bool) (string, error) {
	if err := a.disabled(); err != nil {
		return "", errors.Join(err, netroute.Apply(a.system.Kernel, netroute.Wanted{}))
	}
	self, err := a.self()
	if err != nil {
		return "", err
	}
	wanted, leftOut := netroute.Plan(a.options.Cluster, self, a.cluster.nodes.list())
	err = errors.Join(netroute.Apply(a.system.Kernel, wanted), leftOut, a.system.forwards(self.PodRanges))
	if a.options.Mode == netroute.None {
		return "none are this agent's to make", err
	}
	err = errors.Join(err, a.listenAt(ctx, self.PodRanges))
	return fmt.Sprintf("%d to other nodes' pods, by %s", len(wanted.Routes), a.options.Mode), err
}
