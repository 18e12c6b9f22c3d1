package render

import (
	"fmt"
	"path"
	"slices"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
)

// Units returns DIR/NAME.service for each of the release's servers. The folder is relative:
// "systemd" in a release, "usr/lib/systemd/system" on a node.
func Units(release *releaseinfo.Release, dir string) ([]fstree.Entry, error) {
	n, err := anyNode(release)
	if err != nil {
		return nil, err
	}
	var entries []fstree.Entry
	for _, c := range release.Servers() {
		data, err := n.unit(c).Encode()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Unit(), err)
		}
		entries = append(entries, fstree.File(path.Join(dir, c.Unit()), 0o644, fstree.Bytes(data)))
	}
	return entries, nil
}

// ReleaseFiles returns the release folder's systemd/*.service, manifests/NAME.yaml and
// manifests/addons/NAME.yaml. They say nothing of any one node.
func ReleaseFiles(release *releaseinfo.Release) ([]fstree.Entry, error) {
	entries, err := Units(release, "systemd")
	if err != nil {
		return nil, err
	}
	n, err := anyNode(release)
	if err != nil {
		return nil, err
	}
	for _, c := range release.Servers() {
		if !c.IsStaticPod() {
			continue
		}
		data, err := n.pod(c).Encode()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Name, err)
		}
		entries = append(entries, fstree.File("manifests/"+c.Name+".yaml", 0o644, fstree.Bytes(data)))
	}
	for _, addon := range release.Addons {
		if _, err := addonFiles(addon); err != nil {
			return nil, err
		}
		entries = append(entries, fstree.File("manifests/addons/"+addon.Name+".yaml", 0o644, fstree.Text(addon.Manifest)))
	}
	return entries, nil
}

// DefaultFlags returns the flags that a server's unit has until a node is configured.
func DefaultFlags(release *releaseinfo.Release, c component.Component) ([]string, error) {
	n, err := anyNode(release)
	if err != nil {
		return nil, err
	}
	return n.flags(c).Words(), nil
}

// knownServers returns the release's servers, and then the built-in ones that it lacks.
func knownServers(release *releaseinfo.Release) []component.Component {
	lacking := slices.DeleteFunc(component.Servers(), func(c component.Component) bool { return release.Has(c.Name) })
	return append(release.Servers(), lacking...)
}

// findRow returns the release's row of this name, or else the built-in one.
func findRow(release *releaseinfo.Release, name string) (component.Component, error) {
	if c, ok := release.Row(name); ok {
		return c, nil
	}
	return component.Find(name)
}
