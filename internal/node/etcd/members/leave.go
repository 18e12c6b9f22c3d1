package members

import (
	"context"
	"fmt"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Departure is what a node that is about to be reset knows of its cluster.
type Departure struct {
	// Membership is nil on a node that has no peers, and Node on one that set-up has not recorded.
	Membership *state.Membership
	Node       *state.Node
	// Roster is nil if no member answers, and Silence then says why.
	Roster  Roster
	Silence error
}

// ObserveDeparture changes nothing.
func ObserveDeparture(ctx context.Context, m *machine.Machine) (d Departure) {
	// A reset also works on a node whose records are damaged.
	d.Node, _ = state.ReadIfAny(m)
	if d.Membership, d.Silence = state.MemberFile.Read(m); d.Silence != nil {
		d.Membership = &state.Membership{Stage: state.Voting}
	} else if d.Membership != nil && d.Membership.Stage != state.Left {
		d.Roster, d.Silence = Survey(ctx, m)
	}
	return d
}

// Plan returns what takes the node out of etcd while it still runs. With force it leaves a member that
// cannot be taken out where it is.
func (d Departure) Plan(force bool) ([]machine.Action, error) {
	actions, err := d.plan()
	switch {
	case err == nil:
		return actions, nil
	case force:
		return []machine.Action{machine.Warning("this node stays in etcd's list; " +
			"run `hyperkube node remove` for it on another control plane")}, nil
	}
	return nil, fmt.Errorf("this control plane cannot leave its cluster: %w\n"+
		"Nothing was removed. To wipe it all the same, pass --force", err)
}

func (d Departure) plan() ([]machine.Action, error) {
	stored := d.Membership
	if stored == nil || stored.Stage == state.Left || stored.Stage == state.Joining && stored.ID == 0 {
		return nil, nil
	}
	if d.Silence != nil {
		return nil, d.Silence
	}
	own, listed := d.Roster.WithID(stored.ID)
	if len(d.Roster.Voters().without(own.ID)) == 0 || stored.ID == 0 && len(d.Roster) == 1 {
		// Resetting the last voter ends the cluster.
		return nil, nil
	}
	left := machine.Step("record that this node has left etcd", recordLeft)
	if !listed {
		return []machine.Action{left}, d.Roster.Quorum()
	}
	if err := d.Roster.MayLose(own); err != nil {
		return nil, err
	}
	var actions []machine.Action
	if d.Node != nil && !own.Learner {
		successor := d.Roster.Voters().without(own.ID).up()[0]
		actions = append(actions, withdraw(d.Node.Name, MoveEndpoint(own, successor.Host())))
		// An API server whose etcd is gone takes minutes to end.
		if server, _ := d.Node.Server(component.APIServer); server.Unit != "" {
			actions = append(actions, machine.Systemctl{Verb: "stop", Units: []string{server.Unit}})
		}
	}
	return append(actions, Evict{own}, left), nil
}

// Survives reports whether the cluster's data lives on in other members.
func (d Departure) Survives() bool {
	return d.Membership != nil && (d.Membership.Stage == state.Left ||
		d.Roster != nil && len(d.Roster.Voters().without(d.Membership.ID)) > 0 && d.Roster.Quorum() == nil)
}

// withdraw needs this node's API server, whose failure may be the very reason for the reset.
func withdraw(name string, moveEndpoint machine.Action) machine.Action {
	return machine.Step(deleteNode(name).String(), func(ctx context.Context, m *machine.Machine) error {
		if err := m.Apply(ctx, moveEndpoint, deleteNode(name)); err != nil {
			m.Notef("warning: the Node stays: %v; run `hyperkube node remove %s` on another control plane", err, name)
		}
		return context.Cause(ctx)
	})
}

// recordLeft lets a reset that was cut short finish, when the credentials to ask etcd are gone.
func recordLeft(_ context.Context, m *machine.Machine) error {
	// A full disk may be the very reason for the reset.
	if err := state.UpdateMembership(m, func(s *state.Membership) { s.Stage = state.Left }); err != nil {
		m.Notef("warning: %v; if this reset is cut short, run it again with --force", err)
	}
	return nil
}
