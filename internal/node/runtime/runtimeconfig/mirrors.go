package runtimeconfig

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/mirrorproxy"
)

const (
	// usualHostsDir has a folder for each registry. containerd reads those at every pull.
	usualHostsDir = "/etc/containerd/certs.d"
	hostsHeader   = "# Written by `hyperkube node configure` from KUBE_REGISTRY_MIRRORS.\n"
	hostsName     = "hosts.toml"
	// defaultFolder stands for every registry with no folder of its own.
	defaultFolder = "_default"
)

// registryFolders is what lies below containerd's config_path. For a registry, containerd reads one folder alone:
// that in the first root which has the registry's or defaultFolder, even if it is empty.
type registryFolders struct {
	roots []string
	// files lists each folder's files, and texts holds each hosts.toml.
	files map[string][]string
	texts map[string]string
}

// readRegistryFolders takes an empty configPath for the one that containerd gets once there is a mirror.
func readRegistryFolders(m *machine.Machine, configPath string) registryFolders {
	r := registryFolders{files: map[string][]string{}, texts: map[string]string{}}
	for root := range strings.SplitSeq(cmp.Or(configPath, usualHostsDir), ":") {
		if root == "" {
			continue
		}
		r.roots = append(r.roots, path.Clean(root))
		for _, folder := range m.Glob(root + "/*") {
			r.files[folder] = m.Glob(folder + "/*")
			if file := path.Join(folder, hostsName); m.Exists(file) {
				r.texts[file] = m.Text(file)
			}
		}
	}
	return r
}

func (r registryFolders) isOurs(file string) bool {
	return strings.HasPrefix(r.texts[file], hostsHeader)
}

// operatorsFolder returns the first folder of a registry that has a file of the operator's, or "".
func (r registryFolders) operatorsFolder(registry string) string {
	names := []string{registry}
	if host, port, ok := strings.Cut(registry, ":"); ok {
		names = []string{host + "_" + port + "_", registry}
	}
	for _, root := range r.roots {
		for _, name := range names {
			if folder := path.Join(root, name); slices.ContainsFunc(r.files[folder], func(file string) bool { return !r.isOurs(file) }) {
				return folder
			}
		}
	}
	return ""
}

// operatorsSettings returns what containerd would know of a registry if our file did not come first.
func (r registryFolders) operatorsSettings(registry string) (hostsFile, error) {
	folder := r.operatorsFolder(registry)
	file := path.Join(folder, hostsName)
	if r.texts[file] == "" || r.isOurs(file) {
		return hostsFile{own: certificateSettings(r.files[folder])}, nil
	}
	settings, err := parseHostsFile(folder, r.texts[file])
	if err != nil {
		return settings, fmt.Errorf("%s is not valid, so it is left out: %w", file, err)
	}
	return settings, nil
}

// planMirrors gives each registry its file, and removes those of ours that are no longer wanted.
func planMirrors(r registryFolders, mirrors []kubeenv.Mirror) (actions []machine.Action, err error) {
	if len(r.roots) == 0 {
		r.roots = []string{usualHostsDir}
	}
	wanted := map[string][]namedHost{}
	for _, mirror := range mirrors {
		file := path.Join(r.roots[0], mirror.Registry, hostsName)
		if mirror.Registry == kubeenv.AnyRegistry {
			// It would hide every root after its own.
			file = path.Join(r.roots[len(r.roots)-1], defaultFolder, hostsName)
		}
		for _, api := range mirror.APIs() {
			if !mirror.GetsPullSecrets() {
				api = mirrorproxy.URL(api)
			}
			wanted[file] = append(wanted[file], namedHost{api, hostSettings{Capabilities: []string{"pull", "resolve"}, OverridePath: true}})
		}
	}
	for _, file := range slices.Sorted(maps.Keys(wanted)) {
		more, err := r.planFile(file, wanted[file])
		if err != nil {
			return nil, err
		}
		actions = append(actions, more...)
	}
	for _, file := range slices.Sorted(maps.Keys(r.texts)) {
		if r.isOurs(file) && wanted[file] == nil {
			actions = append(actions, removeHostsFile(file))
		}
	}
	return actions, nil
}

// planFile puts the mirrors before what the operator says of the same registry.
func (r registryFolders) planFile(file string, mirrors []namedHost) (actions []machine.Action, err error) {
	registry := path.Base(path.Dir(file))
	if r.texts[file] != "" && !r.isOurs(file) {
		return nil, fmt.Errorf("%s is not hyperkube's, and is not overwritten; name the mirror there, or move it away", file)
	}
	if folder := r.operatorsFolder(registry); registry == defaultFolder && folder != "" && folder != path.Dir(file) {
		actions = append(actions, machine.Warning("the mirror for * is not used, since "+folder+" comes first; remove one of them"))
	}
	settings, err := r.operatorsSettings(registry)
	if err != nil {
		// containerd ignores such a file too.
		actions = append(actions, machine.Warning(err.Error()))
	}
	settings.hosts = slices.Concat(mirrors, settings.hosts)
	text, err := settings.text()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if text != r.texts[file] {
		// The operator's settings may have a header with a password.
		actions = append(actions, machine.WriteFile{Path: file, Data: text, Mode: 0o600})
	}
	return actions, nil
}

// removeHostsFile also removes the folder if nothing else is in it, since an empty one would hide others.
type removeHostsFile string

func (a removeHostsFile) String() string { return "remove " + string(a) }

func (a removeHostsFile) Do(_ context.Context, m *machine.Machine) error {
	if err := m.Remove(string(a)); err != nil {
		return err
	}
	if left, err := os.ReadDir(m.Path(path.Dir(string(a)))); err == nil && len(left) == 0 {
		return m.Remove(path.Dir(string(a)))
	}
	return nil
}

func (c containerd) setHostsDir() assignment {
	i, section := c.section()
	if c.Two && c.version() != 2 {
		section = imagesV3
		i, _ = c.lastWith(section.with("registry", "config_path"))
	}
	return assignment{i, section.with("registry", "config_path"), usualHostsDir}
}
