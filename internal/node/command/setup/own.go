package setup

import (
	"context"
	"slices"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// own adds to the list of what is set-up's. It comes before the action that makes those things.
type own state.Owned

func (own) String() string { return "record what set-up owns" }

func (a own) Do(_ context.Context, m *machine.Machine) error {
	return state.UpdateOwned(m, func(owned *state.Owned) {
		owned.Files, owned.Restart = state.Union(owned.Files, a.Files...), state.Union(owned.Restart, a.Restart...)
		owned.Units, owned.Pods = state.Union(owned.Units, a.Units...), state.Union(owned.Pods, a.Pods...)
	})
}

// disown takes off that list what is gone, and the restarts that are done.
type disown state.Owned

func (disown) String() string { return "record what is done" }

func (a disown) Do(_ context.Context, m *machine.Machine) error {
	return state.UpdateOwned(m, func(owned *state.Owned) {
		owned.Files, owned.Restart = without(owned.Files, a.Files), without(owned.Restart, a.Restart)
		owned.Units, owned.Pods = without(owned.Units, a.Units), without(owned.Pods, a.Pods)
	})
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

// owningTheirFiles puts before the actions the one that lists the files that they write.
func owningTheirFiles(actions []machine.Action) []machine.Action {
	var files []string
	for _, action := range actions {
		if writer, writes := action.(machine.Writer); writes {
			files = append(files, writer.Writes()...)
		}
	}
	if len(files) == 0 {
		return actions
	}
	return append([]machine.Action{own{Files: files}}, actions...)
}
