package runtimeconfig

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
)

const (
	// usualHostsDir has a folder for each registry. containerd reads those at every pull.
	usualHostsDir = "/etc/containerd/certs.d"
	hostsHeader   = "# Written by `hyperkube node configure` from KUBE_REGISTRY_MIRRORS.\n"
)

// hostsDir returns the folder in which containerd looks first, or will once it is told of one.
func (s Settings) hostsDir() string {
	first, _, _ := strings.Cut(s.HostsPath, ":")
	return cmp.Or(first, usualHostsDir)
}

func readHosts(m *machine.Machine, dir string) map[string]string {
	texts := map[string]string{}
	for _, file := range m.Glob(dir + "/*/hosts.toml") {
		texts[file] = m.Text(file)
	}
	return texts
}

// planMirrors gives each registry its file, and removes those of ours that are no longer wanted.
func planMirrors(c containerd, mirrors []kubeenv.Mirror) (actions []machine.Action, err error) {
	wanted := map[string]string{}
	for _, mirror := range mirrors {
		folder := mirror.Registry
		if folder == kubeenv.AnyRegistry {
			folder = "_default"
		}
		file := path.Join(c.Settings.hostsDir(), folder, "hosts.toml")
		wanted[file] = cmp.Or(wanted[file], hostsHeader) +
			fmt.Sprintf("\n[host.%q]\n  capabilities = [\"pull\", \"resolve\"]\n", mirror.URL)
		// Otherwise containerd puts /v2 after the path.
		if strings.Contains(mirror.URL, "/v2/") {
			wanted[file] += "  override_path = true\n"
		}
	}
	for _, file := range slices.Sorted(maps.Keys(c.hosts)) {
		if strings.HasPrefix(c.hosts[file], hostsHeader) && wanted[file] == "" {
			actions = append(actions, machine.RemoveFile{Path: file})
		}
	}
	for _, file := range slices.Sorted(maps.Keys(wanted)) {
		if old := c.hosts[file]; old != "" && !strings.HasPrefix(old, hostsHeader) {
			return nil, fmt.Errorf("%s is not hyperkube's, and is not overwritten; name the mirror there, or move it away", file)
		} else if old != wanted[file] {
			actions = append(actions, machine.WriteFile{Path: file, Data: wanted[file], Mode: 0o644})
		}
	}
	return actions, nil
}

func (c containerd) setHostsDir() assignment {
	i, section := c.section()
	if c.Two && c.version() != 2 {
		section = imagesV3
		i, _ = c.lastWith(section.with("registry", "config_path"))
	}
	return assignment{i, section.with("registry", "config_path"), usualHostsDir}
}
