package ospackage

import (
	"fmt"
	"strings"

	"hyperpack/internal/model/releaseinfo"
)

// SaltPillar returns the pillar from which Salt states take the release's tags and hashes.
func SaltPillar(release *releaseinfo.Release) []byte {
	// Every value is quoted, since Salt's YAML would read a tag such as 1.10 as a number.
	var text strings.Builder
	fmt.Fprintf(&text, "hyperkube_version: %q\nkube_docker_registry: %q\n", release.Version, release.Registry)
	listed := map[string]bool{}
	for _, platform := range release.Platforms {
		for _, image := range platform.Images {
			if !listed[image.Name] {
				listed[image.Name] = true
				fmt.Fprintf(&text, "%s_docker_tag: %q\n", image.Name, release.Tag)
			}
		}
	}
	text.WriteString("# For file.managed's source_hash, by architecture.\nhyperkube_source_hash:\n")
	for _, platform := range release.Platforms {
		fmt.Fprintf(&text, "  %s: %q\n", platform.Arch, "sha256="+platform.BinarySHA256)
	}
	return []byte(text.String())
}
