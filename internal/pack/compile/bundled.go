package compile

import (
	_ "embed"
	"maps"
	"path"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/minor"
	"hyperpack/internal/model/releaseinfo"
)

// upstream is where a bundled component comes from. It is linked as a spec's program is, at Kubernetes' pins.
type upstream struct {
	// dir is its main package's folder in module.
	module, dir string
	version     func(*Lock) string
	// stamp is the variable that takes the version, where the source does not hold it.
	stamp string
	// source, if set, is a main package of our own in place of the module's.
	source []byte
	// adapter is a file to add to the module's package in adapterDir, for a minor version that asks for it.
	adapter    []byte
	adapterDir string
	// prepare names a function of nodeToolsPackage that runs before main.
	prepare string
}

const nodeToolsPackage = mainPackage + "/entry/nodetools"

func fixed(version string) func(*Lock) string { return func(*Lock) string { return version } }

// byMinor takes a component's version from the table of Kubernetes' minor versions.
func byMinor(name string) func(*Lock) string {
	return func(l *Lock) string {
		row, _ := minor.Of(l.Kubernetes)
		return row.Bundled[name]
	}
}

func cniPlugin(dir string) upstream {
	const module = "github.com/containernetworking/plugins"
	return upstream{module: module, dir: dir, version: fixed("v1.10.0"), stamp: module + "/pkg/utils/buildversion.BuildVersion"}
}

// upstreams has a row for each bundled row of the component table.
var upstreams = map[string]upstream{
	component.CoreDNS: {module: coreDNSModule, version: func(l *Lock) string { return l.Kubeadm.CoreDNS }, source: coreDNSMain},
	component.Etcdctl: {module: etcdModules + "etcd/etcdctl/v3", version: (*Lock).Etcd, prepare: "Etcdctl"},
	component.Etcdutl: {module: etcdutlModule, version: (*Lock).Etcd},
	component.Crictl: {
		module: "sigs.k8s.io/cri-tools", dir: "cmd/crictl", stamp: "sigs.k8s.io/cri-tools/pkg/version.Version", prepare: "Crictl",
		version: byMinor(component.Crictl),
	},
	component.MetricsServer: {
		module: "sigs.k8s.io/metrics-server", version: fixed("v0.8.1"),
		source: metricsServerMain, stamp: "main.version",
	},
	component.Helm: {
		module: helmModule, dir: "cmd/helm", stamp: helmModule + "/internal/version.version",
		version: byMinor(component.Helm), adapter: helmAdapter, adapterDir: "pkg/action",
	},
	component.LocalPath:    {module: "github.com/rancher/local-path-provisioner", version: fixed("v0.0.37"), stamp: "main.VERSION"},
	component.CNIBridge:    cniPlugin("plugins/main/bridge"),
	component.CNILoopback:  cniPlugin("plugins/main/loopback"),
	component.CNIHostLocal: cniPlugin("plugins/ipam/host-local"),
	component.CNIPortMap:   cniPlugin("plugins/meta/portmap"),
}

//go:embed metricsserver.go.txt
var metricsServerMain []byte

const (
	coreDNSModule = "github.com/coredns/coredns"
	helmModule    = "helm.sh/helm/v4"
)

//go:embed helmadapter.go.txt
var helmAdapter []byte

//go:embed coredns.go.txt
var coreDNSMain []byte

// CanBundle reports whether a version of a bundled component is known to compile with this Kubernetes.
func CanBundle(name, kubernetes string) bool {
	// kubeadm names a version of etcd and of CoreDNS in every release.
	lock := &Lock{Kubernetes: kubernetes, Kubeadm: releaseinfo.KubeadmTags{Etcd: "3-0", CoreDNS: "v1"}}
	return upstreams[name].version(lock) != ""
}

// mainPath returns the import path of a bundled component's main package.
func (u upstream) mainPath(name string) string {
	if u.source != nil {
		return mainPackage + "/bundled/" + name
	}
	return path.Join(u.module, u.dir)
}

// bundledVersions returns the version of the module of each of these bundled components.
func (l *Lock) bundledVersions(names []string) map[string]string {
	var versions map[string]string
	for _, name := range names {
		if versions == nil {
			versions = map[string]string{}
		}
		versions[name] = upstreams[name].version(l)
	}
	return versions
}

// addBundled adds the bundled components to the programs that are linked.
func (s *scratch) addBundled() error {
	versions := s.mod.lock.bundledVersions(s.changes.Bundled)
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		from := upstreams[name]
		p := &placed{
			Program: Program{Name: name, Package: from.mainPath(name), Version: versions[name]},
			module:  from.module, gocmd: s.gocmd,
		}
		p.bundled = true
		if from.source != nil {
			if err := writeFiles(s.dirOf(p), map[string][]byte{"main.go": from.source}); err != nil {
				return err
			}
		}
		s.programs = append(s.programs, p)
	}
	return nil
}

const adapterFile = "hyperpack_adapter.go"

// adapters returns the files to add, by import path. A version that the spec has chosen gets none.
func (s *scratch) adapters() map[string][]byte {
	row, _ := minor.Of(s.mod.lock.Kubernetes)
	files := map[string][]byte{}
	for _, name := range row.Adapted {
		if from := upstreams[name]; slices.Contains(s.changes.Bundled, name) && s.linkedVersion(from.module) == row.Bundled[name] {
			files[path.Join(from.module, from.adapterDir)] = from.adapter
		}
	}
	return files
}

// stampBundled has a bundled component report the version at which it is linked, which modules may have moved.
func (s *scratch) stampBundled(p *placed) {
	if variable := upstreams[p.Name].stamp; variable != "" {
		p.Set = map[string]string{variable: s.linkedVersion(p.module)}
	}
}

func (s *scratch) linkedVersion(path string) string {
	modules := s.packages.modules()
	if i := slices.IndexFunc(modules, func(m module) bool { return m.Path == path }); i >= 0 {
		return s.mod.origin(modules[i]).Version
	}
	return ""
}
