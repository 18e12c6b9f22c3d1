package diff

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"hyperpack/internal/model/releaseinfo"
)

// compareChanges compares what the two specs did to upstream's source.
func (r *Report) compareChanges(before, after releaseinfo.Changes) {
	r.Patches = merge([]Change{}, "", patches(before), patches(after))
	if was, is := patchOrder(before, after), patchOrder(after, before); was != is {
		r.Patches = append(r.Patches, Change{Name: "their order", Old: was, New: is})
	}
	r.MovedModules = merge([]Change{}, "", movedModules(before), movedModules(after))
	r.Programs = merge([]Change{}, "", programs(before), programs(after))
}

func patches(changes releaseinfo.Changes) map[string]string {
	result := map[string]string{}
	for _, patch := range changes.Patches {
		// Two folders may each have a patch of one name.
		result[patch.Name] = strings.TrimSpace(result[patch.Name] + " sha256:" + patch.SHA256)
		if len(patch.Fixes) > 0 {
			result[patch.Name] += ", fixes " + strings.Join(patch.Fixes, " ")
		}
	}
	return result
}

// patchOrder lists the patches that the other release has too.
func patchOrder(changes, other releaseinfo.Changes) string {
	var names []string
	for _, patch := range changes.Patches {
		if slices.ContainsFunc(other.Patches, func(p releaseinfo.Patch) bool { return p.Name == patch.Name }) &&
			!slices.Contains(names, patch.Name) {
			names = append(names, patch.Name)
		}
	}
	return strings.Join(names, ", ")
}

func movedModules(changes releaseinfo.Changes) map[string]string {
	return table(changes.Modules, func(m releaseinfo.ModuleChange) (string, string) {
		source := m.Source()
		if m.To == "" {
			source += " " + m.Hash
		}
		return m.Path, source + " (by " + m.By + ")"
	})
}

func programs(changes releaseinfo.Changes) map[string]string {
	return table(changes.Programs, func(p releaseinfo.Program) (string, string) {
		text := p.Source()
		if p.Separate {
			text += ", separate"
		}
		for _, name := range slices.Sorted(maps.Keys(p.Set)) {
			text += fmt.Sprintf(", %s=%q", name, p.Set[name])
		}
		return p.Name, text
	})
}

// modules files a fork or a folder under the path that it stands in for, so that it shows as a change
// and not as a loss.
func modules(s side, p *releaseinfo.Platform) map[string]string {
	result := table(p.Modules, func(m releaseinfo.Module) (string, string) { return m.Path, m.Version })
	for _, moved := range s.Modules {
		if moved.Fork != "" || moved.To == "" {
			delete(result, moved.Fork)
			result[moved.Path] = moved.Source()
		}
	}
	return result
}
