package images

import (
	"path"
	"regexp"
	"strings"
)

// namePattern is looser than the grammar of references, but keeps a name from passing for a flag.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9\[][-\w.:/@\[\]]{0,511}$`)

// fullName spells a name as CRI looks it up: busybox is docker.io/library/busybox:latest.
func fullName(name string) string {
	registry, rest, hasSlash := strings.Cut(name, "/")
	if !hasSlash || !strings.ContainsAny(registry, ".:") && registry != "localhost" && registry == strings.ToLower(registry) {
		registry, rest = "docker.io", name
	}
	if registry == "index.docker.io" {
		registry = "docker.io"
	}
	if registry == "docker.io" && !strings.Contains(rest, "/") {
		rest = "library/" + rest
	}
	if tagged, digest, found := strings.Cut(rest, "@"); found {
		repository, _, _ := strings.Cut(tagged, ":")
		rest = repository + "@" + digest
	} else if !strings.Contains(path.Base(rest), ":") {
		rest += ":latest"
	}
	return registry + "/" + rest
}
