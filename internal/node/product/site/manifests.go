package site

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/manifest"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/site/edits"
)

// readObjects reads one of the files in AddonDir. A text that does not decode is refused here, so that
// the cluster keeps the last one that did.
func readObjects(m *machine.Machine, file string) (*edits.Copy, []manifest.Object, error) {
	if !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(file))) {
		return nil, nil, errors.New("it is not a .yaml, .yml or .json file; rename it, or move it out")
	}
	own, err := ReadClosed(m, file)
	if err != nil {
		return nil, nil, err
	}
	objects, err := manifest.Decode(own.Text)
	return own, objects, err
}

// reportAndApply stores this node's copy of a file, or with nil that it is gone, and applies the text that is then in force.
// replaced holds the objects of the old text until their fields are released, also across a failure.
func (c cluster) reportAndApply(ctx context.Context, file string, own *edits.Copy, replaced *[]manifest.Object) (edits.Record, error) {
	for {
		result, err := c.store.Report(ctx, StoredName(file), own)
		if err != nil {
			return edits.Record{}, err
		}
		if *replaced == nil {
			*replaced, _ = manifest.Decode(result.Replaced) // Only a text that decodes is stored.
		}
		if _, err := c.store.Text(ctx, result.Record); err != nil {
			return result.Record, err
		}
		if err := c.applyEdit(ctx, layer{StoredName(file), *replaced}); err != nil {
			return result.Record, err
		}
		*replaced = nil
		// Another node may have stored and applied a later text meanwhile, which we have just undone.
		index, err := c.store.Index(ctx)
		if err != nil || index.Files[StoredName(file)].Digest == result.Digest {
			return result.Record, err
		}
		if own != nil {
			own.JustSaved = false
		}
	}
}

// applyEdit applies a file, and gives the fields that only its old text set back to the layers below.
func (c cluster) applyEdit(ctx context.Context, old layer) error {
	site, err := c.layers(ctx)
	if err != nil {
		return err
	}
	addons, err := c.sharedAddons(old)
	if err != nil {
		return err
	}
	at, inForce := slices.BinarySearchFunc(site, old.name, func(l layer, name string) int { return strings.Compare(l.name, name) })
	applyBelow := func(site []layer) error {
		errs := []error{c.applyAddon(ctx, "apply", addons, site)}
		for i := range site[:at] {
			if len(sharedWith(site[i].objects, old)) > 0 {
				// Its failure is shown on its own line.
				_ = c.applyLayer(ctx, "apply", site, i)
			}
		}
		return errors.Join(errs...)
	}
	if inForce {
		// First they come to share the old text's fields. Or one that the file drops would go, though it may be required.
		before := slices.Clone(site)
		before[at] = old
		// If this fails, the new text may be just what fixes it.
		_ = applyBelow(before)
		if err := c.applyLayer(ctx, "apply", site, at); err != nil {
			return err
		}
	}
	return applyBelow(site)
}

// sharedAddons returns the objects of this node's add-ons that a layer names.
func (c cluster) sharedAddons(l layer) (found []manifest.Object, err error) {
	if len(l.objects) == 0 {
		return nil, nil
	}
	for _, file := range c.m.Glob(component.AddonDir + "/*.yaml") {
		if !render.IsGenerated([]byte(c.m.Text(file))) {
			continue
		}
		objects, err := addonObjects(c.m, file)
		if err != nil {
			return nil, err
		}
		found = append(found, sharedWith(objects, l)...)
	}
	return found, nil
}
