package provenance

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/lock"
	"hyperpack/internal/pack/sbom"
)

// dependencies lists all that went into a release from outside, sorted, and each thing once.
func dependencies(release *releaseinfo.Release, pins *lock.Lock) []Resource {
	all := goSources(release, pins)
	for _, patch := range release.Patches {
		all = append(all, withSHA256("patch "+patch.Name, "", patch.SHA256))
	}
	for _, program := range release.Programs {
		source := Resource{Name: "program " + program.Name, Digest: dirHash(program.Hash)}
		if program.Version != "" {
			source.URI = sbom.ModuleURL(releaseinfo.Module{Path: program.Module, Version: program.Version})
		}
		all = append(all, source)
	}
	for _, addon := range release.Addons {
		all = append(all, withSHA256("add-on "+addon.Name, "", fmt.Sprintf("%x", sha256.Sum256([]byte(addon.Manifest)))))
	}
	for _, file := range release.NodeFiles {
		all = append(all, withSHA256("file "+file.Path, "", fmt.Sprintf("%x", sha256.Sum256(file.Content))))
	}
	for _, c := range release.Charts {
		all = append(all, withSHA256("chart "+c.Name, c.Source, c.SHA256), withSHA256("values of chart "+c.Name, "", c.ValuesSHA256))
	}
	for _, pin := range pins.Charts {
		// Any other source is a path on the builder's machine.
		if strings.Contains(pin.Source, "://") {
			all = append(all, withSHA256("download of version "+pin.Version, pin.Source, pin.Digest.String()))
		}
	}
	for _, on := range release.Platforms {
		for _, deb := range slices.Concat(on.Packages, runtimeOf(on).Packages) {
			uri := sbom.PackageURL("deb", "debian/"+deb.Name, deb.Version, url.Values{"arch": {deb.Arch}})
			all = append(all, withSHA256("", uri, deb.SHA256))
		}
		for _, pin := range pins.Images {
			// A pin's source may be a path on the builder's machine.
			if pin.Arch == on.Arch && len(on.Images) > 0 {
				if pin.Name == "" && pin.Source.Reference() != nil {
					pin.Name = string(pin.Source)
				}
				name := fmt.Sprintf("image %s for linux/%s", cmp.Or(pin.Name, "without a name"), pin.Arch)
				all = append(all, withSHA256(name, "", pin.Digest.String()))
			}
		}
	}
	slices.SortFunc(all, func(a, b Resource) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	return slices.CompactFunc(all, func(a, b Resource) bool { return fmt.Sprint(a) == fmt.Sprint(b) })
}

// goSources lists the linked modules, with the hashes that the lock has of them, and Go itself.
func goSources(release *releaseinfo.Release, pins *lock.Lock) []Resource {
	var all []Resource
	hashes := map[releaseinfo.Module]string{}
	learn := func(sums []string) {
		for _, line := range sums {
			if fields := strings.Fields(line); len(fields) == 3 {
				hashes[releaseinfo.Module{Path: fields[0], Version: fields[1]}] = fields[2]
			}
		}
	}
	if pins.Runtime != nil && pins.Runtime.Containerd != nil {
		learn(pins.Runtime.Containerd.Sums)
	}
	if pins.Go != nil {
		learn(pins.Go.Sums)
		if pins.Go.Commit != "" && pins.Go.Kubernetes == release.Kubernetes {
			all = append(all, Resource{
				URI:    "git+https://github.com/kubernetes/kubernetes@refs/tags/" + release.Kubernetes,
				Digest: map[string]string{"gitCommit": pins.Go.Commit},
			})
		}
	}
	for _, moved := range release.Modules {
		if moved.To == "" {
			all = append(all, Resource{Name: "folder of " + moved.Path, Digest: dirHash(moved.Hash)})
		} else {
			hashes[releaseinfo.Module{Path: cmp.Or(moved.Fork, moved.Path), Version: moved.To}] = moved.Hash
		}
	}
	for _, on := range release.Platforms {
		for _, module := range slices.Concat(on.Modules, runtimeOf(on).Modules) {
			all = append(all, Resource{URI: sbom.ModuleURL(module), Digest: dirHash(hashes[module])})
		}
	}
	return all
}

// runtimeOf returns a platform's bundled runtime, or an empty one.
func runtimeOf(on releaseinfo.Platform) *releaseinfo.Runtime {
	return cmp.Or(on.Runtime, &releaseinfo.Runtime{})
}

// dirHash turns a hash of go.sum into in-toto's form.
func dirHash(h1 string) map[string]string {
	sum, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(h1, "h1:"))
	if err != nil || len(sum) == 0 {
		return nil
	}
	return map[string]string{"dirHash": hex.EncodeToString(sum)}
}

// Covers reports whether r is the same thing as other, and has every digest that other has.
func (r Resource) Covers(other Resource) bool {
	for algorithm, sum := range other.Digest {
		if r.Digest[algorithm] != sum {
			return false
		}
	}
	return r.Name == other.Name && r.URI == other.URI
}
