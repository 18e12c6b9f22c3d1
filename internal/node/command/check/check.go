// Package check looks, without changing anything, for what would keep a machine from being a node.
package check

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/condition/preflight"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

type finding = preflight.Finding

// subject is what the checks look at.
type subject struct {
	preflight.Host
	// slot is nil where no release is installed, and node where the machine is not set up.
	slot *installed.Slot
	node *state.Node
	// planErr says why there is no plan, though there is a kube-env.
	planErr error
	outcome state.Outcome
}

// All runs every check that applies.
func All(ctx context.Context, m *machine.Machine) ([]preflight.Finding, error) {
	s, err := observe(ctx, m)
	if err != nil {
		return nil, err
	}
	var checks []preflight.Check
	add := func(name string, run func(context.Context) finding) {
		checks = append(checks, preflight.Check{Name: name, Run: run})
	}
	add("kube-env", s.kubeEnv)
	add("set-up", s.setUp)
	add("cgroups", s.Cgroups)
	add("swap", s.Swap)
	add("hosts file", s.HostsFile)
	add("kernel modules", s.Modules)
	add("mounts", s.mounts)
	add("disk space", s.Disks)
	add("routes", s.routes)
	add("forwarding", s.forwarding)
	add("firewall", s.firewall)
	add("ranges", s.ranges)
	add("address", s.address)
	add("resolver", s.resolver)
	add("runtime", s.runtime)
	add("AppArmor", s.appArmor)
	add("images", s.images)
	add("sandbox image", s.sandbox)
	add("CNI", s.cni)
	add("built-ins", s.builtins)
	add("volumes", s.volumes)
	add("iptables", s.Iptables)
	add("manifests", s.manifests)
	add("names", s.names)
	add("API servers", s.apiServers)
	add("kube-proxy's rights", s.proxyRights)
	add("serving certificate", s.kubelets)
	add("authorities", s.CAs)
	add("certificates", s.certificates)
	add("members", s.members)
	add("Secrets", s.secrets)
	add("backups", s.backups)
	add("crash loops", s.crashLoops)
	findings := preflight.Run(ctx, checks...)
	for i, f := range findings {
		// To run again what has just failed fixes nothing.
		if rest, only := strings.CutPrefix(f.Remedy, preflight.Configure); only && s.outcome.Phase == state.Failed {
			findings[i].Remedy = "fix what made set-up fail, above; this is a task of set-up" + rest
		}
	}
	return findings, nil
}

func observe(ctx context.Context, m *machine.Machine) (s subject, err error) {
	s.Machine = m
	// Without one, the check of the runtime says so.
	s.Runtime, _ = cri.Chosen(m)
	if s.node, err = state.ReadIfAny(m); err != nil {
		return s, err
	}
	s.SetUp = s.node != nil
	if s.outcome, err = state.ReadOutcome(m); err != nil {
		return s, err
	}
	if s.slot, err = installed.InUse(m); errors.Is(err, installed.ErrEmpty) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	s.Slot = s.slot
	env, planErr := kubeenv.Read(m.Path(component.KubeEnvFile))
	if planErr == nil {
		s.Plan, s.planErr = desired.Plan(ctx, m, s.slot, env)
	} else if !errors.Is(planErr, fs.ErrNotExist) {
		s.planErr = planErr
	}
	return s, nil
}

func (s subject) kubeEnv(context.Context) finding {
	switch {
	case s.slot == nil:
		return preflight.Warning("no release is installed", "run `hyperkube node install BUNDLE`")
	case s.planErr != nil:
		return preflight.Failure(s.planErr.Error(), "fix "+component.KubeEnvFile+", then "+preflight.Configure)
	case s.Plan == nil:
		return preflight.Warning("there is none",
			"write "+component.KubeEnvFile+"; `KUBERNETES_MASTER: true` is enough for a cluster of one")
	case len(s.Plan.Warnings) > 0:
		return preflight.Warning(strings.Join(s.Plan.Warnings, "; "), "edit "+component.KubeEnvFile+", then "+preflight.Configure)
	}
	return preflight.Passed("%s mode", s.Plan.Settings.Mode)
}

// setUp only warns: the cause may be fixed by now, and if it is not, its own check fails.
func (s subject) setUp(context.Context) finding {
	if s.outcome.Phase != state.Failed {
		return finding{}
	}
	return preflight.Warning("it failed: "+strings.Join(strings.Fields(s.outcome.Message), " "),
		"fix what that names before it runs again")
}
