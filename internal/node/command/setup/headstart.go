package setup

import (
	"context"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// headStartRole says how a phase bears on a head start. While an installer has a cluster's only API server stopped,
// all that set-up does before it starts the servers is outage. Most of that is looking, which the installer's dry run
// has done a moment before. So the servers may start first, if every phase before theirs with no role has nothing to do.
type headStartRole uint8

const (
	// runsFirst phases are part of the head start.
	runsFirst headStartRole = iota + 1
	// canWait phases do nothing that the servers need.
	canWait
	startsServers
)

// CanHaveHeadStart reports whether the staged release's servers need nothing of the phases before theirs.
func (s *Setup) CanHaveHeadStart(ctx context.Context) bool {
	w := s.want
	if !w.Staged || w.Before == nil || !w.Before.RunsEtcd() || etcd.HasPeers(s.machine) {
		return false
	}
	rows := hostPhases()
	rows = rows[:slices.IndexFunc(rows, func(r row) bool { return r.HeadStart == startsServers })]
	changes, err := s.dryRunRows(ctx, slices.DeleteFunc(rows, func(r row) bool { return r.HeadStart != 0 }))
	return err == nil && !slices.ContainsFunc(changes, isLeftByInstaller)
}

func isLeftByInstaller(action machine.Action) bool {
	_, loads := action.(loadImages)
	return !loads
}

// HeadStart starts the servers, and returns when the API server answers. The whole run must follow.
func (s *Setup) HeadStart(ctx context.Context) error {
	first := slices.DeleteFunc(hostPhases(), func(r row) bool { return r.HeadStart != runsFirst })
	return s.runRows(ctx, append(first, row{phase: newPhase("head start", observeServers, planHeadStart)})...)
}

func planHeadStart(w *want, seen serversState) (actions []machine.Action, err error) {
	seen.reloaded, seen.interrupted = true, false
	// Beside the API server, its clients' pods would only take the processor from it. They are written anew afterwards.
	for _, file := range seen.changes.Write {
		server, runs := w.Node.Server(file.Component)
		row, _ := w.Slot.Release.Row(file.Component)
		if runs && isClientPod(server) && file.Path == row.ManifestFile() && len(podsOf(w, seen.pods, server.Name)) == 0 {
			seen.unstarted = append(seen.unstarted, server.Name)
			actions = append(actions, machine.RemoveFile{Path: file.Path})
		}
	}
	start, err := planServers(w, seen)
	return slices.Concat(actions, start, []machine.Action{w.awaitServer(component.APIServer)}), err
}

func isClientPod(server state.Server) bool {
	return server.Unit == "" && server.Name != component.Etcd && server.Name != component.APIServer
}
