package setup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/condition"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

const (
	// repairTimeout is short, since no other repair starts while one waits.
	repairTimeout = time.Minute
	// lookAgain is the time to the next pass, after one that had to rest or could not plan.
	lookAgain     = 30 * time.Second
	probeInterval = 30 * time.Minute
)

// ReconcileCommand is for installtree.ReconcileUnit.
func ReconcileCommand() *cobra.Command {
	var inventory bool
	cmd := &cobra.Command{
		Use:     "reconcile",
		Short:   "Put back what set-up made, from the kube-env that it last applied",
		Example: "  systemctl start " + installtree.ReconcileUnit,
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmdutil.NeedRunningMachine(cmd); err != nil {
				return err
			}
			m := cmdutil.Live(cmd)
			if inventory {
				found, err := survey(cmd.Context(), m)
				if err != nil {
					return err
				}
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				return encoder.Encode(found.inventory)
			}
			err := resumeSetUp(cmd, m)
			err = errors.Join(err, reconcile(cmd.Context(), m))
			if errors.Is(cmd.Context().Err(), context.Canceled) {
				return nil
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&inventory, "inventory", false, "only print all that set-up makes here, as JSON")
	return cmd
}

// resumeSetUp runs the whole of set-up: after an interrupted install, which did not reach it, or to heal etcd.
func resumeSetUp(cmd *cobra.Command, m *machine.Machine) error {
	ctx := cmd.Context()
	why := "an install was interrupted"
	if desired.IsBusy(m) {
		return nil
	} else if !isInterrupted(m) {
		if why = "etcd's data is damaged"; !healingIsDue(ctx, m) {
			return nil
		}
	}
	// While it is activating it is at work, however slowly.
	if unit, err := m.Units.Show(ctx, installtree.ConfigureUnit); err != nil || unit.Masked || unit.State == "activating" {
		return err
	}
	m.Notef("%s; setting the node up again", why)
	if !desired.HasUnappliedEdit(m) {
		// That unit also serves a release that has no reconciler, and tries until it succeeds.
		return m.Units.Do(ctx, "restart", "--no-block", installtree.ConfigureUnit)
	}
	return configureOptions{timeout: cmdutil.DefaultTimeout, kind: resume}.configure(cmd, m)
}

func isInterrupted(m *machine.Machine) bool {
	return m.Exists(state.InterruptedMark) || installed.Interrupted(m)
}

// reconcile asks whether set-up, from the applied kube-env, would change anything, and if so lets it.
func reconcile(ctx context.Context, m *machine.Machine) error {
	last, _ := state.ReconcilerFile.Read(m) // A damaged record is written again.
	p := pass{m: m, Reconciler: state.Reconciler{Inventory: last.Inventory, Repairs: last.Repairs, Probed: last.Probed}}
	if err := p.run(ctx); err != nil {
		p.Problem, p.Again = "the reconciler cannot plan this node: "+err.Error(), m.Clock.Now().Add(2*lookAgain)
	}
	if ctx.Err() != nil || !state.NodeFile.Exists(m) {
		return ctx.Err()
	}
	if p.Checked = m.Clock.Now(); p.Problem != "" {
		if p.ProblemSince = last.ProblemSince; last.Problem == "" {
			p.ProblemSince = p.Checked
		}
		if p.Problem != last.Problem {
			m.Notef("%s", p.Problem)
		}
	}
	return state.ReconcilerFile.Write(m, p.Reconciler)
}

// pass is one run of the reconciler, and its result so far.
type pass struct {
	m *machine.Machine
	state.Reconciler
}

func (p *pass) run(ctx context.Context) (err error) {
	m := p.m
	if p.Resting, err = reasonToRest(ctx, m); p.Resting != "" || err != nil {
		p.Again = m.Clock.Now().Add(lookAgain)
		return err
	}
	before, err := p.findDrift(ctx)
	if err != nil {
		return err
	}
	if before.rollout {
		p.Resting, p.Again = "a rollout is under way", m.Clock.Now().Add(lookAgain)
		return nil
	}
	history := newHistory(p.Repairs, before.changes, m.Clock.Now())
	p.Repairs = history
	due := history.due(before.changes, m.Clock.Now())
	if len(due) == 0 {
		if p.Problem, p.Again = history.withheld(before.changes); p.Problem == "" {
			p.repairConditions(ctx)
		}
		if before.outOfReach != "" {
			// The event that started this pass may be for a phase that could not run, and it will not come again.
			p.Again = m.Clock.Now().Add(lookAgain)
		}
		return nil
	}
	if turn := before.turn(m.Clock.Now()); turn.After(m.Clock.Now()) {
		p.Resting, p.Again = "it waits for this control plane's turn to restart its servers", turn
		return nil
	}
	// The changes may be those of a runtime that has stopped answering during the dry run.
	if reason, err := reasonToRest(ctx, m); reason != "" || err != nil {
		p.Resting, p.Again = reason, m.Clock.Now().Add(lookAgain)
		return err
	}
	failure := before.repair(ctx)
	if errors.Is(failure, machine.ErrLocked) {
		p.Resting, p.Again = busy, m.Clock.Now().Add(lookAgain)
		return nil
	}
	after, err := p.findDrift(ctx)
	if err != nil {
		// Count the try all the same, or it would be repeated without a pause.
		after = before
	}
	history.record(before.changes, due, after.changes, failure, m.Clock.Now())
	// The monitor cannot tell a second loss from the first, so one more pass follows.
	p.Problem, _ = history.withheld(slices.DeleteFunc(after.changes, func(c change) bool { return history[c.text].Failures == 0 }))
	p.Again = m.Clock.Now()
	return err
}

// repairConditions runs the conditions' own repairs. Their probes cost more than a dry run, so it does so rarely.
func (p *pass) repairConditions(ctx context.Context) {
	now := p.m.Clock.Now()
	if p.Probed.IsZero() {
		// Set-up has just judged the node.
		p.Probed = now
	}
	if now.Sub(p.Probed).Abs() < probeInterval {
		return
	}
	done, err := condition.Repair(ctx, p.m)
	for _, line := range done {
		p.m.Notef("%s", line)
	}
	if err != nil {
		p.Problem = "the reconciler's repair does not help: " + err.Error() + "; see `hyperkube node check`"
	} else {
		p.Probed = now
	}
}

func (p *pass) findDrift(ctx context.Context) (*drift, error) {
	found, err := survey(ctx, p.m)
	if err != nil {
		return nil, err
	}
	if p.Resting = found.outOfReach; p.Resting != "" {
		found.inventory.Objects = p.Inventory.Objects
	}
	p.Inventory = found.inventory
	if found.rollout {
		return found, nil
	}
	if err := found.takeTurn(ctx); err != nil {
		return nil, err
	}
	return found, found.dryRun(ctx)
}

// repair runs set-up. It returns machine.ErrLocked if another command has come in between.
func (d *drift) repair(ctx context.Context) error {
	m, w := d.machine, d.want
	held, err := m.TryLock(machine.NodeLock)
	if err != nil {
		return err
	}
	defer held.Close()
	node, err := state.ReadIfAny(m)
	if applied, _ := state.ReadApplied(m); err != nil || !w.isApplied(applied) || !reflect.DeepEqual(node, w.Before) {
		return machine.ErrLocked
	}
	var texts []string
	for _, c := range d.changes {
		texts = append(texts, c.text)
	}
	m.Notef("repairing: %s", strings.Join(texts, "; "))
	if err := d.Apply(ctx); err != nil {
		return err
	}
	held.Close()
	if d.outOfReach == "" || d.apiIsDown && w.Profile.ControlPlane {
		err = d.runRows(ctx, clusterPhases()...)
	}
	if d.outOfReach == "" {
		err = errors.Join(err, d.restoreAddons(ctx), d.replaceDeadTokens(ctx))
	}
	return errors.Join(err, d.sync())
}

// takeOver ends a repair that is under way, which may go by an older kube-env, and keeps new ones from starting.
// The caller holds the node's lock.
func takeOver(ctx context.Context, m *machine.Machine, kind runKind) (release func(), err error) {
	release = func() {}
	// If another set-up has it, the reconciler rests already.
	if held, err := m.TryLock(desired.SetupLock); err == nil {
		release = func() { held.Close() }
	}
	unit, err := m.Units.Show(ctx, installtree.ReconcileUnit)
	if err == nil && unit.Running() && kind != resume {
		err = m.Units.Do(ctx, "stop", installtree.ReconcileUnit)
	}
	if err != nil {
		err = fmt.Errorf("stopping the reconciler: %w", err)
	}
	return release, err
}
