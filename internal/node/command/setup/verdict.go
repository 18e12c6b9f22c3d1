package setup

import (
	"context"
	"fmt"
	"slices"
	"time"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/auth/kubeadm"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

const (
	// dnsPatience is how long the cluster gets to place CoreDNS, which the operator may have ruled out.
	dnsPatience = 30 * time.Second
	// A runtime takes a moment to notice a new network, so a sandbox gets more than one try.
	sandboxTries = 4
	sandboxPause = time.Second
)

// verdictPhase succeeds only on a node where a pod would work.
func verdictPhase() phase { return newPhase("verdict", observeVerdict, planVerdict) }

type verdictSeen struct {
	// OtherCNI is the configuration of a network that is not ours.
	OtherCNI string
}

func observeVerdict(_ context.Context, m *machine.Machine, _ *want) (verdictSeen, error) {
	other, err := podnet.Other(m)
	return verdictSeen{other}, err
}

func planVerdict(w *want, seen verdictSeen) ([]machine.Action, error) {
	// Another CNI may be waiting for set-up to finish, so its absence is no failure.
	bridged := w.bridgedBeside(seen.OtherCNI)
	ownDNS := w.Node.ControlPlane && w.Node.Mode != kubeenv.Kubeadm && kubeadm.HasCoreDNS(w.Slot.Release)
	return []machine.Action{
		awaitReady{w.Node, w.Slot.Release.Version, bridged, w.Timeout},
		trySandbox{w.Node, bridged, w.Timeout},
		awaitSteady{w.Node, ownDNS, ownDNS && bridged, w.Timeout},
	}, nil
}

func (w *want) bridgedBeside(otherCNI string) bool { return otherCNI == "" && !w.Node.NoBridge }

// verdictLine says how a node stands whose set-up has succeeded.
func (w *want) verdictLine(m *machine.Machine) string {
	if other, _ := podnet.Other(m); !w.bridgedBeside(other) {
		return "node " + w.Node.Name + " runs, and leaves its pods' network to another CNI"
	}
	return "node " + w.Node.Name + " is Ready"
}

// awaitReady waits until the cluster sees this release's kubelet, and with the bridge sees it Ready.
type awaitReady struct {
	Node    *state.Node
	Version string
	Bridged bool
	Limit   time.Duration
}

func (awaitReady) String() string { return "" }

func (a awaitReady) Do(ctx context.Context, m *machine.Machine) error {
	return health.Await(ctx, m, a.Node, a.Limit, func(ctx context.Context) error {
		registered, err := health.Registered(ctx, m, a.Node.Name)
		if err != nil {
			return err
		}
		if reported := registered.Status.NodeInfo.KubeletVersion; reported != a.Version {
			return fmt.Errorf("the kubelet reports %s, not %s; `systemctl cat kubelet` shows which program it runs", reported, a.Version)
		}
		if err := kube.NotReady(registered); err != nil && a.Bridged {
			return fmt.Errorf("the node is %w; see `journalctl -u kubelet`", err)
		}
		if err := health.Pressure(registered); err != nil {
			m.Notef("warning: the node runs, but %v; see `hyperkube node check`", err)
		}
		return nil
	})
}

// trySandbox starts a pod. Another CNI would look for that pod in the API, so it is left out of the trial.
type trySandbox struct {
	Node    *state.Node
	Bridged bool
	Limit   time.Duration
}

func (trySandbox) String() string { return "" }

func (a trySandbox) Do(ctx context.Context, m *machine.Machine) error {
	runtime := cri.Of(a.Node)
	limited, cancel := context.WithTimeout(ctx, a.Limit)
	defer cancel()
	driver, err := cri.CgroupDriver(limited, m, runtime)
	if err != nil {
		return err
	}
	for try := 1; ; try++ {
		err = runtime.On(m).TrySandbox(limited, machine.Sandbox{HostNetwork: !a.Bridged, SystemdCgroups: driver == "systemd"})
		if err == nil || ctx.Err() != nil {
			return err
		}
		if try == sandboxTries || m.Clock.Sleep(limited, sandboxPause) != nil {
			break
		}
	}
	return &health.Fault{
		What: "no pod can start", Cause: health.Quote(err.Error()), Log: "journalctl -u " + runtime.Service(),
		Remedy: health.Remedy(err.Error(), "correct what that names in the settings of "+runtime.Name),
	}
}

// awaitSteady waits until each server has stayed up. It comes last, so that the other waits count towards that.
type awaitSteady struct {
	Node *state.Node
	// WithDNS counts CoreDNS among the servers, where it runs here. ExpectDNS gives it time to come.
	WithDNS, ExpectDNS bool
	Limit              time.Duration
}

func (awaitSteady) String() string { return "" }

func (a awaitSteady) Do(ctx context.Context, m *machine.Machine) error {
	watch, start := health.NewWatch(m, a.Node), m.Clock.Now()
	watch.WithDNS = a.WithDNS
	return watch.Await(ctx, a.Limit, func(limited context.Context) error {
		if err := watch.Steady(ctx); err != nil {
			return err
		}
		if !a.ExpectDNS || slices.ContainsFunc(watch.States(), func(s health.State) bool { return s.Name == health.CoreDNS }) {
			return nil
		}
		err := health.ClusterDNS(limited, m)
		if err != nil && m.Clock.Now().Sub(start) >= min(dnsPatience, a.Limit/2) {
			m.Notef("warning: %v; see `kubectl -n kube-system describe pods -l k8s-app=kube-dns`", err)
			return nil
		}
		return err
	})
}
