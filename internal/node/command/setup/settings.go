package setup

import (
	"context"
	"reflect"
	"slices"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/images"
	"hyperpack/internal/node/state"
)

// builtinPods stands, in the list of restarts, for the pods that run from builtin.Image.
const builtinPods = "built-ins"

// canRun returns the built-ins that this node's release and network allow.
func (w *want) canRun(otherCNI string) []builtin.Name {
	return slices.DeleteFunc(w.Plan.Cluster.Runnable(w.Slot.Release.Components), func(name builtin.Name) bool {
		return name.Row().NeedsBridge && !w.bridgedBeside(otherCNI)
	})
}

// runsHere returns those of them that the cluster has on.
func (w *want) runsHere(otherCNI string) []builtin.Name {
	return slices.DeleteFunc(w.canRun(otherCNI), func(name builtin.Name) bool { return !w.Plan.Cluster.Has(name) })
}

type settingsState struct {
	stored   *state.Settings
	otherCNI string
	// imageID is what builtin.Image stands for, and pods are those that run from it.
	imageID    string
	pods       []machine.Pod
	restartDue bool
}

func observeSettings(ctx context.Context, m *machine.Machine, w *want) (seen settingsState, err error) {
	if seen.stored, err = state.ReadSettings(m); err != nil {
		return seen, err
	}
	if seen.otherCNI, err = podnet.Other(m); err != nil {
		return seen, err
	}
	_ = machine.Briefly(ctx, func(ctx context.Context) error {
		runtime := cri.Of(w.Node).On(m)
		ids, err := runtime.ImageIDs(ctx, []string{builtin.Image})
		if seen.imageID = ids[builtin.Image]; err == nil {
			seen.pods, err = runtime.Pods(ctx)
		}
		return err
	})
	seen.pods = slices.DeleteFunc(seen.pods, func(pod machine.Pod) bool { return pod.Labels[builtin.PodLabel] == "" })
	owned, err := state.ReadOwned(m)
	seen.restartDue = slices.Contains(owned.Restart, builtinPods)
	return seen, err
}

// planSettings keeps the cluster's settings on the node, and points builtin.Image at this release.
func planSettings(w *want, seen settingsState) (actions []machine.Action, err error) {
	settings := state.Settings{Cluster: w.Plan.Cluster}
	if here := w.runsHere(seen.otherCNI); len(here) > 0 {
		settings.Here = here
	}
	if len(settings.Cluster.Builtins) == 0 {
		settings.Cluster.Builtins = nil
	}
	if seen.stored != nil {
		settings.CA = seen.stored.CA
	}
	// A worker of a cluster that stores no settings has none to keep.
	if w.Plan.KnowsCluster && !reflect.DeepEqual(seen.stored, &settings) {
		text := "record the cluster's settings, with the built-ins " + builtin.Join(settings.Cluster.Builtins)
		actions = append(actions, machine.Step(text, func(_ context.Context, m *machine.Machine) error { return settings.Write(m) }))
	}

	all := w.Slot.Platform().Images
	i := slices.IndexFunc(all, func(image releaseinfo.Image) bool { return image.Name == releaseinfo.HyperkubeImage })
	if i < 0 || len(settings.Cluster.Builtins) == 0 {
		return actions, nil
	}
	moves := seen.imageID != all[i].ID
	restarts := seen.restartDue || moves && len(seen.pods) > 0
	if restarts && !seen.restartDue {
		actions = append(actions, own{Restart: []string{builtinPods}})
	}
	if moves {
		actions = append(actions, w.loaderStep("name "+all[i].Tags[0]+" "+builtin.Image, func(ctx context.Context, loader *images.Loader) error {
			return loader.Name(ctx, all[i].Tags[0], builtin.Image)
		}))
	}
	if restarts {
		actions = append(actions, removePods{cri.Of(w.Node), seen.pods}, disown{Restart: []string{builtinPods}})
	}
	return actions, nil
}
