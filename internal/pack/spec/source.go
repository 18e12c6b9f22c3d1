package spec

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/name"
)

// Source says where an image comes from, as the spec wrote it: scratch, a registry reference,
// oci:DIR or docker-archive:FILE.
type Source string

// Scratch is the empty base.
const Scratch Source = "scratch"

// Layout returns the folder of an oci: source.
func (s Source) Layout() (string, bool) { return strings.CutPrefix(string(s), "oci:") }

// Archive returns the file of a docker-archive: source.
func (s Source) Archive() (string, bool) { return strings.CutPrefix(string(s), "docker-archive:") }

// Reference returns the reference of a source in a registry, and nil for the others.
func (s Source) Reference() name.Reference {
	if _, local := s.localPath(); local || s == Scratch {
		return nil
	}
	parsed, err := name.ParseReference(string(s))
	if err != nil {
		return nil
	}
	return parsed
}

func (s Source) localPath() (string, bool) {
	if dir, ok := s.Layout(); ok {
		return dir, true
	}
	return s.Archive()
}

// notAReference matches what would parse as a registry reference, and was surely meant as something
// else: a URL, another transport, a file, or a bare word such as a mistyped "scratch".
var notAReference = regexp.MustCompile(`://|^(oci-archive|docker-daemon|dir):|\.(tar|tgz|tar\.gz)$|^[^:/@]*$`)

func parseSource(text string) (Source, error) {
	source := Source(text)
	if path, local := source.localPath(); local && path == "" {
		return "", fmt.Errorf("%q needs a path after the colon", text)
	} else if local && strings.Contains(path, ":") {
		return "", fmt.Errorf("%q has a tag after its path; give a layout or archive that holds just the image that you want", text)
	} else if !local && source != Scratch && (source.Reference() == nil || notAReference.MatchString(text)) {
		return "", fmt.Errorf("%q is not scratch, a registry reference such as example.com/app:v1, oci:DIR or docker-archive:FILE", text)
	}
	return source, nil
}

// FullName returns a tagged reference as containerd stores it: docker.io/library/alpine:3 for alpine:3.
func FullName(text string) (string, error) {
	named, err := reference.ParseNormalizedNamed(text)
	if err != nil {
		return "", fmt.Errorf("%q is not an image name such as example.com/app:v1", text)
	}
	tagged, ok := named.(reference.Tagged)
	if !ok {
		return "", errors.New(text + " has no tag")
	}
	return named.Name() + ":" + tagged.Tag(), nil
}

// SplitName returns a reference's tagged name, and its digest if it has one. Archives and registries
// want a tag, so a name with only a digest gets one that is made from that.
func SplitName(text string) (tagged, digest string, err error) {
	tagged, err = FullName(text)
	named, _ := reference.ParseNormalizedNamed(text)
	digested, hasDigest := named.(reference.Digested)
	if !hasDigest {
		return tagged, "", err
	}
	if err != nil {
		tagged = named.Name() + ":digest-" + digested.Digest().Encoded()[:12]
	}
	return tagged, digested.Digest().String(), nil
}
