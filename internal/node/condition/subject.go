package condition

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// Subject is a machine, and what is known of the node that it is or is to be.
type Subject struct {
	*machine.Machine
	Profile desired.Profile
	// Slot is nil where no release is installed, Plan where there is no valid kube-env, and Node before set-up.
	Slot *installed.Slot
	Plan *render.Plan
	Node *state.Node
	// Runtime has no Name where none is installed.
	Runtime cri.Runtime
	// SetUp says that the machine has been a node. Set-up then accepts the lack of what only some pods need.
	SetUp bool
	// Recovering says that set-up is bringing the node back, at boot or during an install.
	Recovering bool
	// Thorough lets a probe take minutes, and make objects that it then removes.
	Thorough bool

	verdict Verdict
	env     *kubeenv.Env
	// planErr says why there is no Plan, though there is a kube-env.
	planErr error
	outcome state.Outcome
	// The probes of one round share these answers.
	servers    func() []health.State
	registered func() (*corev1.Node, error)
	// watch and served last for one of set-up's waits. served has the built-ins that have worked.
	watch  *health.Watch
	served map[builtin.Name]bool
}

// Observe reads what the node has stored. A node is judged by the kube-env that was applied, and not by a later edit.
func Observe(ctx context.Context, m *machine.Machine) (s Subject, err error) {
	s.Machine = m
	// If there is none, the condition "runtime" says so.
	s.Runtime, _ = cri.Chosen(m)
	if s.Node, err = state.ReadIfAny(m); err != nil {
		return s, err
	}
	s.SetUp, s.Profile = s.Node != nil, desired.ProfileOf(s.Node)
	if s.outcome, err = state.ReadOutcome(m); err != nil {
		return s, err
	}
	if s.Slot, err = installed.InUse(m); errors.Is(err, installed.ErrEmpty) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	if current, err := desired.Current(ctx, m); err == nil {
		s.env, s.Plan, s.Profile = current.Env, current.Plan, current.Profile
	} else if current.Env != nil || !errors.Is(err, fs.ErrNotExist) {
		s.planErr = err
	}
	return s, nil
}

// refresh starts a new round of probes.
func (s *Subject) refresh(ctx context.Context) {
	s.servers = sync.OnceValue(func() []health.State { return health.Look(ctx, s.Machine, s.Node) })
	s.registered = sync.OnceValues(func() (*corev1.Node, error) { return health.Registered(ctx, s.Machine, s.Node.Name) })
}

// withAPI calls do with the administrator's client on a control plane, and with the kubelet's on a worker.
func (s *Subject) withAPI(ctx context.Context, do func(context.Context, *kube.Client) error) error {
	kubeconfig := component.KubeletKubeconfig
	if s.Profile.ControlPlane {
		kubeconfig = pki.AdminKubeconfig(s.Machine)
	}
	return kube.As(s.Machine, kubeconfig, func(client *kube.Client) error {
		ctx, cancel := context.WithTimeout(ctx, apiLimit)
		defer cancel()
		return do(ctx, client)
	})
}

// bridged reports whether the pods' network is, or is to be, ours.
func (s *Subject) bridged() bool {
	other, _ := podnet.Other(s.Machine)
	return other == "" && (s.Plan == nil || !s.Plan.Settings.NoBridge)
}

func (s *Subject) server(name string) (render.Server, bool) {
	if s.Plan == nil {
		return render.Server{}, false
	}
	return s.Plan.Server(name)
}

func (s *Subject) runsProxy() bool {
	_, runs := s.server(component.Proxy)
	return runs
}

func probeKubeEnv(_ context.Context, s *Subject) Finding {
	switch {
	case s.Slot == nil:
		return warning("no release is installed", "run `hyperkube node install BUNDLE`")
	case s.planErr != nil:
		return failure(s.planErr.Error(), "fix "+component.KubeEnvFile+", then "+configure)
	case s.Plan == nil:
		return warning("there is none", "write "+component.KubeEnvFile+"; `KUBERNETES_MASTER: true` is enough for a cluster of one")
	case len(s.Plan.Warnings) > 0:
		return warning(strings.Join(s.Plan.Warnings, "; "), "edit "+component.KubeEnvFile+", then "+configure)
	}
	return passed("%s mode", s.Profile.ModeName)
}

// probeEdit finds an edit of kube-env that the node does not go by yet. The next boot applies it.
func probeEdit(ctx context.Context, s *Subject) Finding {
	if s.Slot == nil || !desired.HasUnappliedEdit(s.Machine) {
		return Finding{}
	}
	const edit = component.KubeEnvFile + " has an edit that is not applied"
	env, err := s.Slot.Release.KubeEnv.Parse(component.KubeEnvFile, []byte(s.Text(component.KubeEnvFile)))
	if err == nil {
		_, err = desired.Plan(ctx, s.Machine, s.Slot, env)
	}
	if err != nil {
		return failure(edit+", and on which set-up would fail at the next boot: "+err.Error(), "fix that file, then "+configure)
	}
	return warning(edit+"; the next boot applies it", configure+" to apply it now, or undo it")
}

// probeSetUp only warns: the cause may be fixed by now, and if it is not, its own condition fails.
func probeSetUp(_ context.Context, s *Subject) Finding {
	if s.outcome.Phase != state.Failed {
		return Finding{}
	}
	return warning("it failed: "+strings.Join(strings.Fields(s.outcome.Message), " "), "fix what that names before it runs again")
}
