package setup

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

type releaseFilesSeen struct {
	// written is the record of what set-up wrote.
	written map[string][]string
	// found holds what is at each path that the release or the record has. It is nil for anything but a plain file.
	found map[string]*foundFile
}

type foundFile struct {
	data string
	mode fs.FileMode
}

func digestOf(data string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(data))) }

func observeReleaseFiles(_ context.Context, m *machine.Machine, w *want) (seen releaseFilesSeen, err error) {
	if seen.written, err = state.ReleaseFilesFile.Read(m); err != nil {
		return seen, err
	}
	paths := slices.Collect(maps.Keys(seen.written))
	for _, file := range w.Slot.Release.NodeFiles {
		paths = append(paths, file.Path)
	}
	seen.found = map[string]*foundFile{}
	for _, path := range paths {
		switch info, err := os.Lstat(m.Path(path)); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return seen, fmt.Errorf("cannot write the release's file: %w; move what is in its way", err)
		case !info.Mode().IsRegular():
			seen.found[path] = nil
		default:
			data, err := m.ReadFile(path)
			if err != nil {
				return seen, err
			}
			seen.found[path] = &foundFile{string(data), info.Mode().Perm()}
		}
	}
	return seen, nil
}

// isUnedited reports whether the file at path is as set-up wrote it.
func (s releaseFilesSeen) isUnedited(path string) bool {
	return s.found[path] != nil && slices.Contains(s.written[path], digestOf(s.found[path].data))
}

// planReleaseFiles writes the spec's files, and removes those that have left the release. It comes before the
// servers' phase, which restarts a server whose flags name a file that has changed.
func planReleaseFiles(w *want, seen releaseFilesSeen) ([]machine.Action, error) {
	var actions []machine.Action
	after := map[string][]string{}
	for _, file := range w.Slot.Release.NodeFiles {
		write := machine.WriteFile{Path: file.Path, Data: string(file.Content), Mode: 0o600}
		found, exists := seen.found[file.Path]
		same := found != nil && found.data == write.Data
		switch {
		case exists && !same && (found == nil || seen.written[file.Path] == nil):
			actions = append(actions, machine.Warning(file.Path+" is this site's own, so the release's is not written; remove it to take the release's"))
			continue
		case exists && !same && !seen.isUnedited(file.Path):
			keep := machine.WriteFile{Path: file.Path + ".edited", Data: found.data, Mode: 0o600}
			actions = append(actions, keep, write, machine.Warning(file.Path+" is the release's, so its edit is undone and kept as "+keep.Path+
				"; to use a file of your own, give it another name and set the flag in kube-env"))
		case !same || found.mode != write.Mode:
			actions = append(actions, write)
		}
		after[file.Path] = []string{digestOf(write.Data)}
	}
	var released []string
	for _, path := range slices.Sorted(maps.Keys(seen.written)) {
		if after[path] != nil {
			continue
		}
		// A file that is edited, or that a server cannot start without, becomes the site's.
		if released = append(released, path); !seen.isUnedited(path) || releaseinfo.CheckNodeFilePath(path) != nil {
			continue
		} else if namedByFlag(w.Plan, path) {
			actions = append(actions, machine.Warning("the release no longer has "+path+"; it stays as this site's own, since a server's flag names it"))
		} else {
			actions = append(actions, machine.RemoveFile{Path: path})
		}
	}
	changes := slices.ContainsFunc(actions, func(action machine.Action) bool { return action.String() != "" })
	if !changes && maps.EqualFunc(after, seen.written, slices.Equal) {
		return actions, nil
	}
	// The record has both contents during the change, so that a run that is cut short takes neither for an edit.
	during := maps.Clone(after)
	for path, digests := range seen.written {
		during[path] = state.Union(during[path], digests...)
	}
	before := []machine.Action{own{Files: slices.Sorted(maps.Keys(after))}, state.ReleaseFilesFile.Set(during)}
	return append(append(before, actions...), disown{Files: released}, state.ReleaseFilesFile.Set(after)), nil
}

func namedByFlag(plan *render.Plan, path string) bool {
	for _, server := range plan.Servers {
		for _, flag := range server.Flags {
			if flag.Value == path {
				return true
			}
		}
	}
	return false
}
