package cloudinit

import (
	_ "embed"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"hyperpack/internal/lib/fetch"
	"hyperpack/internal/model/architecture"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
)

// bootstrap is the part of the script that is the same for every release.
//
//go:embed bootstrap.sh
var bootstrap string

// script returns the program that installs the release, whichever of its platforms it runs on.
func script(release *releaseinfo.Release, address *url.URL) (string, error) {
	var cases string
	for _, platform := range release.Platforms {
		if settings := downloads(release, platform.Arch, address); settings != "" {
			cases += fmt.Sprintf("%s)\n%s\t;;\n", architecture.Of(platform.Arch).Kernel, settings)
		}
	}
	if cases == "" && isBundle(address) {
		return "", fmt.Errorf("%s is not named like a bundle of release %s; "+
			"keep the bundle's file name, or give the address of the release folder",
			fetch.Redact(address.String()), release.Tag)
	} else if cases == "" {
		return "", fmt.Errorf("release %s has no bundle for a node to download; build it with the bundle target", release.Tag)
	}
	return "#!/bin/sh\n# Installs hyperkube " + release.Tag + " and configures this node. It is safe to run again.\n" +
		"set -eu\nfail() { echo \"hyperkube: $1\" >&2; exit 1; }\n" +
		"parent=$(dirname \"$0\") binary=\ncase $(uname -m) in\n" + cases +
		"*) fail \"this user data has no download for $(uname -m)\" ;;\nesac\n" + bootstrap, nil
}

func isBundle(address *url.URL) bool { return strings.HasSuffix(address.Path, artefact.BundleSuffix) }

// downloads returns the assignments that say where one platform's files are, or "" if it has no bundle.
func downloads(release *releaseinfo.Release, arch string, address *url.URL) string {
	assign := func(variable, file string, at *url.URL) string {
		i := slices.IndexFunc(release.Files, func(f releaseinfo.File) bool { return f.Path == file })
		if i < 0 {
			return ""
		}
		return fmt.Sprintf("\t%s=%s\n\t%[1]s_sum=%[3]s\n", variable, shellquote.Join(at.String()), shellquote.Join(release.Files[i].SHA256))
	}
	bundle, binary := artefact.Bundle(arch), path.Join(releaseinfo.BinDir(arch), "hyperkube")
	if isBundle(address) {
		if path.Base(address.Path) != bundle {
			return ""
		}
		return assign("bundle", bundle, address)
	}
	if settings := assign("bundle", bundle, address.JoinPath(bundle)); settings != "" {
		// The bare binary unpacks the bundle on a machine that has no zstd.
		return settings + assign("binary", binary, address.JoinPath(binary))
	}
	return ""
}
