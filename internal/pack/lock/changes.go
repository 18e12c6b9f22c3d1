package lock

import (
	"maps"
	"slices"
	"strings"
)

// Change is one pin that differs between two locks. Old or New is empty if it was added or removed.
type Change struct {
	// Kind is debian, chart, image, kubernetes, toolchain, module, patch, program or runtime.
	Kind string `json:"kind"`
	Name string `json:"name"`
	Old  string `json:"old,omitempty"`
	New  string `json:"new,omitempty"`
}

// Changes lists what differs from old to current, sorted by kind and name.
func Changes(old, current *Lock) []Change {
	before, after := old.pins(), current.pins()
	all := maps.Clone(before)
	maps.Copy(all, after)
	changes := []Change{}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if kind, name, _ := strings.Cut(key, " "); before[key] != after[key] {
			changes = append(changes, Change{Kind: kind, Name: name, Old: before[key], New: after[key]})
		}
	}
	return changes
}

// pins maps "KIND NAME" to a version or digest.
func (l *Lock) pins() map[string]string {
	pins := map[string]string{}
	if l.Debian != nil {
		for arch, packages := range l.Debian.Packages {
			for _, p := range packages {
				pins["debian "+p.Name+":"+arch] = p.Version
			}
		}
	}
	for _, pin := range l.Images {
		pins["image "+string(pin.Source)+" (linux/"+pin.Arch+")"] = pin.Digest.String()
	}
	for _, pin := range l.Charts {
		pins["chart "+pin.String()] = pin.Version + " " + pin.Digest.String()
	}
	if l.Runtime != nil {
		l.Runtime.addPins(pins)
	}
	if l.Go != nil {
		pins["kubernetes Kubernetes"], pins["toolchain Go"] = l.Go.Kubernetes, l.Go.Toolchain
		addModules(pins, "module ", l.Go.Sums)
		for _, m := range l.Go.Modules {
			if pins["module "+m.Path] = m.Source(); m.To == "" {
				pins["module "+m.Path] = m.Hash
			}
		}
		for _, p := range l.Go.Programs {
			pins["program "+p.Name] = p.Source()
		}
		for _, p := range l.Go.Patches {
			pins["patch "+p.Name] = "sha256:" + p.SHA256
		}
	}
	return pins
}
