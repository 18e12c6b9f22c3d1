package audit

import (
	"runtime/debug"
	"slices"

	"golang.org/x/mod/semver"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/tools/audit/vulndb"
)

const (
	// KubernetesModule is the main tree of Kubernetes' repository.
	KubernetesModule = "k8s.io/kubernetes"
	// Many of etcd's advisories are filed under its repository's root, which the server does not link.
	etcdRoot, etcdServer = "go.etcd.io/etcd/v3", "go.etcd.io/etcd/server/v3"
)

// module is linked code that may have advisories.
type module struct {
	// path and version are what scanners list. The version is empty if it is not known.
	path, version string
	// filedAs is its name in the database, and importedAs is the start of its packages' paths in the program.
	filedAs, importedAs string
}

func plainModule(path, version string) module {
	if path == vulndb.Stdlib {
		version = vulndb.GoVersion(version)
	} else if !semver.IsValid(version) {
		version = ""
	}
	return module{path: path, version: version, filedAs: path, importedAs: path}
}

// withModule adds a required module, and what replaces it. A fork or a folder may be of any version of the original.
func withModule(modules []module, required, linked debug.Module) []module {
	if linked.Path != required.Path {
		modules = append(modules, plainModule(required.Path, ""))
		if !semver.IsValid(linked.Version) {
			return modules
		}
	}
	m := plainModule(linked.Path, linked.Version)
	m.importedAs = required.Path
	if modules = append(modules, m); m.path == etcdServer {
		m.filedAs = etcdRoot
		modules = append(modules, m)
	}
	return modules
}

func modulesOf(info *debug.BuildInfo) []module {
	modules := []module{plainModule(vulndb.Stdlib, info.GoVersion)}
	for _, m := range append(slices.Clone(info.Deps), &info.Main) {
		if m.Replace != nil {
			modules = withModule(modules, *m, *m.Replace)
		} else if m.Path != "" {
			modules = withModule(modules, *m, *m)
		}
	}
	return modules
}

// recordedModules is modulesOf for a program of which the folder has only what release.json says.
func recordedModules(linked []releaseinfo.Module, moved []releaseinfo.ModuleChange) (modules []module) {
	for _, m := range linked {
		if !slices.ContainsFunc(moved, func(c releaseinfo.ModuleChange) bool { return c.Fork == m.Path }) {
			modules = withModule(modules, debug.Module{Path: m.Path}, debug.Module{Path: m.Path, Version: m.Version})
		}
	}
	for _, m := range moved {
		if m.Fork != "" || m.To == "" {
			modules = withModule(modules, debug.Module{Path: m.Path}, debug.Module{Path: m.Fork, Version: m.To})
		}
	}
	return modules
}

func goVersionOf(linked []releaseinfo.Module) string {
	if at := slices.IndexFunc(linked, func(m releaseinfo.Module) bool { return m.Path == vulndb.Stdlib }); at >= 0 {
		return vulndb.GoVersion(linked[at].Version)
	}
	return ""
}
