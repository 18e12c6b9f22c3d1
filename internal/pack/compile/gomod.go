package compile

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	gomodule "golang.org/x/mod/module"
	"golang.org/x/mod/semver"
)

const (
	etcdModules   = "go.etcd.io/"
	etcdModule    = etcdModules + "etcd/server/v3"
	etcdutlModule = etcdModules + "etcd/etcdutl/v3"
	// stagingVersion marks the modules that Kubernetes takes from its own repository.
	stagingVersion = "v0.0.0"
)

// goMod derives the scratch module's go.mod from upstream's and from the packager's.
type goMod struct {
	upstream, packager *modfile.File
	lock               *Lock
	// held lists modules that must be forced back to their pin.
	held map[string]string
	// moves holds the modules that the spec or a patch names, and needs what those require.
	moves, needs map[string]move
	// patched holds the modules that are read from an edited copy, each with what it is a copy of.
	patched map[string]gomodule.Version
	// programs holds the lines that link the spec's programs.
	programs []byte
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

func requirements(file *modfile.File) map[string]string {
	versions := map[string]string{}
	for _, require := range file.Require {
		versions[require.Mod.Path] = require.Mod.Version
	}
	return versions
}

// pins returns the version that upstream requires of each module.
func (m *goMod) pins() map[string]string { return requirements(m.upstream) }

// wanted returns the version to link of a module for which the go command selects another, or the same.
// That is upstream's pin, unless a move says otherwise. etcd's own modules follow kubeadm instead.
func (m *goMod) wanted(path, selected string) string {
	pin, pinned := m.pins()[path]
	switch {
	case m.moves[path].exact:
		return m.moves[path].Version
	case path == kubernetesModule:
		return m.lock.Kubernetes
	case !pinned || strings.HasPrefix(path, etcdModules):
		return selected
	}
	return higher(pin, m.needs[path].Version)
}

func higher(a, b string) string { return slices.MaxFunc([]string{a, b}, semver.Compare) }

// hold notes each of these modules that is not at its wanted version, and reports whether there was a new one.
func (m *goMod) hold(linked []module) bool {
	before := len(m.held)
	for _, l := range linked {
		if version := m.wanted(l.Path, l.Version); l.Replace == nil && l.Version != version {
			m.held[l.Path] = version
		}
	}
	return len(m.held) > before
}

// replacements returns the modules that do not come from their own path at the selected version.
func (m *goMod) replacements() map[string]gomodule.Version {
	replaces := map[string]gomodule.Version{}
	for path, version := range m.held {
		replaces[path] = gomodule.Version{Path: path, Version: version}
	}
	for path, version := range m.pins() {
		if version == stagingVersion {
			replaces[path] = gomodule.Version{Path: path, Version: m.stagingRelease()}
		}
	}
	for path, move := range m.moves {
		if _, replaced := replaces[path]; move.Dir != "" {
			replaces[path] = gomodule.Version{Path: localDir(foldersDir, path)}
		} else if move.Fork != "" || (replaced && move.exact) {
			replaces[path] = gomodule.Version{Path: cmp.Or(move.Fork, path), Version: move.Version}
		}
	}
	return replaces
}

// stagingRelease is the version under which Kubernetes publishes its staging modules.
func (m *goMod) stagingRelease() string { return "v0" + strings.TrimPrefix(m.lock.Kubernetes, "v1") }

func (m *goMod) text(imports map[string]bool) []byte {
	goVersion := slices.MaxFunc([]string{m.upstream.Go.Version, m.packager.Go.Version}, func(a, b string) int {
		return semver.Compare("v"+a, "v"+b)
	})
	text := fmt.Appendf(nil, "module %s\ngo %s\n", mainPackage, goVersion)
	for _, setting := range m.upstream.Godebug {
		text = fmt.Appendf(text, "godebug %s=%s\n", setting.Key, setting.Value)
	}
	// A main package is vendored only as a tool.
	for _, path := range slices.Sorted(maps.Values(tinyPrograms)) {
		text = fmt.Appendf(text, "tool %s\n", path)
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
	for path, move := range m.moves {
		// Go's build cache is keyed on the required version, so a replaced module keeps the one it has.
		if move.Dir == "" && move.Fork == "" && pins[path] != stagingVersion {
			requires[path] = higher(requires[path], move.Version)
		}
	}
	if imports[etcdutlModule+"/snapshot"] {
		// A snapshot is restored by the code of the server that will read it.
		requires[etcdutlModule] = requires[etcdModule]
	}
	replaces := m.replacements()
	for path := range m.patched {
		replaces[path] = gomodule.Version{Path: localDir(patchedDir, path)}
	}
	text = append(text, "require (\n"...)
	for _, path := range slices.Sorted(maps.Keys(requires)) {
		text = fmt.Appendf(text, "\t%s %s\n", path, requires[path])
	}
	text = fmt.Appendf(text, ")\nreplace (\n\t%s => ./%s\n", packagerModule, packagerDir)
	for _, path := range slices.Sorted(maps.Keys(replaces)) {
		text = fmt.Appendf(text, "\t%s => %s\n", path, spelled(replaces[path]))
	}
	text = append(text, ")\n"...)
	// A module of ours may require more than Kubernetes pins. Holding that back by a replace would miss Go's build cache.
	for _, exclude := range m.packager.Exclude {
		if path := exclude.Mod.Path; pins[path] != "" && semver.Compare(m.wanted(path, pins[path]), exclude.Mod.Version) < 0 {
			text = fmt.Appendf(text, "exclude %s\n", spelled(exclude.Mod))
		}
	}
	return append(text, m.programs...)
}

// spelled returns a replacement as go.mod and modules.txt write it.
func spelled(v gomodule.Version) string { return strings.TrimSpace(v.Path + " " + v.Version) }

// The folders of the scratch module that hold the spec's modules, and the patched copies of modules.
const (
	foldersDir = "modules"
	patchedDir = "patched"
)

// localDir names a module's folder. One module's path may go on from another's, so they do not nest.
func localDir(parent, path string) string {
	return "./" + parent + "/" + strings.ReplaceAll(path, "/", "+")
}

// packagerText is a go.mod for the copied packages. It requires nothing, so it raises no version.
func (m *goMod) packagerText() []byte {
	return fmt.Appendf(nil, "module %s\n\ngo %s\n", packagerModule, m.packager.Go.Version)
}
