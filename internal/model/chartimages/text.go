package chartimages

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"sigs.k8s.io/yaml"
)

// maxEmbedded is the most that a ConfigMap holds.
const maxEmbedded = 1 << 20

var (
	// word matches a run of the characters that a reference, a flag, a variable or a URL is made of.
	word = regexp.MustCompile(`[^\s"'` + "`" + `,;=()\[\]<>|\\]+`)
	// versionTag matches the tags that images have, and ports and passwords seldom do.
	versionTag = regexp.MustCompile(`^(v?[0-9]+\.[0-9]+|v[0-9]+|[0-9]+-[a-z]|(latest|stable|main|master|edge|sha)(-|$))`)
	// imageKey matches image, --helper-image, RELATED_IMAGE_DB and sidecarImages.
	imageKey = regexp.MustCompile(`(?i)image|(^|[^a-z])img`)
	// notImageKey matches the keys that have that word and hold something else.
	notImageKey = regexp.MustCompile(`(?i)(pull.?(policy|secrets?)|registry|registries|prefix|tag|path|dir|folder|url|type|format|secrets?|password|token)\W*$`)
	fileName    = regexp.MustCompile(`(?i)\.(png|jpe?g|gif|svg|ico|webp|ya?ml|json|go|py|js|sh|conf|txt|iso|qcow2)$`)
	mediaType   = regexp.MustCompile(`^(image|application|text)/`)
)

func namesImage(key string) bool { return imageKey.MatchString(key) && !notImageKey.MatchString(key) }

// Normalize returns the name that a runtime looks up, or "" for an invalid one.
func Normalize(written string) string {
	named, err := reference.ParseDockerRef(written)
	if err != nil {
		return ""
	}
	return named.String()
}

func hasVersion(written string) bool {
	return strings.ContainsAny(written[strings.LastIndexByte(written, '/')+1:], ":@")
}

// alwaysPulled applies the API server's default: Always for the tag latest, or for no tag and no digest.
func alwaysPulled(written, policy string) bool {
	tagged, _, _ := strings.Cut(written, "@")
	return policy == "Always" || policy == "" && (!hasVersion(written) || strings.HasSuffix(tagged, ":latest"))
}

// searchText looks at a string: an argument, a variable, a script or a file in a ConfigMap.
func (f *finder) searchText(key, text string, depth int) {
	if f.searchEmbedded(key, text, depth) {
		return
	}
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		name := key
		for _, candidate := range word.FindAllString(line, -1) {
			// A word goes by the last one before it that was no image: its flag, its variable or its key.
			if !f.guess(candidate, namesImage(name), "") {
				name = candidate
			}
		}
	}
}

// searchEmbedded reports whether the text is a YAML or JSON object with an image in it, and searches that.
// Its containers are guesses, since nothing says that a pod is ever made of it.
func (f *finder) searchEmbedded(key, text string, depth int) bool {
	if len(text) > maxEmbedded || !strings.ContainsAny(text, "\n{") || strings.Contains(text, "\n---") || !imageKey.MatchString(text) {
		return false
	}
	var object map[string]any
	if yaml.Unmarshal([]byte(text), &object) != nil {
		return false
	}
	inner := *f
	inner.inText = true
	inner.search(key, object, depth+1)
	f.uses = inner.uses
	// A script can pass for YAML, and so can what is nested too deeply to search.
	return inner.err == nil && !strings.Contains(strings.Join(slices.Collect(maps.Keys(object)), ""), " ")
}

// guess notes a word that looks like an image, and reports whether it did. Where nothing calls it an
// image it needs a digest, or a tag that looks like a version.
func (f *finder) guess(written string, calledImage bool, policy string) bool {
	if !strings.ContainsAny(written, ":/") {
		return false
	}
	parsed, err := reference.ParseNormalizedNamed(written)
	if err != nil || fileName.MatchString(parsed.Name()) || mediaType.MatchString(written) {
		return false
	}
	tag := ""
	if tagged, ok := parsed.(reference.Tagged); ok {
		tag = tagged.Tag()
	}
	_, digested := parsed.(reference.Digested)
	hasPath := strings.Contains(written, "/")
	first, _, _ := strings.Cut(written, "/")
	switch repository, _, _ := strings.Cut(written, ":"); {
	case digested:
	case !hasPath && (strings.Contains(repository, ".") || repository == "sha256" || strings.Trim(repository, "0123456789") == ""):
		// A host with a port, a digest or a time.
		return false
	case calledImage:
	case hasPath && versionTag.MatchString(tag):
	case hasPath && strings.Contains(first, ".") && tag != "" && strings.Trim(tag, "0123456789abcdef") == "":
		// A build's number or commit, in a named registry.
	case strings.Contains(tag, ".") && versionTag.MatchString(tag) && strings.Count(tag, ".") < 3:
	default:
		return false
	}
	f.add(Use{Written: written, Name: Normalize(written), AlwaysPulled: alwaysPulled(written, policy)})
	return true
}
