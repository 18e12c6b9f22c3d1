package setup

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// serversState is what the servers run from, and in which form.
type serversState struct {
	owned state.Owned
	// stored is the node's record on the disk, and node the one to leave, with its servers' inputs.
	stored, node *state.Node
	changes      *render.Changes
	units        map[string]machine.Unit
	// pods are listed before any manifest is written, so they are those of the old ones.
	pods []machine.Pod
	// unstarted holds the servers that have no manifest yet.
	unstarted []string
	// backedOff holds the static pods that the kubelet would not start again for minutes, even if fixed.
	backedOff   []string
	interrupted bool
	kubeadm     kubeadmState
	// reloaded says that an installer has had systemd read the release's units.
	reloaded bool
}

func observeServers(ctx context.Context, m *machine.Machine, w *want) (seen serversState, err error) {
	if seen.changes, err = w.Plan.Changes(m.Root); err != nil {
		return seen, err
	}
	seen.changes.Write = slices.DeleteFunc(seen.changes.Write, isKernelFile)
	if seen.owned, err = state.ReadOwned(m); err != nil {
		return seen, err
	}
	if seen.stored, err = state.ReadIfAny(m); err != nil {
		return seen, err
	}
	node := *w.Node
	node.Servers = slices.Clone(node.Servers)
	for i, server := range node.Servers {
		planned, _ := w.Plan.Server(server.Name)
		planned.Name = server.Name
		node.Servers[i].Inputs = inputs(m, w, planned, seen.owned.Files)
		// An edit of /etc/default, like one of kube-env, waits for the operator to apply it.
		if w.kind == repair && seen.stored != nil {
			if running, _ := seen.stored.Server(server.Name); sameOwnInputs(node.Servers[i].Inputs, running.Inputs) {
				node.Servers[i].Inputs = running.Inputs
			}
		}
		if row, _ := w.Slot.Release.Row(server.Name); server.Unit == "" && !m.Exists(row.ManifestFile()) {
			seen.unstarted = append(seen.unstarted, server.Name)
		}
	}
	names := []string{installtree.BalancerUnit, installtree.ImagesUnit, installtree.MonitorUnit, installtree.NetworkUnit}
	for _, server := range w.Plan.Servers {
		names = append(names, server.Name+".service")
	}
	if seen.units, err = m.ShowUnits(ctx, state.Union(seen.owned.Units, names...)...); err != nil {
		return seen, err
	}
	// A runtime that does not answer, which only a dry run meets, runs no pod.
	seen.pods, _ = machine.Ask(ctx, cri.Of(&node).On(m).Pods)
	if seen.stored != nil && w.kind != repair {
		for _, current := range health.Look(ctx, m, seen.stored) {
			if current.Form == health.StaticPod && current.Exited && current.Looping() {
				seen.backedOff = append(seen.backedOff, current.Name)
			}
		}
	}
	seen.node, seen.interrupted, seen.kubeadm = &node, m.Exists(state.InterruptedMark), observeKubeadm(m, w)
	return seen, nil
}

// planServers writes the plan's files, and leaves each server running from them in exactly one form.
func planServers(w *want, seen serversState) ([]machine.Action, error) {
	for _, server := range seen.node.Servers {
		if unit := seen.units[server.Unit]; unit.Masked && !unit.Running() {
			return nil, fmt.Errorf("%s is masked, and the node cannot work without it; run `systemctl unmask %[1]s`", server.Unit)
		}
	}
	wanted := state.Owned{Units: []string{installtree.ImagesUnit, installtree.MonitorUnit}}.WithServers(seen.node.Servers)
	if w.Profile.ByKubeadm {
		wanted.Units = append(wanted.Units, installtree.NetworkUnit)
	}
	old, restart := oldForms(seen, wanted), outdated(w, seen)

	// Whatever fails from here on, the next run finds in the record what is left to stop and to restart.
	var actions []machine.Action
	claim := own{
		Units: without(slices.Concat(wanted.Units, old.Units), seen.owned.Units),
		Pods:  without(slices.Concat(wanted.Pods, old.Pods), seen.owned.Pods), Restart: without(restart, seen.owned.Restart),
	}
	if len(claim.Units)+len(claim.Pods)+len(claim.Restart) > 0 {
		actions = append(actions, claim)
	}
	actions = append(actions, stopOldForms(w, seen, old)...)

	first, later := stages(w, seen)
	for _, dir := range seen.changes.Dirs {
		actions = append(actions, machine.MakeDir{Path: dir})
	}
	actions = append(actions, writeFiles(first)...)
	if !reflect.DeepEqual(seen.stored, seen.node) {
		actions = append(actions, recordNode{seen.node})
	}
	started, restarted := start(w, seen, wanted, restart)
	actions = append(actions, started...)
	if len(old.Units)+len(old.Pods)+len(restarted) > 0 {
		actions = append(actions, disown{Units: old.Units, Pods: old.Pods, Restart: restarted})
	}
	actions = slices.Concat(actions, promotion(w), later)
	if seen.interrupted {
		actions = append(actions, machine.RemoveFile{Path: state.InterruptedMark})
	}
	return actions, nil
}

// oldForms returns the units and pods of ours that the node is no longer to run.
func oldForms(seen serversState, wanted state.Owned) state.Owned {
	old := state.Owned{Units: seen.owned.Units, Pods: seen.owned.Pods}
	// The release's own unit must not run beside the pod that takes its place.
	for _, name := range wanted.Pods {
		if seen.units[name+".service"].On() {
			old.Units = state.Union(old.Units, name+".service")
		}
	}
	// An image may have come with manifests, and no record.
	for _, file := range seen.changes.Remove {
		if file.Kind == render.StaticPod && file.Component != "" {
			old.Pods = state.Union(old.Pods, file.Component)
		}
	}
	return state.Owned{Units: without(old.Units, wanted.Units), Pods: without(old.Pods, wanted.Pods)}
}

func stopOldForms(w *want, seen serversState, old state.Owned) (actions []machine.Action) {
	on := slices.DeleteFunc(slices.Clone(old.Units), func(name string) bool { return !seen.units[name].On() })
	actions = append(actions, etcd.Stop(w.Node, on, nil)...)
	actions = append(actions, systemctl("disable",
		slices.DeleteFunc(slices.Clone(on), func(name string) bool { return !seen.units[name].Enabled }))...)
	for _, file := range seen.changes.Remove {
		actions = append(actions, machine.RemoveFile{Path: file.Path})
	}
	if len(old.Pods) > 0 {
		actions = append(actions, w.endPods(old.Pods))
	}
	return actions
}

// outdated returns the servers, and the monitor, that were started from other inputs than today's.
func outdated(w *want, seen serversState) []string {
	restart := state.Union(seen.owned.Restart, seen.backedOff...)
	for _, server := range seen.node.Servers {
		if seen.stored == nil {
			restart = state.Union(restart, server.Name)
		} else if old, _ := seen.stored.Server(server.Name); old.Inputs != server.Inputs {
			restart = state.Union(restart, server.Name)
		}
	}
	if seen.stored == nil || seen.stored.Tag != w.Node.Tag || seen.stored.Binary != w.Node.Binary {
		restart = state.Union(restart, installtree.MonitorUnit)
		if seen.stored != nil {
			restart = state.Union(restart, seen.kubeadm.onOurImages...)
		}
	}
	return restart
}

// start restarts what is outdated and starts what is stopped. It also returns the restarts that it has dealt with.
func start(w *want, seen serversState, wanted state.Owned, restart []string) (actions []machine.Action, done []string) {
	var stop, enable, begin []string
	pods := removePods{runtime: cri.Of(w.Node)}
	done = restart
	unit := func(key, name string, runs bool) {
		u := seen.units[name]
		stale := slices.Contains(restart, key) && u.Running()
		switch {
		case u.Masked && stale:
			done = without(done, []string{key})
			actions = append(actions, machine.Warning(name+" is masked, so it runs on as it was; unmask it, and run this again"))
		case u.Masked:
		case w.kind == repair && u.State == "inactive" && slices.Contains(seen.owned.Units, name) && !slices.Contains(seen.owned.Restart, key):
			// It was stopped on purpose, and not by a run that was killed before it could start it again.
		case stale:
			stop, begin = append(stop, name), append(begin, name)
		case runs && !u.Running():
			begin = append(begin, name)
		}
	}
	for _, server := range seen.node.Servers {
		if slices.Contains(restart, server.Name) && seen.stored != nil {
			actions = append(actions, machine.Note("restarting "+server.Name))
		}
		if server.Unit != "" {
			// Until kubeadm has written its configuration, the kubelet's unit does not start.
			unit(server.Name, server.Unit, !w.Profile.ByKubeadm || seen.kubeadm.configuredKubelet)
		}
	}
	unit(installtree.MonitorUnit, installtree.MonitorUnit, true)
	unit("", installtree.NetworkUnit, w.Profile.ByKubeadm && !seen.kubeadm.configuredKubelet)
	// The kubelet would miss a new kubeconfig or image, and the old pod would pass for the new one's health.
	for _, name := range restart {
		if slices.Contains(wanted.Pods, name) || w.Profile.ByKubeadm {
			pods.pods = append(pods.pods, podsOf(w, seen.pods, name)...)
		}
	}
	reload := !seen.reloaded && slices.Contains(restart, installtree.MonitorUnit) && !seen.units[installtree.MonitorUnit].Masked
	for _, name := range wanted.Units {
		u := seen.units[name]
		// Removing a package disables the units, and leaves our record as it was.
		if !u.Enabled && !u.Masked && name != installtree.NetworkUnit {
			enable = append(enable, name)
		}
		reload = reload || u.Outdated && w.kind != repair
	}
	if actions = append(actions, systemctl("enable", enable)...); reload && len(enable) == 0 {
		actions = append(actions, machine.Systemctl{Verb: "daemon-reload"})
	}
	actions = append(actions, etcd.Stop(w.Node, stop, nil)...)
	if len(pods.pods) > 0 {
		actions = append(actions, pods)
	}
	// systemd would wait for a server that keeps failing, and could not say why it does.
	return append(actions, systemctl("start", begin, "--no-block")...), done
}

// stages holds back each new static pod until what it needs answers. Started at once, they would give
// up and be restarted, again and again on a slow machine.
func stages(w *want, seen serversState) (first []render.File, later []machine.Action) {
	first = seen.changes.Write
	for _, stage := range []struct {
		needs string
		holds func(name string) bool
	}{
		{component.Etcd, func(name string) bool { return name == component.APIServer }},
		{component.APIServer, func(name string) bool { return name != component.Etcd && name != component.APIServer }},
	} {
		if _, runs := w.Node.Server(stage.needs); !runs {
			continue
		}
		held := func(file render.File) bool {
			return slices.Contains(seen.unstarted, file.Component) && stage.holds(file.Component)
		}
		if files := slices.DeleteFunc(slices.Clone(first), func(file render.File) bool { return !held(file) }); len(files) > 0 {
			first = slices.DeleteFunc(slices.Clone(first), held)
			later = append(append(later, w.awaitServer(stage.needs)), writeFiles(files)...)
		}
	}
	return first, later
}

func systemctl(verb string, units []string, flags ...string) []machine.Action {
	if len(units) == 0 {
		return nil
	}
	return []machine.Action{machine.Systemctl{Verb: verb, Flags: flags, Units: units}}
}
