// Package loadbalancer gives Services of type LoadBalancer their addresses. It runs in each node's monitor.
//
// kube-proxy already forwards whatever address is in a Service's status. So the control planes only choose and write
// that status, and each node reports which ports its host uses and answers ARP and NDP for floating addresses.
// The nodes agree on who holds an address on the LAN itself, so it moves even while no API server runs.
package loadbalancer

import (
	"cmp"
	"context"
	"reflect"
	"sync"
	"time"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	// settingsPeriod is how often the node's copy of the cluster's settings is read.
	settingsPeriod = 10 * time.Second
	// idleWatch is how long a watch lasts while no Service needs anything.
	idleWatch = 30 * time.Minute
	// requestLimit bounds the requests of one round.
	requestLimit = 30 * time.Second
)

// config is what the loops are restarted for.
type config struct {
	// proxy is the URL at which this node's kube-proxy says that it is alive.
	node, proxy      string
	on, controlPlane bool
	ranges           builtin.AddressRanges
}

func readConfig(m *machine.Machine) (c config) {
	node, _ := state.ReadIfAny(m)
	if settings, _ := state.ReadSettings(m); node != nil && settings != nil {
		proxy, _ := node.Server(component.Proxy)
		// kubeadm's kube-proxy is not in the record.
		url := cmp.Or(proxy.Live, "http://127.0.0.1:10256/livez")
		c = config{node.Name, url, settings.Cluster.Has(builtin.LoadBalancer), node.ControlPlane, builtin.LoadBalancerRange.In(settings.Cluster)}
	}
	return c
}

// Run follows the cluster's settings until the context ends.
func Run(ctx context.Context, m *machine.Machine) {
	for ctx.Err() == nil {
		c := readConfig(m)
		current, stop := context.WithCancel(ctx)
		var loops sync.WaitGroup
		if c.controlPlane {
			// It also runs while the built-in is off, until it has taken back the addresses that it gave.
			loops.Go(func() { repeat(current, m, component.AdminKubeconfig, (&controller{m, c}).round) })
		}
		if c.on {
			n := &nodeAgent{m: m, config: c, speaker: newSpeaker(m, c.proxy, openLink), lastUsed: map[port]time.Time{}}
			loops.Go(func() {
				repeat(current, m, component.KubeletKubeconfig, n.round)
			})
			loops.Go(func() { n.speaker.run(current) })
		}
		for same := true; same; {
			same = m.Clock.Sleep(ctx, settingsPeriod) == nil && reflect.DeepEqual(c, readConfig(m))
		}
		stop()
		loops.Wait()
	}
}

// repeat runs rounds until one is done. Each round ends by waiting for a change.
func repeat(ctx context.Context, m *machine.Machine, kubeconfig string,
	round func(context.Context, *kube.Client) (done bool, err error),
) {
	const betweenRounds, afterFailure = 500 * time.Millisecond, 5 * time.Second
	rounds, stop := context.WithCancel(ctx)
	defer stop()
	m.Repeat(rounds, "load balancer", betweenRounds, afterFailure, func() error {
		return kube.As(m, kubeconfig, func(client *kube.Client) error {
			done, err := round(ctx, client)
			if done {
				stop()
			}
			return err
		})
	})
}
