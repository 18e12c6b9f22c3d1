// Package baseimage assembles the debian-iptables root file system from Debian's packages, with no root,
// dpkg or install script.
package baseimage

import (
	"cmp"
	"slices"

	"hyperpack/internal/pack/debian"
)

const (
	// DefaultSuite has an nft new enough for the sets that current hosts make.
	DefaultSuite = "trixie"
	// WrapperPath is where the caller of Assemble adds the program built from cmd/iptables-wrapper.
	WrapperPath = "usr/sbin/iptables-wrapper"
	// Recipe belongs in the key of a cached base. It rises whenever the same packages give another tree.
	Recipe = 2
)

// standardPackages is what upstream's debian-iptables held, with nft, and with BusyBox in place of
// the GNU tools.
var standardPackages = []string{
	"base-files", "base-passwd", "busybox", "ca-certificates", "conntrack", "dash",
	"ebtables", "ipset", "iptables", "kmod", "netbase", "nftables",
}

// unneeded lists dependencies that serve only install scripts, or only the files in deadFiles.
var unneeded = map[string][]string{
	debian.AnyPackage: {"adduser", "debconf", "debconf-2.0", "dpkg", "init-system-helpers", "ucf", "usrmerge", "usr-is-merged"},
	"base-files":      {"awk"},
	"base-passwd":     {"libdebconfclient0", "libselinux1"},
	"ca-certificates": {"openssl"},
	"dash":            {"debianutils"},
	"ebtables":        {"perl"},
	// kmod links OpenSSL to show modules' signatures, which takes no legacy cipher.
	"libssl3t64": {"openssl-provider-legacy"},
}

// Request returns what to resolve for a base with extra packages. An empty suite is DefaultSuite,
// and a nil keyring is Debian's.
func Request(suite string, extra []string, keyring []byte, goArchs []string) debian.Request {
	return debian.Request{
		Suite: cmp.Or(suite, DefaultSuite), Packages: slices.Concat(standardPackages, extra),
		Ignore: unneeded, Keyring: keyring, Archs: goArchs,
	}
}
