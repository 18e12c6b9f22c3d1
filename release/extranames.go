package release

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/distribution/reference"

	"hyperpack/image"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/imagesource"
	"hyperpack/internal/pack/spec"
)

// extraNames returns an extra image's tagged name, and the digest that it was fetched by, if any.
func extraNames(extra spec.ExtraImage, pin imagesource.Pin) (tagged, digest string, err error) {
	if extra.From.Reference() != nil {
		tagged, digest, _ = spec.SplitName(string(extra.From))
	}
	if tagged, err = spec.FullName(cmp.Or(extra.Name, pin.Name, tagged)); err != nil {
		return "", "", fmt.Errorf("the extra image %s has no name with a tag; "+
			"write it as {from: %[1]q, name: example.com/app:v1}", extra.From)
	}
	return tagged, digest, nil
}

func (p *platform) describeExtra(extra spec.ExtraImage, img image.Tagged) (releaseinfo.Image, error) {
	named, err := reference.ParseNamed(img.Tags[0])
	if err != nil {
		return releaseinfo.Image{}, err
	}
	described := describeImage(named.Name(), img)
	pin, _ := p.lock.Image(extra.From, p.arch)
	_, digest, err := extraNames(extra, pin)
	// A digest promises content, so the image gets only one that is known to lead to it.
	if slices.Contains([]string{digest, pin.Digest.String(), pin.Index.String()}, extra.NameDigest) {
		digest = cmp.Or(extra.NameDigest, digest)
	} else if extra.NameDigest != "" {
		p.Progress.Notef("Nodes will know %s only as %s: for linux/%s its digest is %s, not %s.",
			extra.From, img.Tags[0], p.arch, cmp.Or(pin.Index, pin.Digest), extra.NameDigest)
	}
	if digest != "" {
		described.ByDigest = []string{named.Name() + "@" + digest}
	}
	return described, err
}
