// Package diff says how one release differs from another.
package diff

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"hyperpack/internal/model/releaseinfo"
)

// Report holds only what differs.
type Report struct {
	// Old and New are the releases' tags.
	Old      string   `json:"old"`
	New      string   `json:"new"`
	Versions []Change `json:"versions"`
	Patches  []Change `json:"patches"`
	// MovedModules are those that left Kubernetes' pins, and Programs those that the spec adds.
	MovedModules []Change `json:"movedModules"`
	Programs     []Change `json:"programs"`
	// Runtime holds the parts of the bundled runtime: its archive, Debian packages and Go modules.
	Runtime []Change `json:"runtime"`
	// Charts holds each chart, and its namespace, values, dependencies and images.
	Charts []Change `json:"charts"`
	// Images are compared by ID.
	Images   []Change `json:"images"`
	Packages []Change `json:"packages"`
	Modules  []Change `json:"modules"`
	Flags    []Change `json:"flags"`
	Gates    []Change `json:"featureGates"`
	// Files are units, manifests, add-ons and init scripts.
	Files []FileChange `json:"files"`
	Sizes []SizeChange `json:"sizes"`
	// Advisories is nil unless they were compared.
	Advisories *Advisories `json:"advisories,omitempty"`
	// NotCompared says what one of the releases has no record of.
	NotCompared []string `json:"notCompared"`
}

// Change is something added (Old is empty), removed (New is empty) or changed.
type Change struct {
	Name string `json:"name"`
	// In lists the architectures or components that it applies to.
	In  []string `json:"in,omitempty"`
	Old string   `json:"old,omitempty"`
	New string   `json:"new,omitempty"`
}

// SizeChange is the bytes of one build target, or of one platform's binary, before and after.
type SizeChange struct {
	Name string `json:"name"`
	Old  int64  `json:"old"`
	New  int64  `json:"new"`
}

// Same reports whether nothing that was compared differs.
func (r *Report) Same() bool {
	changes := slices.Concat(r.Versions, r.Patches, r.MovedModules, r.Programs, r.Runtime, r.Charts,
		r.Images, r.Packages, r.Modules, r.Flags, r.Gates)
	return len(changes)+len(r.Files)+len(r.Sizes) == 0
}

// side is one of the two releases.
type side struct {
	dir string
	*releaseinfo.Release
}

// Compare compares two release folders, by what their indexes and records say.
func Compare(oldDir, newDir string) (*Report, error) {
	before, after := side{dir: oldDir}, side{dir: newDir}
	for _, s := range []*side{&before, &after} {
		var err error
		if s.Release, err = releaseinfo.Read(s.dir); err != nil {
			return nil, err
		}
	}
	// No list is nil, so that a script can iterate over each in the JSON.
	r := &Report{
		Old: before.Tag, New: after.Tag, Versions: []Change{}, Images: []Change{}, Packages: []Change{}, Modules: []Change{},
		Flags: []Change{}, Gates: []Change{}, Files: []FileChange{}, Sizes: []SizeChange{}, NotCompared: []string{},
		Runtime: []Change{},
	}
	r.Versions = merge(r.Versions, "", versions(before), versions(after))
	r.compareChanges(before.Changes, after.Changes)
	r.compareCharts(before, after)
	for _, was := range before.Platforms {
		if is, err := after.Platform(was.Arch); err == nil {
			r.comparePlatforms(before, after, &was, is)
		} else {
			r.NotCompared = append(r.NotCompared, fmt.Sprintf("linux/%s, which %s lacks", was.Arch, after.dir))
		}
	}
	if err := r.compareFlags(before, after); err != nil {
		return nil, err
	}
	if err := r.compareFiles(before, after); err != nil {
		return nil, err
	}
	if err := r.compareAddons(before, after); err != nil {
		return nil, err
	}
	was, is := sizes(before), sizes(after)
	for _, name := range keys(was, is) {
		if was[name] != is[name] {
			r.Sizes = append(r.Sizes, SizeChange{name, was[name], is[name]})
		}
	}
	return r, nil
}

func (r *Report) comparePlatforms(before, after side, was, is *releaseinfo.Platform) {
	r.Modules = merge(r.Modules, was.Arch, modules(before, was), modules(after, is))
	r.Runtime = merge(r.Runtime, was.Arch, runtimeParts(was.Runtime, is.Runtime), runtimeParts(is.Runtime, was.Runtime))
	for _, s := range []struct {
		dir    string
		images []releaseinfo.Image
	}{{before.dir, was.Images}, {after.dir, is.Images}} {
		if len(s.images) == 0 {
			r.NotCompared = append(r.NotCompared, fmt.Sprintf("images and Debian packages for linux/%s, "+
				"since %s was built without images", was.Arch, s.dir))
			return
		}
	}
	r.Images = merge(r.Images, was.Arch, images(was), images(is))
	r.Packages = merge(r.Packages, was.Arch, packages(was), packages(is))
}

// merge adds what differs between two tables. A change that another place has too is listed once.
func merge(changes []Change, place string, before, after map[string]string) []Change {
	listed := map[[3]string]int{}
	for i, change := range changes {
		listed[[3]string{change.Name, change.Old, change.New}] = i
	}
	for _, name := range keys(before, after) {
		if before[name] == after[name] {
			continue
		}
		at, ok := listed[[3]string{name, before[name], after[name]}]
		if !ok {
			at, changes = len(changes), append(changes, Change{Name: name, Old: before[name], New: after[name]})
		}
		if place != "" {
			changes[at].In = append(changes[at].In, place)
		}
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return strings.Compare(a.Name, b.Name) })
	return changes
}

func keys[Value any](a, b map[string]Value) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.Compact(all)
}

func table[Row any](rows []Row, entry func(Row) (name, value string)) map[string]string {
	result := map[string]string{}
	for _, row := range rows {
		name, value := entry(row)
		result[name] = value
	}
	return result
}

func versions(s side) map[string]string {
	result := map[string]string{
		"kubernetes": s.Kubernetes, "version": s.Version, "revision": strconv.Itoa(s.Revision), "tag": s.Tag, "registry": s.Registry,
		"etcd": s.Etcd, "kubeadm's etcd": s.Kubeadm.Etcd, "kubeadm's pause": s.Kubeadm.Pause, "kubeadm's CoreDNS": s.Kubeadm.CoreDNS,
		"FIPS module": s.FIPS,
	}
	maps.Copy(result, productParts(s))
	for _, name := range s.Components {
		result["component "+name] = "included"
	}
	for _, platform := range s.Platforms {
		result["hyperkube for linux/"+platform.Arch] = "sha256:" + platform.BinarySHA256
	}
	return result
}

func packages(p *releaseinfo.Platform) map[string]string {
	return table(p.Packages, func(deb releaseinfo.Package) (string, string) { return deb.Name, deb.Version })
}

func images(p *releaseinfo.Platform) map[string]string {
	result := table(p.Images, func(img releaseinfo.Image) (string, string) { return img.Name, img.ID })
	// Two extra images may share a repository.
	maps.Copy(result, table(p.ExtraImages, func(img releaseinfo.Image) (string, string) { return strings.Join(img.Tags, " "), img.ID }))
	return result
}

// sizes goes by target, since the names of blobs and packages change with every release.
func sizes(s side) map[string]int64 {
	result := map[string]int64{}
	for _, file := range s.Files {
		result[file.Target] += file.Size
		if strings.HasPrefix(file.Path, "bin/") && strings.HasSuffix(file.Path, "/hyperkube") {
			result[file.Path] = file.Size
		}
	}
	return result
}
