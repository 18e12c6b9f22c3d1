package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hyperpack/internal/model/chartimages"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/charts"
	"hyperpack/internal/pack/imagesource"
	"hyperpack/internal/pack/lock"
	"hyperpack/internal/pack/spec"
)

// carryChartImages pins the images that the charts use, and makes extra images of them.
func (p *project) carryChartImages(ctx context.Context, next *lock.Lock, update bool) error {
	next.NotCarried = nil
	var problems []error
	for i, c := range p.charts {
		uses, err := usesByName(p.spec.Charts[i], c)
		problems = append(problems, err)
		for _, name := range slices.Sorted(maps.Keys(uses)) {
			use := uses[name]
			err := p.carry(next, use, update)
			switch {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case err == nil:
				c.Images = append(c.Images, name)
			case use.Required:
				problems = append(problems, fmt.Errorf("chart %s: %s uses the image %s, which cannot be carried: %w\n%s",
					c.Name, use.Object, use.Written, err, p.adviceFor(name)))
			default:
				p.Progress.Notef("warning: chart %s: %s names %s, which looks like an image and is not carried: %v. "+
					"If pods need it, list it under the chart's images; if not, under skipImages", c.Name, use.Object, use.Written, err)
			}
		}
		p.noteImages(c, uses)
	}
	next.NotCarried = slices.Compact(slices.Sorted(slices.Values(next.NotCarried)))
	return errors.Join(problems...)
}

// usesByName returns one use of each image to carry, a required one if there is any.
func usesByName(given spec.Chart, c *charts.Packed) (map[string]chartimages.Use, error) {
	uses := map[string]chartimages.Use{}
	var problems []error
	for _, use := range c.Uses {
		switch {
		case use.Name == "" && use.Required:
			problems = append(problems, fmt.Errorf("chart %s: %s uses the image %q, which is not a valid name; "+
				"correct the chart's values, or give a sample of a site's under exampleValues", c.Name, use.Object, use.Written))
		case use.Name != "" && !slices.Contains(given.SkipImages, use.Name) && !uses[use.Name].Required:
			uses[use.Name] = use
		}
	}
	for _, name := range given.Images {
		uses[name] = chartimages.Use{Name: name, Written: name, Required: true, Object: "its list of images"}
	}
	return uses, errors.Join(problems...)
}

func (p *project) adviceFor(name string) string {
	for _, own := range p.spec.Images() {
		if repository := p.spec.Registry + "/" + own + ":"; strings.HasPrefix(name, repository) {
			return "This release's own image is " + repository + p.spec.Tag()
		}
	}
	return fmt.Sprintf("Supply it under extraImages as {from: SOURCE, name: %q}, "+
		"or list it under the chart's skipImages if no site needs it", name)
}

// noteImages lists what a chart's pods will find on a node, and names those that would pull all the same.
func (p *project) noteImages(c *charts.Packed, uses map[string]chartimages.Use) {
	var lines strings.Builder
	for _, name := range c.Images {
		if lines.WriteString("\n  " + name); !uses[name].Required {
			fmt.Fprintf(&lines, " (only named, in %s)", uses[name].Object)
		}
	}
	p.Progress.Notef("Chart %s (%s %s) has these images:%s", c.Name, c.Chart.Chart, c.Version, cmp.Or(lines.String(), " none"))
	for _, name := range c.Images {
		// A node changes the pull policy of the containers that it applies, and cannot change that of pods which a program makes.
		named := slices.DeleteFunc(slices.Clone(c.Uses), func(use chartimages.Use) bool {
			return use.Name != name || use.Required || use.InTest
		})
		// An argument has no policy, and a pod template beside it may give one.
		if len(named) > 0 && !slices.ContainsFunc(named, func(use chartimages.Use) bool { return !use.AlwaysPulled }) {
			p.Progress.Notef("warning: chart %s: %s names %s with the tag latest or the pull policy Always. A pod that a program makes "+
				"from that fails with no network; give it a fixed tag and the policy IfNotPresent", c.Name, named[0].Object, named[0].Written)
		}
	}
}

// carry sees to it that the release has an image on every platform.
func (p *project) carry(next *lock.Lock, use chartimages.Use, update bool) error {
	if p.isOwnImage(next, use.Name) || p.isSupplied(next, use.Name) {
		return nil
	}
	// What failed once is not tried in each build, so that the same lock gives the same release.
	if !use.Required && (!p.repin || p.Offline) && slices.Contains(p.lock.NotCarried, use.Name) {
		next.NotCarried = append(next.NotCarried, use.Name)
		return errors.New("it could not be fetched when the lock was written, and `hyperpack lock` tries again")
	}
	source := spec.Source(use.Name)
	var pins []imagesource.Pin
	for _, arch := range p.spec.Archs {
		if _, pinned := next.Image(source, arch); pinned {
			continue
		}
		pin, pinned := p.lock.Image(source, arch)
		if update || !pinned {
			var err error
			if pin, err = p.outside.Pin(source, arch); err != nil {
				if !use.Required && !p.Offline {
					next.NotCarried = append(next.NotCarried, use.Name)
				}
				return err
			}
		}
		pins = append(pins, pin)
	}
	next.Images = append(next.Images, pins...)
	p.spec.ExtraImages = append(p.spec.ExtraImages, spec.ExtraImage{From: source})
	return nil
}

// isOwnImage reports whether the release builds an image of this name.
func (p *project) isOwnImage(next *lock.Lock, name string) bool {
	kubeadm := p.prebuiltTags
	if next.Go != nil && kubeadm == (releaseinfo.KubeadmTags{}) {
		kubeadm = next.Go.Kubeadm
	}
	return slices.ContainsFunc(p.spec.Images(), func(own string) bool {
		other := map[string]string{
			component.Etcd: kubeadm.Etcd, releaseinfo.PauseImage: kubeadm.Pause, releaseinfo.HyperkubeImage: p.spec.Tag(),
		}[own]
		repository := p.spec.Registry + "/" + own + ":"
		return name == chartimages.Normalize(repository+p.spec.Tag()) ||
			name == chartimages.Normalize(repository+cmp.Or(other, p.spec.VersionTag()))
	})
}

// isSupplied reports whether an extra image has this name on every platform. One that has the
// repository and the content that a digest asks for is given that name.
func (p *project) isSupplied(next *lock.Lock, name string) bool {
	_, wanted, byDigest := strings.Cut(name, "@")
	for i, extra := range p.spec.ExtraImages {
		differs := func(arch string) bool {
			pin, _ := next.Image(extra.From, arch)
			tagged, fetchedBy, err := extraNames(extra, pin)
			if !byDigest {
				return err != nil || tagged != name
			}
			// An extra image has one name with a digest.
			return chartimages.Normalize(tagged+"@"+wanted) != name || !leadsTo(wanted, fetchedBy, pin) ||
				cmp.Or(extra.NameDigest, fetchedBy, wanted) != wanted
		}
		if !slices.ContainsFunc(p.spec.Archs, differs) {
			p.spec.ExtraImages[i].NameDigest = cmp.Or(wanted, extra.NameDigest)
			return true
		}
	}
	return false
}
