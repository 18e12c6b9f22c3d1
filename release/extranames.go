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

// leadsTo reports whether a digest is known to lead to an image. A digest promises content, so the image gets no other.
func leadsTo(digest, fetchedBy string, pin imagesource.Pin) bool {
	return slices.Contains([]string{fetchedBy, pin.Digest.String(), pin.Index.String()}, digest)
}

func (p *platform) describeExtra(extra spec.ExtraImage, img image.Tagged) (releaseinfo.Image, error) {
	named, err := reference.ParseNamed(img.Tags[0])
	if err != nil {
		return releaseinfo.Image{}, err
	}
	described := describeImage(named.Name(), img)
	pin, _ := p.lock.Image(extra.From, p.arch)
	_, digest, err := extraNames(extra, pin)
	if leadsTo(extra.NameDigest, digest, pin) {
		digest = cmp.Or(extra.NameDigest, digest)
	} else if extra.NameDigest != "" {
		p.Progress.Notef("Nodes will know %s only as %s: for linux/%s its digest is %s, not %s.",
			extra.From, img.Tags[0], p.arch, cmp.Or(pin.Index, pin.Digest), extra.NameDigest)
	}
	if digest != "" {
		described.ByDigest = []string{named.Name() + "@" + digest}
	}
	// A site's values may name a product's image by any digest that leads to it.
	for _, other := range []string{described.Digest, pin.Index.String()} {
		if name := named.Name() + "@" + other; p.shipsProduct() && other != "" && !slices.Contains(described.ByDigest, name) {
			described.ByDigest = append(described.ByDigest, name)
		}
	}
	return described, err
}
