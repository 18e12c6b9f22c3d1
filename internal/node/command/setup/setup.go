package setup

import (
	"context"
	"errors"
	"slices"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/auth/kubeadm"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// hostPhases need the node's lock. Each of their refusals is found in a dry run, before any change.
func hostPhases() []phase {
	return []phase{
		restorePhase(), admitPhase(), preflightPhase(), kubeEnvPhase(), privacyPhase(), bundledPhase(), snapshotPhase(), receivedPhase(),
		runtimePhase(), downloadCertsPhase(),
		credentialsPhase(), keyPhase(), rangesPhase(), settingsPhase(), backupsPhase(),
		kernelPhase(), movePhase(), learnerPhase(), serversPhase(), retirePhase(),
	}
}

// clusterPhases need a running cluster, and no lock, so that the monitor can help them along.
func clusterPhases() []phase {
	return []phase{
		kubectlPhase(), quorumPhase(), apiPhase(), guardPhase(), amongPeers(builtinsPhase()), volumesPhase(), clusterPhase(), appliedPhase(),
		nodePhase(), kubeadmPodsPhase(), rightsPhase(), proxyRightsPhase(), networkPhase(), labelNodePhase(), dnsPhase(), addonsPhase(),
		secretsPhase(), verdictPhase(), servingPhase(), servicePhase(), labelPhase(),
	}
}

// Setup is one run of `node configure`.
type Setup struct {
	machine *machine.Machine
	want    *want
	// perform does an action of a real run.
	perform func(context.Context, machine.Action) error
	changed bool
}

// Request is what set-up is asked for.
type Request struct {
	Slot *installed.Slot
	// EnvText is a kube-env, and EnvName its name in messages.
	EnvName string
	EnvText []byte
	// Timeout is how long a wait may go without progress.
	Timeout time.Duration
	// Staged says that the release is not the one in use.
	Staged bool
}

// New reads the request and the machine, and changes nothing.
func New(ctx context.Context, m *machine.Machine, request Request) (*Setup, error) {
	env, err := kubeenv.Parse(request.EnvName, request.EnvText)
	if err != nil {
		return nil, err
	}
	s := &Setup{
		machine: m, perform: func(ctx context.Context, action machine.Action) error { return action.Do(ctx, m) },
		want: &want{
			Slot: request.Slot, Env: env, EnvText: string(request.EnvText),
			Now: m.Clock.Now(), Timeout: request.Timeout, Staged: request.Staged,
		},
	}
	if s.want.Before, err = state.ReadIfAny(m); err != nil {
		return nil, err
	}
	if err := s.render(ctx); err != nil {
		return nil, err
	}
	for _, warning := range s.want.Plan.Warnings {
		m.Notef("warning: %s", warning)
	}
	return s, nil
}

func (s *Setup) render(ctx context.Context) (err error) {
	w := s.want
	if w.Plan, err = desired.Plan(ctx, s.machine, w.Slot, w.Env); err != nil {
		return err
	}
	if w.Member, err = desired.Membership(s.machine, w.Env); err != nil {
		return err
	}
	if !w.Plan.Settings.NodeIP.IsValid() {
		return errors.New("this machine has no address but loopback; " +
			"give an interface one (a dummy interface will do), and name it in NODE_IP")
	}
	units, err := s.machine.ShowUnits(ctx, w.Plan.Units()...)
	w.Node = nodeRecord(w, units)
	return err
}

// DryRun returns the changes that a run would make now, in order. What only a running cluster can
// tell is taken as still to do.
func (s *Setup) DryRun(ctx context.Context) ([]string, error) {
	phases := hostPhases()
	if !s.waitsForKubeadm() {
		phases = append(phases, clusterPhases()...)
	}
	return s.dryRun(ctx, phases)
}

// Check returns the refusal, if there is one, that a run would end in before it reached the cluster.
func (s *Setup) Check(ctx context.Context) error {
	_, err := s.dryRun(ctx, hostPhases())
	return err
}

func (s *Setup) dryRun(ctx context.Context, phases []phase) (changes []string, err error) {
	w := *s.want
	w.DryRun = true
	for _, p := range phases {
		actions, err := p.decide(ctx, s.machine, &w)
		if err != nil {
			return nil, err
		}
		for _, action := range actions {
			if change := action.String(); change != "" {
				changes = append(changes, change)
			}
			if writer, writes := action.(machine.Writer); writes {
				w.Unwritten = slices.Concat(w.Unwritten, writer.Writes())
			}
		}
	}
	return changes, nil
}

// Apply changes the machine and starts its servers. The caller has called Check, and holds the node's lock.
func (s *Setup) Apply(ctx context.Context) error {
	for _, p := range hostPhases() {
		if err := s.run(ctx, p); err != nil {
			return err
		}
		// Only now is the runtime sure to tell its cgroup driver, and a joining node's cluster its settings and its key.
		joining := s.want.joinsEtcd() && (p.name == downloadCertsPhase().name || p.name == learnerPhase().name)
		if joining || p.name == runtimePhase().name ||
			p.name == credentialsPhase().name &&
				(!s.want.Plan.KnowsCluster || s.want.Env.ControlPlane && s.want.Env.JoinToken != "") {
			if err := s.render(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// Finish does what needs a running cluster, and judges the node. It returns a line that says how it stands.
func (s *Setup) Finish(ctx context.Context) (string, error) {
	if s.waitsForKubeadm() {
		verb := "init"
		if s.want.Env.JoinToken != "" {
			verb = "join"
		}
		return "ready for `kubeadm " + verb + " --config " + kubeadm.ConfigFile + "`", s.sync()
	}
	if err := s.run(ctx, clusterPhases()...); err != nil {
		return "", err
	}
	return s.want.verdictLine(s.machine), s.sync()
}

// AfterKubeadm does what set-up had to leave until kubeadm had registered the node.
func (s *Setup) AfterKubeadm(ctx context.Context) error {
	return s.run(ctx, nodePhase(), guardPhase(), kubectlPhase(), builtinsPhase(), volumesPhase(), networkPhase(), labelNodePhase(), addonsPhase(),
		rightsPhase(), servingPhase(), labelPhase())
}

func (s *Setup) waitsForKubeadm() bool {
	return s.want.isKubeadms() && !s.machine.Exists(component.KubeletKubeconfig)
}

func (s *Setup) run(ctx context.Context, phases ...phase) error {
	for _, p := range phases {
		actions, err := p.decide(ctx, s.machine, s.want)
		if err != nil {
			return err
		}
		for _, action := range actions {
			s.changed = s.changed || action.String() != ""
			if err := s.perform(ctx, action); err != nil {
				return err
			}
		}
	}
	return nil
}

// sync lets what systemd, the runtime and the kubelet wrote for us outlive a power cut, as our own files do.
func (s *Setup) sync() error {
	if !s.changed {
		return nil
	}
	return errors.Join(s.machine.SyncDisk(component.ConfigDir), s.machine.SyncDisk(state.Dir))
}
