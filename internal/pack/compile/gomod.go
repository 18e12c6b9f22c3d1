package compile

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"
)

const (
	etcdModules = "go.etcd.io/"
	etcdModule  = etcdModules + "etcd/server/v3"
	// stagingVersion marks the modules that Kubernetes takes from its own repository.
	stagingVersion = "v0.0.0"
)

// goMod derives the scratch module's go.mod from upstream's and from the packager's.
type goMod struct {
	upstream, packager *modfile.File
	lock               *Lock
	// held lists modules that must be forced back to upstream's version.
	held map[string]string
}

func newGoMod(sources fs.FS, upstream []byte, lock *Lock) (*goMod, error) {
	m := &goMod{lock: lock, held: map[string]string{}}
	packager, err := fs.ReadFile(sources, "go.mod")
	if err != nil {
		return nil, err
	}
	if m.packager, err = modfile.Parse("go.mod", packager, nil); err != nil {
		return nil, err
	}
	m.upstream, err = modfile.Parse(kubernetesModule+"/go.mod", upstream, nil)
	return m, err
}

// pins returns the version that upstream requires of each module.
func (m *goMod) pins() map[string]string {
	pins := map[string]string{}
	for _, require := range m.upstream.Require {
		pins[require.Mod.Path] = require.Mod.Version
	}
	return pins
}

// hold notes each linked module that something raised above upstream's version, and reports
// whether there was a new one. etcd's own modules follow kubeadm instead.
func (m *goMod) hold(linked []module) bool {
	pins, before := m.pins(), len(m.held)
	for _, l := range linked {
		if pin, ok := pins[l.Path]; ok && l.Replace == nil && l.Version != pin && !strings.HasPrefix(l.Path, etcdModules) {
			m.held[l.Path] = pin
		}
	}
	return len(m.held) > before
}

func (m *goMod) text(imports map[string]bool) []byte {
	goVersion := slices.MaxFunc([]string{m.upstream.Go.Version, m.packager.Go.Version}, func(a, b string) int {
		return semver.Compare("v"+a, "v"+b)
	})
	text := fmt.Appendf(nil, "module %s\ngo %s\n", mainPackage, goVersion)
	for _, setting := range m.upstream.Godebug {
		text = fmt.Appendf(text, "godebug %s=%s\n", setting.Key, setting.Value)
	}
	pins := m.pins()
	requires := map[string]string{packagerModule: stagingVersion, kubernetesModule: m.lock.Kubernetes, etcdModule: m.lock.Etcd()}
	for _, require := range m.packager.Require {
		for imported := range imports {
			if strings.HasPrefix(imported+"/", require.Mod.Path+"/") {
				requires[require.Mod.Path] = cmp.Or(pins[require.Mod.Path], require.Mod.Version)
			}
		}
	}
	replaces := maps.Clone(m.held)
	for path, version := range pins {
		if version == stagingVersion {
			replaces[path] = "v0" + strings.TrimPrefix(m.lock.Kubernetes, "v1")
		}
	}
	text = append(text, "require (\n"...)
	for _, path := range slices.Sorted(maps.Keys(requires)) {
		text = fmt.Appendf(text, "\t%s %s\n", path, requires[path])
	}
	text = fmt.Appendf(text, ")\nreplace (\n\t%s => ./%s\n", packagerModule, packagerDir)
	for _, path := range slices.Sorted(maps.Keys(replaces)) {
		text = fmt.Appendf(text, "\t%s => %[1]s %s\n", path, replaces[path])
	}
	return append(text, ")\n"...)
}

// packagerText is a go.mod for the copied packages. It requires nothing, so it raises no version.
func (m *goMod) packagerText() []byte {
	return fmt.Appendf(nil, "module %s\n\ngo %s\n", packagerModule, m.packager.Go.Version)
}
