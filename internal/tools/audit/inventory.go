package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/sbom"
	"hyperpack/internal/tools/audit/gobinary"
)

// subject is what gets a verdict: the worst of its units.
type subject struct {
	name, arch string
	kind       Kind
	own        bool
	products   []string
	units      []*unit
}

// inventory is what one platform of a release holds.
type inventory struct {
	*folder
	subjects []subject
	// missing names what could not be read.
	missing []string
	// commands holds hyperkube's units, by name.
	commands map[string]*unit
	// units holds those of every other program.
	units map[*executable]*unit
}

const nodeCommand = "node"

func takeInventory(ctx context.Context, options Options, release *releaseinfo.Release, on *releaseinfo.Platform) (_ *inventory, err error) {
	f := &folder{ctx: ctx, dir: options.Dir, release: release, on: on}
	if f.scratch, err = os.MkdirTemp(options.ScratchDir, "hyperpack-audit-"); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(f.scratch)) }()
	v := &inventory{folder: f, commands: map[string]*unit{}, units: map[*executable]*unit{}}
	if err := f.read(); err != nil {
		return nil, fmt.Errorf("%w; `hyperpack verify %s` lists all that is wrong with a release", err, options.Dir)
	}
	v.addHyperkube()
	v.addPrograms()
	for i, described := range slices.Concat(on.Images, on.ExtraImages) {
		v.addImage(described, i < len(on.Images))
	}
	return v, nil
}

func (v *inventory) add(name string, kind Kind, products []string, units ...*unit) {
	own := kind != Runtime && (kind == Image || !slices.Contains(v.release.Separate(), name))
	v.subjects = append(v.subjects, subject{name: name, arch: v.on.Arch, kind: kind, own: own, products: products, units: units})
}

func (v *inventory) addHyperkube() {
	whole := unit{file: compile.Hyperkube, arch: v.on.Arch, modules: recordedModules(v.on.Modules, v.release.Modules), patched: true}
	products := []string{fileURL(compile.Hyperkube, v.on.BinarySHA256)}
	var byCommand map[string]map[string]bool
	if v.imports != nil {
		byCommand, whole.linked = v.imports.ByCommand(), map[string]bool{}
	}
	for _, c := range v.release.Rows() {
		// An entry stands for upstream's main package, which is all that kubectl has of that module.
		if byCommand[c.Name] != nil && c.IsCore() && c.Name != component.Etcd {
			byCommand[c.Name][KubernetesModule+"/cmd/"+c.Name] = true
		}
	}
	for _, packages := range byCommand {
		for _, path := range slices.Collect(maps.Keys(packages)) {
			path = gobinary.ImportPath(path)
			packages[path], whole.linked[path] = true, true
		}
	}
	if file := v.programs[compile.Hyperkube]; file != nil {
		if whole.modules, products = modulesOf(&file.BuildInfo), file.products(compile.Hyperkube); v.imports != nil {
			whole.code = file.Code
		}
	}
	names := slices.Concat(v.release.Components, []string{nodeCommand})
	var all []*unit
	// A server that a program replaces is still linked, to print its flags.
	for _, name := range slices.Concat(names, slices.Sorted(maps.Keys(byCommand))) {
		if v.commands[name] != nil {
			continue
		}
		u := whole
		if u.name, u.imported = name, byCommand[name]; u.imported == nil {
			u.imported = whole.linked
		}
		if v.commands[name], all = &u, append(all, &u); slices.Contains(names, name) && !slices.Contains(v.release.Separate(), name) {
			v.add(name, Component, nil, &u)
		}
	}
	v.add(compile.Hyperkube, Program, products, all...)
}

func (v *inventory) unitOf(name string, file *executable) *unit {
	if v.units[file] == nil {
		v.units[file] = &unit{name: name, file: name, arch: v.on.Arch, modules: modulesOf(&file.BuildInfo), code: file.Code}
	}
	return v.units[file]
}

// addPrograms adds the files beside hyperkube. A small one that no target took is no part of the release.
func (v *inventory) addPrograms() {
	for _, name := range programNames(v.release)[1:] {
		separate := slices.Contains(v.release.Separate(), name)
		if file := v.programs[name]; file != nil {
			v.add(name, Program, file.products(name), v.unitOf(name, file))
			v.units[file].patched = !separate
		} else if separate {
			v.missing = append(v.missing, fmt.Sprintf("the program %s for linux/%s", name, v.on.Arch))
		}
	}
	if v.on.Runtime == nil {
		return
	}
	for _, name := range compile.RuntimeExecutables {
		if file := v.runtime[name]; file != nil {
			v.add(name, Runtime, file.products(name), v.unitOf(name, file))
		} else {
			v.add(name, Runtime, nil, &unit{name: name, file: bundled.Containerd, arch: v.on.Arch, modules: recordedModules(v.on.Runtime.Modules, nil)})
		}
	}
}

func (v *inventory) addImage(described releaseinfo.Image, own bool) {
	img := v.images[described.ID]
	if img == nil {
		v.missing = append(v.missing, fmt.Sprintf("the image %s for linux/%s", described.Name, v.on.Arch))
		return
	}
	var units []*unit
	for _, found := range img.programs {
		if found.sha256 != v.on.BinarySHA256 {
			units = append(units, v.unitOf(path.Base(found.path), found.executable))
			continue
		}
		for _, name := range v.commandsOf(described.Name, own) {
			units = append(units, v.commands[name])
		}
	}
	name := strings.ToLower(path.Base(described.Name))
	var products []string
	for _, digest := range slices.Compact(slices.Sorted(slices.Values(append(img.digests, described.Digest)))) {
		products = append(products, sbom.PackageURL("oci", name, digest, nil))
	}
	for _, reference := range described.ByDigest {
		// This may be an index that has other platforms too.
		if _, digest, _ := strings.Cut(reference, "@"); digest != described.Digest {
			products = append(products, sbom.PackageURL("oci", name, digest, url.Values{"arch": {v.on.Arch}}))
		}
	}
	v.add(described.Name, Image, products, units...)
	v.subjects[len(v.subjects)-1].own = own
}

// commandsOf returns the commands that an image is for. That is every one, unless it is a component's.
func (v *inventory) commandsOf(image string, own bool) []string {
	all := slices.Sorted(maps.Keys(v.commands))
	if !own || v.commands[image] == nil {
		return all
	}
	return slices.DeleteFunc(all, func(name string) bool {
		// Operators run etcd's tools in its pod.
		return name != image && (image != component.Etcd || name != component.Etcdctl && name != component.Etcdutl)
	})
}

// fileURL is what syft and grype call a file that they are given.
func fileURL(name, sha256 string) string {
	return sbom.PackageURL("generic", name, "sha256:"+sha256, nil)
}

// products adds Trivy's name for a program, which is that of its main module.
func (e *executable) products(name string) []string {
	products := []string{fileURL(name, e.sha256)}
	if main := e.Main; main.Path != "" {
		products = append(products, ModuleURL(main.Path, plainModule(main.Path, main.Version).version))
	}
	return products
}

// ModuleURL returns the package URL of a module, whose version may be empty.
func ModuleURL(path, version string) string {
	return strings.TrimSuffix(sbom.PackageURL("golang", strings.ToLower(path), version, nil), "@")
}
