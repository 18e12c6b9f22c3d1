package runtimetree

import (
	"fmt"
	"maps"
	"slices"

	"pault.ag/go/debian/version"

	"hyperpack/internal/pack/baseimage"
	"hyperpack/internal/pack/debian"
)

const (
	// RuncPackage is Debian's package of runc.
	RuncPackage = "runc"
	// RuncSuite is where runc and the C library come from, since a stable Debian keeps a line of runc
	// long after upstream has dropped it.
	RuncSuite = "forky"
	// RuncDistro is that suite as scanners name it.
	RuncDistro = "debian-14"
	// OldestRunc begins the oldest line for which upstream publishes security fixes.
	OldestRunc = "1.3"

	glibcPackage = "libc6"
)

// Request returns what to resolve for the network's tools. Its arguments are those of baseimage.Request.
func Request(suite string, keyring []byte, goArchs []string) debian.Request {
	request := baseimage.Request(suite, nil, keyring, goArchs)
	// base-files has the licences that the others' copyright files refer to.
	request.Packages = []string{"base-files", "ipset", "iptables", "nftables"}
	// The tools run on runc's C library.
	request.Ignore = maps.Clone(request.Ignore)
	request.Ignore[debian.AnyPackage] = slices.Concat(request.Ignore[debian.AnyPackage], []string{glibcPackage})
	return request
}

// RuncRequest returns what to resolve for runc and its libraries.
func RuncRequest(keyring []byte, goArchs []string) debian.Request {
	return debian.Request{
		Suite: RuncSuite, Testing: true, Packages: []string{RuncPackage}, Keyring: keyring, Archs: goArchs,
		// glibc opens these only to cancel a thread and to convert text.
		Ignore: map[string][]string{glibcPackage: {"libgcc-s1", "libc-gconv-modules-extra"}},
	}
}

// CheckRunc fails if the pins hold a runc that upstream no longer supports.
func CheckRunc(pins *debian.Lock) error {
	for _, arch := range slices.Sorted(maps.Keys(pins.Packages)) {
		for _, p := range pins.Packages[arch] {
			if p.Name == RuncPackage && isOlder(p.Version, OldestRunc) {
				return fmt.Errorf("runc %s gets no security fixes, and the oldest line that does is %s", p.Version, OldestRunc)
			}
		}
	}
	return nil
}

// isOlder compares the version of a package with one of its upstream's. One that does not parse is older.
func isOlder(ofPackage, upstream string) bool {
	parsed, err := version.Parse(ofPackage)
	return err != nil || version.Compare(version.Version{Version: parsed.Version}, version.Version{Version: upstream}) < 0
}

// WithoutRunc returns the tools' pins of a lock that also took runc from their suite, less runc and
// its libraries. It returns any other pins as they are.
func WithoutRunc(pins *debian.Lock) *debian.Lock {
	if pins == nil || !slices.Contains(pins.Requested, RuncPackage) {
		return pins
	}
	tools := *pins
	tools.Requested = slices.DeleteFunc(slices.Clone(pins.Requested), func(name string) bool { return name == RuncPackage })
	tools.Packages = map[string][]debian.Package{}
	for arch, packages := range pins.Packages {
		tools.Packages[arch] = slices.DeleteFunc(slices.Clone(packages), func(p debian.Package) bool {
			return slices.Contains([]string{RuncPackage, glibcPackage, "libseccomp2"}, p.Name)
		})
	}
	return &tools
}

// CheckGlibc fails if the layout's programs need a newer C library than the one among its packages.
func (l *Layout) CheckGlibc(packages []debian.Package) error {
	for _, p := range packages {
		if p.Name == glibcPackage && l.glibc != "" && isOlder(p.Version, l.glibc) {
			return fmt.Errorf("runtime: the tools of base.suite need glibc %s, and Debian %s has %s; choose an older base.suite",
				l.glibc, RuncSuite, p.Version)
		}
	}
	return nil
}
