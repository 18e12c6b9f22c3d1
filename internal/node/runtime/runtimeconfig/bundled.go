package runtimeconfig

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
)

// Access is how the bundled containerd reaches registries: its proxy and its mirrors.
type Access struct{ seen Seen }

// ObserveAccess reads the unit's files for a proxy, and the registries' files in the folders of configPath.
func ObserveAccess(m *machine.Machine, unit, configPath string) Access {
	seen := Seen{Unit: machine.Unit{Name: unit}, proxy: map[string]string{}}
	for _, file := range proxyFiles(unit) {
		seen.proxy[file] = m.Text(file)
	}
	seen.containerd = containerd{hosts: readRegistryFolders(m, configPath)}
	return Access{seen}
}

// Proxy returns the changes that give the unit this environment from its next start on.
func (a Access) Proxy(environment []string) []machine.Action { return planProxy(a.seen, environment) }

// Mirrors returns the changes that leave just these mirrors, which need no restart.
func (a Access) Mirrors(mirrors []kubeenv.Mirror) ([]machine.Action, error) {
	return planMirrors(a.seen.containerd.hosts, mirrors)
}

// ImportedConfigPath returns the folders of registries' settings that containerd 2 has from the files
// that a pattern brings in, or else by default.
func ImportedConfigPath(m *machine.Machine, pattern string) string {
	configPath := usualHostsDir + ":/etc/docker/certs.d"
	for _, name := range m.Glob(pattern) {
		files, _ := readFiles(m, name) // ReadImports refuses such a file.
		for _, f := range files {
			for _, section := range []key{criV2, imagesV3} {
				if stated, _ := f.parsed.get(section.with("registry", "config_path")).(string); stated != "" {
					configPath = stated
				}
			}
		}
	}
	return configPath
}

func (d document) setsBinDir() bool {
	return slices.ContainsFunc([]key{runtimeV3, criV2}, func(section key) bool {
		dir, _ := d.get(section.with("cni", "bin_dir")).(string)
		return dir != ""
	})
}

// ReadImports returns the text of each file that a pattern in containerd's imports brings in, after its
// name. It refuses a file that containerd would, whose own message names none.
func ReadImports(m *machine.Machine, pattern string) (texts []string, err error) {
	for _, name := range m.Glob(pattern) {
		files, err := readFiles(m, name)
		if err != nil {
			return nil, err
		}
		for _, f := range files {
			if strings.HasPrefix(f.Text, byteOrderMark) {
				err = errors.Join(err, fmt.Errorf("containerd's configuration %s starts with a byte order mark; save it without", f.Path))
			}
			if f.parsed.setsBinDir() {
				err = errors.Join(err, fmt.Errorf("containerd's configuration %s sets bin_dir, "+
					"which the bundled runtime refuses; use bin_dirs", f.Path))
			}
			texts = append(texts, f.Path, f.Text)
		}
		if err != nil {
			return nil, err
		}
	}
	return texts, nil
}
