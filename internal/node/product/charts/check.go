package charts

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"hyperpack/internal/lib/suggest"
	"hyperpack/internal/model/chartimages"
	"hyperpack/internal/model/manifest"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// Check refuses values that a release's charts cannot run with. It changes nothing. The given values stand in for
// the site's. newCluster says that there is no cluster yet, so this node's files are all the values there are.
func Check(ctx context.Context, m *machine.Machine, slot *installed.Slot, given values.Set, newCluster bool) error {
	if err := checkNames(slot.Release, given); err != nil || len(slot.Release.Charts) == 0 {
		return err
	}
	site, all := values.ReadFiles(m), newCluster
	if !newCluster {
		// A rollout has checked before it began, with values that the cluster may not have yet.
		if len(given) == 0 && Held(ctx, m) {
			return nil
		}
		// Without the cluster's values, a required one would seem to be missing. That must not stop a fix or a join.
		_ = withCluster(m, func(c *cluster) error {
			return machine.Briefly(ctx, func(ctx context.Context) error {
				r, err := c.readRecord(ctx)
				if err == nil {
					site, err = values.Read(ctx, m, c.store)
					all = err == nil && !r.Running.hasID(versionOf(slot.Release, nil).ID)
				}
				return err
			})
		})
	}
	wanted := func(chart releaseinfo.Chart) bool {
		_, isGiven := given[chart.Name]
		return all || isGiven
	}
	for _, chart := range slot.Release.Charts {
		if _, isGiven := given[chart.Name]; all && !isGiven && site.Problems[chart.Name] != nil {
			return site.Problems[chart.Name]
		}
	}
	set := site.Set.With(given)
	_, err := helm{m, slot, hiderOf(set)}.render(ctx, set, wanted)
	return err
}

func checkNames(r *releaseinfo.Release, given values.Set) error {
	var known []string
	for _, chart := range r.Charts {
		known = append(known, chart.Name)
	}
	for _, name := range given.Charts() {
		if len(known) == 0 {
			return fmt.Errorf("--values: %s has no charts; leave the flag out", r.Name())
		} else if !slices.Contains(known, name) {
			return fmt.Errorf("--values: %s has no chart %q; %s", r.Name(), name, suggest.Hint(name, known))
		}
	}
	return nil
}

func hiderOf(sets ...values.Set) func(string) string {
	var all []values.Values
	for _, set := range sets {
		all = slices.AppendSeq(all, maps.Values(set))
	}
	return values.Hider(all...)
}

// render checks the wanted charts with the site's values, and returns the objects in the folder crds/ of each.
// It also renders the charts before those, for the kinds that they define.
func (h helm) render(ctx context.Context, site values.Set, wanted func(releaseinfo.Chart) bool) (map[string][]manifest.Object, error) {
	charts, crds := h.slot.Release.Charts, map[string][]manifest.Object{}
	if !slices.ContainsFunc(charts, wanted) {
		return crds, nil
	}
	apis := clusterAPIs(ctx, h.m)
	for i, chart := range charts {
		if !slices.ContainsFunc(charts[i:], wanted) {
			break
		}
		out, own, err := h.template(ctx, chart, site[chart.Name], apis)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		crds[chart.Name], apis = own, append(apis, definedAPIs(objectsIn(out))...)
		switch {
		case !wanted(chart):
		case err != nil:
			return nil, fmt.Errorf("the chart %s refuses its values: %w\nPut the right ones in a file, and run this again with --values %[1]s=FILE", chart.Name, err)
		case site[chart.Name].Digest != "":
			// The build has seen to the images that the vendor's values turn on.
			if err := h.checkImages(ctx, chart, out); err != nil {
				return nil, err
			}
		}
	}
	return crds, nil
}

// template returns all that a chart renders to, and the objects of its folders crds/.
func (h helm) template(ctx context.Context, chart releaseinfo.Chart, site values.Values, apis []string) (out string, crds []manifest.Object, err error) {
	run := func(own []manifest.Object, flags ...string) (string, error) {
		for _, api := range state.Union(apis, definedAPIs(own)...) {
			flags = append(flags, "--api-versions="+api)
		}
		return h.run(ctx, site.Text, slices.Concat([]string{"template", chart.Name}, h.chartArgs(chart), flags,
			[]string{"--namespace=" + chart.Namespace, "--kube-version=" + h.slot.Release.Kubernetes, "--skip-tests"})...)
	}
	// The templates see the chart's own CRDs, since those are applied first.
	shown, err := h.run(ctx, nil, "show", "crds", filepath.Join(h.slot.Dir, chart.ArchiveName()))
	if err != nil {
		return "", nil, err
	}
	own := objectsIn(shown)
	if out, err = run(own, "--include-crds"); err != nil || len(own) == 0 {
		return out, nil, err
	}
	// Helm prints crds/ first. Only a count tells where that ends, since its files may have "# Source:" lines of their own.
	templates, err := run(own)
	if err != nil {
		return "", nil, err
	}
	all := objectsIn(out)
	if crds = all[:max(0, len(all)-len(objectsIn(templates)))]; len(crds) < len(own) {
		// The others belong to dependencies that the values turn off.
		out, err = run(crds, "--include-crds")
	}
	return out, crds, err
}

var documentBreak = regexp.MustCompile(`(?m)^---[ \t\r]*$`)

// objectsIn passes over a document that names no object, such as a hook with only a generateName. Helm judges those.
func objectsIn(manifests string) (objects []manifest.Object) {
	for _, document := range documentBreak.Split(manifests, -1) {
		found, _ := manifest.Decode([]byte(document))
		objects = append(objects, found...)
	}
	return objects
}

// definedAPIs lists what the CRDs among the objects add to a template's .Capabilities.APIVersions.
func definedAPIs(objects []manifest.Object) (apis []string) {
	for _, o := range objects {
		var crd struct {
			Spec struct {
				Group    string
				Names    struct{ Kind string }
				Versions []struct{ Name string }
			}
		}
		if o.Kind == crdKind && json.Unmarshal(o.JSON, &crd) == nil {
			for _, v := range crd.Spec.Versions {
				apis = append(apis, crd.Spec.Group+"/"+v.Name, crd.Spec.Group+"/"+v.Name+"/"+crd.Spec.Names.Kind)
			}
		}
	}
	return apis
}

// checkImages refuses an image that the release does not carry and the node does not have.
func (h helm) checkImages(ctx context.Context, chart releaseinfo.Chart, rendered string) error {
	platform, err := h.slot.Release.Platform(runtime.GOARCH)
	if err != nil {
		return err
	}
	uses, err := chartimages.Find([]byte(rendered))
	if err != nil {
		return fmt.Errorf("the chart %s: %s", chart.Name, h.hide(err.Error()))
	}
	var missing []string
	for _, use := range chartimages.Missing(uses, chart, platform) {
		if use.Name == "" || !hasImage(ctx, h.m, use.Name) {
			missing = append(missing, use.Object+" needs the image "+use.Written)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("the site's values for the chart %s turn on images that %s does not carry:%s\n"+
		"Change the values, or put an archive of each image in %s on every node",
		chart.Name, h.slot.Release.Name(), quote(h.hide(strings.Join(missing, "\n"))), state.ImageDir)
}

func hasImage(ctx context.Context, m *machine.Machine, name string) bool {
	var ids map[string]string
	chosen, err := cri.Chosen(m)
	if err == nil {
		ids, err = machine.Ask(ctx, func(ctx context.Context) (map[string]string, error) {
			return chosen.On(m).ImageIDs(ctx, []string{name})
		})
	}
	if ids[name] != "" {
		return true
	}
	// An archive that has not been loaded yet may hold it. If not, the verdict names the image.
	loaded, _ := state.SiteFiles.Read(m)
	return slices.ContainsFunc(m.Glob(state.ImageDir+"/*"), func(file string) bool {
		return err != nil || !slices.ContainsFunc(loaded, func(f state.SiteFile) bool { return f.Path == file && (f.Done || f.Problem != "") })
	})
}
