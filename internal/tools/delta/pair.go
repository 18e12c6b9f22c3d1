package delta

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
)

// findBundles returns the file that a node would install, of the old release and of the new.
func findBundles(o Options) (paths [2]string, err error) {
	var releases [2]*releaseinfo.Release
	dirs := []string{o.Old, o.New}
	for i, dir := range dirs {
		if releases[i], err = releaseinfo.Read(dir); err != nil {
			return paths, err
		}
	}
	if o.Arch == "" {
		if o.Arch, err = commonArch(releases[0], releases[1]); err != nil {
			return paths, err
		}
	}
	out, _ := os.Stat(o.Out)
	if out != nil && !out.Mode().IsRegular() {
		return paths, fmt.Errorf("%s is not a regular file; name the file to write", o.Out)
	}
	for i, release := range releases {
		if _, err := release.Platform(o.Arch); err != nil {
			return paths, err
		}
		names := []string{artefact.Bundle(o.Arch), artefact.Installer(o.Arch)}
		if release.Product != nil {
			names = append(names, artefact.ProductFile(release.Product, o.Arch))
		}
		for _, name := range names {
			if _, err := os.Stat(filepath.Join(dirs[i], name)); err == nil && paths[i] == "" {
				paths[i] = filepath.Join(dirs[i], name)
			}
		}
		if paths[i] == "" {
			return paths, fmt.Errorf("%s has neither %s nor %s; build it with the target bundle or installer", dirs[i], names[0], names[1])
		}
		names = append(names, releaseinfo.FileName, checksums.FileName, checksums.SignatureName)
		for _, file := range release.Files {
			names = append(names, file.Path)
		}
		for _, name := range names {
			if own, _ := os.Stat(filepath.Join(dirs[i], name)); os.SameFile(own, out) {
				return paths, fmt.Errorf("%s is a file of the release in %s; write the delta to another name", o.Out, dirs[i])
			}
		}
	}
	return paths, checkPair(releases[0], releases[1])
}

func commonArch(old, next *releaseinfo.Release) (string, error) {
	var common []string
	for _, platform := range next.Platforms {
		if _, err := old.Platform(platform.Arch); err == nil {
			common = append(common, "linux/"+platform.Arch)
		}
	}
	switch len(common) {
	case 0:
		return "", fmt.Errorf("%s and %s have no platform in common; a delta is between two releases for one platform", old.Name(), next.Name())
	case 1:
		return strings.TrimPrefix(common[0], "linux/"), nil
	}
	return "", fmt.Errorf("both releases have %s; choose one with --platform, and make a delta for each", strings.Join(common, " and "))
}

// checkPair refuses a step that no cluster can take.
func checkPair(old, next *releaseinfo.Release) error {
	if old.Product != nil && next.Product != nil && old.Product.Name != next.Product.Name {
		return fmt.Errorf("%s and %s are different products; a delta is between two releases of one", old.Product.Name, next.Product.Name)
	}
	from, err := semver.NewVersion(old.Kubernetes)
	if err != nil {
		return fmt.Errorf("the Kubernetes version of %s: %w", old.Name(), err)
	}
	to, err := semver.NewVersion(next.Kubernetes)
	switch {
	case err != nil:
		return fmt.Errorf("the Kubernetes version of %s: %w", next.Name(), err)
	case to.Major() == from.Major() && to.Minor() < from.Minor():
		return fmt.Errorf("a cluster cannot go back a minor version, from %s to %s; name the older release first", old.Kubernetes, next.Kubernetes)
	case to.Major() != from.Major() || to.Minor() > from.Minor()+1:
		return fmt.Errorf("%s to %s skips a minor version; make a delta for each step, and give the site all of them", old.Kubernetes, next.Kubernetes)
	}
	return nil
}

// refusals says why the old release's nodes will not take the delta as it is.
func refusals(o Options, old, next *releaseinfo.Release) (notes []string) {
	if old.Product != nil && next.Product != nil && *old.Product == *next.Product {
		notes = append(notes, fmt.Sprintf("both releases are %s, and a node refuses another build of the version that it has; "+
			"raise the product's version", old.Product))
	}
	switch {
	case o.Key == nil && len(old.Trust) > 0:
		notes = append(notes, fmt.Sprintf("%s takes only signed files; run `hyperpack sign %s --key KEY`", old.Name(), o.Out))
	case len(old.Trust) > 0 && !slices.ContainsFunc(old.Trust, func(text string) bool {
		key, err := checksums.ParsePublicKey("trust", []byte(text))
		return err == nil && key.Equal(&o.Key.PublicKey)
	}):
		notes = append(notes, fmt.Sprintf("%s does not trust the key %s; sign with one that its spec lists", old.Name(), checksums.KeyName(&o.Key.PublicKey)))
	}
	return notes
}
