package setup

import (
	"context"
	"errors"
	"slices"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/kubeadm"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// Setup is one run of `node configure`.
type Setup struct {
	machine *machine.Machine
	want    *want
	// perform does an action of a real run.
	perform func(context.Context, machine.Action) error
	changed bool
	// leaveShared says that this run leaves out the phases marked Shared.
	leaveShared bool
}

// Request is what set-up is asked for.
type Request struct {
	Slot *installed.Slot
	// EnvText is a kube-env, and EnvName its name in messages.
	EnvName string
	EnvText []byte
	// Timeout is how long a wait may go without progress.
	Timeout time.Duration
	// Staged says that the release is not in use yet: an installer asks whether it could be.
	Staged bool
	// Values are the site's new values for charts. Installer says that an install or a rollback has started the run.
	Values    values.Set
	Installer bool
	// TrustClock is the operator's word that a clock far behind the node's certificates is right.
	TrustClock bool
	kind       runKind
}

// New reads the request and the machine, and changes nothing.
func New(ctx context.Context, m *machine.Machine, request Request) (*Setup, error) {
	env, err := request.Slot.Release.KubeEnv.Parse(request.EnvName, request.EnvText)
	if err != nil {
		return nil, err
	}
	s := &Setup{
		machine: m, perform: func(ctx context.Context, action machine.Action) error { return action.Do(ctx, m) },
		want: &want{Request: request, Env: env},
	}
	if s.want.Before, err = state.ReadIfAny(m); err != nil {
		return nil, err
	}
	if s.want.Rotation, err = state.RotationFile.Read(m); err != nil {
		return nil, err
	}
	if err := s.render(ctx); err != nil {
		return nil, err
	}
	if request.kind != repair {
		for _, warning := range s.want.Plan.Warnings {
			m.Notef("warning: %s", warning)
		}
	}
	return s, nil
}

func (s *Setup) render(ctx context.Context) (err error) {
	w := s.want
	// A time service may have set the clock since.
	w.Now = s.machine.Clock.Now()
	plan := desired.Plan
	if w.kind == repair {
		plan = desired.PlanApplied
	}
	if w.Plan, err = plan(ctx, s.machine, w.Slot, w.Env); err != nil {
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
	w.Profile = desired.ProfileOf(w.Node)
	return err
}

// DryRun returns the changes that a run would make now, in order. What only a running cluster can
// tell is taken as still to do.
func (s *Setup) DryRun(ctx context.Context) (changes []string, err error) {
	rows := hostPhases()
	if !s.waitsForKubeadm() {
		rows = append(rows, clusterPhases()...)
	}
	actions, err := s.dryRunRows(ctx, rows)
	for _, action := range actions {
		changes = append(changes, action.String())
	}
	return changes, err
}

// Check returns the refusal, if there is one, that a run would end in before it reached the cluster.
func (s *Setup) Check(ctx context.Context) error {
	_, err := s.dryRunRows(ctx, hostPhases())
	return err
}

// dryRunRows returns the actions that would change something.
func (s *Setup) dryRunRows(ctx context.Context, rows []row) (changes []machine.Action, err error) {
	w := *s.want
	w.dryRun = true
	for _, r := range rows {
		if !s.needs(r) {
			continue
		}
		actions, err := r.decide(ctx, s.machine, &w)
		if err != nil {
			return nil, err
		}
		for _, action := range actions {
			if action.String() != "" {
				changes = append(changes, action)
			}
			if writer, writes := action.(machine.Writer); writes {
				w.unwritten = slices.Concat(w.unwritten, writer.Writes())
			}
		}
	}
	return changes, nil
}

// Apply changes the machine and starts its servers. The caller has called Check, and holds the node's lock.
func (s *Setup) Apply(ctx context.Context) error { return s.runRows(ctx, hostPhases()...) }

// Finish does what needs a running cluster, and judges the node. It returns a line that says how it stands.
func (s *Setup) Finish(ctx context.Context) (string, error) {
	if s.waitsForKubeadm() {
		verb := "init"
		if s.want.Env.JoinToken != "" {
			verb = "join"
		}
		return "ready for `kubeadm " + verb + " --config " + kubeadm.ConfigFile + "`", s.sync()
	}
	if err := s.runRows(ctx, clusterPhases()...); err != nil {
		return "", err
	}
	return s.want.verdictLine(s.machine), s.sync()
}

func (s *Setup) waitsForKubeadm() bool {
	return s.want.Profile.ByKubeadm && !s.machine.Exists(component.KubeletKubeconfig)
}

// needs reports whether this run includes a phase.
func (s *Setup) needs(r row) bool {
	w := s.want
	switch {
	case r.Skip&w.kind != 0, r.RunIf != nil && !r.RunIf(w.Profile), r.Shared && s.leaveShared:
		return false
	case r.Migration:
		// A control plane of an earlier release would make the old objects again.
		return !w.Profile.OwnsEtcd || w.Member != nil || !w.hasPassed(s.machine, r.phase)
	case r.AfterVerdict && w.kind == repair:
		return w.hasPassed(s.machine, r.phase)
	}
	return true
}

func (s *Setup) runRows(ctx context.Context, rows ...row) error {
	for _, r := range rows {
		if !s.needs(r) {
			continue
		}
		actions, err := r.decide(ctx, s.machine, s.want)
		if err != nil {
			return err
		}
		for _, action := range actions {
			s.changed = s.changed || action.String() != ""
			if err := s.perform(ctx, action); err != nil {
				return err
			}
		}
		if r.AfterVerdict || r.Migration && len(actions) == 0 {
			err = s.want.recordPassed(s.machine, r.phase)
		}
		if err == nil && r.Rerender != nil && r.Rerender(s.want) {
			err = s.render(ctx)
		}
		if err != nil {
			return err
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
