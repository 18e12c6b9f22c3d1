package setup

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/state"
)

type rangesSeen struct {
	Networks []podnet.HostNetwork
	// Existing says that the machine is a node already, and Stored holds the settings that it last applied.
	Existing bool
	Stored   *state.Settings
	// Guessing says that the node is to join a cluster that has not told it the ranges yet.
	Guessing bool
}

func observeRanges(ctx context.Context, m *machine.Machine, w *want) (seen rangesSeen, err error) {
	seen.Networks = podnet.HostNetworks(m)
	seen.Existing = w.Before != nil || w.Profile.ByKubeadm && m.Exists(component.KubeletKubeconfig)
	if seen.Stored, err = state.ReadSettings(m); err != nil {
		return seen, err
	}
	seen.Guessing = !w.Plan.KnowsCluster
	if w.joinsEtcd() && seen.Stored == nil {
		var told *builtin.Settings
		told, err = join.Settings(ctx, m, desired.NamedServer(w.Env), w.Env.JoinToken)
		seen.Guessing = told == nil
	}
	return seen, err
}

// planRanges refuses a range that would cut the machine off from one of its networks.
// One that the node has already is left to `node check`: to stop it at boot would protect nothing.
func planRanges(w *want, seen rangesSeen) ([]machine.Action, error) {
	chooses := render.MakesCluster(w.Env) && (w.Member == nil || !w.joinsEtcd() && w.Member.Applied != render.ClusterKeys(w.Env))
	if seen.Guessing || seen.Existing && (!chooses || seen.Stored == nil) {
		return nil, nil
	}
	var had builtin.Settings
	if seen.Existing {
		had = seen.Stored.Cluster
	}
	podNetworks := seen.Networks
	if !w.Plan.Cluster.Has(builtin.Network) {
		// The routes to other nodes' pods are then the operator's.
		podNetworks = podnet.OnlyConnected(podNetworks)
	}
	var refusals []error
	for _, each := range []struct {
		what, key   string
		wanted, had []netip.Prefix
		networks    []podnet.HostNetwork
	}{
		{"pod range", "CLUSTER_IP_RANGE", w.Plan.Settings.PodRanges, had.PodRanges, podNetworks},
		{"Service range", "SERVICE_CLUSTER_IP_RANGE", w.Plan.Settings.ServiceRanges, had.ServiceRanges, seen.Networks},
	} {
		for _, wanted := range each.wanted {
			network, collides := podnet.Collision(each.networks, wanted)
			if !collides || slices.Contains(each.had, wanted) {
				continue
			}
			remedy := "a cluster's ranges cannot change, so renumber or remove that network, or make a new cluster with another " + each.key
			if chooses {
				remedy = "set " + each.key + " to a range that your site does not use"
			}
			refusals = append(refusals, fmt.Errorf("the cluster's %s %s overlaps %s, and would cut the machine off from it; %s",
				each.what, wanted, network, remedy))
		}
	}
	return nil, errors.Join(refusals...)
}
