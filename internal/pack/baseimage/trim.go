package baseimage

import (
	"path"
	"slices"
	"strings"
)

// trimmedShares are the folders in /usr/share that only people and absent programs read.
var trimmedShares = []string{
	"bash-completion", "bug", "doc-base", "fish", "gcc", "gdb", "info", "initramfs-tools",
	"lintian", "locale", "man", "menu", "zsh",
}

// deadFiles are programs that could not run without the dependencies in unneeded, or without bash.
var deadFiles = []string{
	"usr/sbin/ebtables-legacy-save", "usr/sbin/ip6tables-apply", "usr/sbin/iptables-apply",
	"usr/sbin/update-ca-certificates", "usr/sbin/update-passwd",
}

// trimmed reports whether a package's path is left out of the base.
func trimmed(name string, isRegular bool) bool {
	parts := strings.Split(name, "/")
	switch {
	case strings.HasPrefix(name, "usr/share/doc/"):
		// Copyright files stay, as do the links by which packages share one.
		return len(parts) == 4 && isRegular || len(parts) > 4 && path.Join(parts[4:]...) != "copyright"
	case strings.HasPrefix(name, "usr/share/"):
		return slices.Contains(trimmedShares, parts[2])
	case strings.HasPrefix(name, "usr/lib/") && len(parts) > 3:
		// glibc's converters for legacy character sets.
		return parts[3] == "gconv"
	}
	return slices.Contains(deadFiles, name) || slices.Contains(deadFiles, "usr/"+name)
}
