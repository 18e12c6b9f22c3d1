package charts

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"text/template"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"hyperpack/internal/model/chartimages"
	"hyperpack/internal/pack/spec"
)

// siteValue stands in for a value that only a site can give.
const siteValue = "hyperpack-site-value"

// rendering is the outcome of rendering a chart once.
type rendering struct {
	uses     []chartimages.Use
	apis     []string
	warnings []string
	// standIns says that a template was given something in place of a site's value.
	standIns bool
	// changed names a text that Helm would change. No example makes up for that, as it may for an error of rendering.
	changed error
}

// findImages renders the chart with the vendor's values, and with each example on top of them.
func (p *Packer) findImages(ctx context.Context, c spec.Chart, packed *Packed, values map[string]any) error {
	all, err := p.renderBoth(ctx, packed, values)
	if len(c.ExampleValues) > 0 {
		// The examples stand for the sites, so the chart need not work without one.
		all.uses = slices.DeleteFunc(all.uses, func(use chartimages.Use) bool { return use.Name == "" })
		all.warnings = nil
	} else if err != nil {
		return fmt.Errorf("%w\nIf that is for lack of a value that each site gives, put a sample of it in a file under exampleValues", err)
	}
	for _, file := range c.ExampleValues {
		example, err := p.readValues(file)
		if err != nil {
			return err
		}
		more, err := p.renderBoth(ctx, packed, loader.MergeMaps(values, example))
		if err != nil {
			return fmt.Errorf("with %s: %w", file, err)
		}
		all.uses, all.apis = append(all.uses, more.uses...), append(all.apis, more.apis...)
		all.warnings, all.changed = append(all.warnings, more.warnings...), cmp.Or(all.changed, more.changed)
	}
	if all.changed != nil {
		return all.changed
	}
	for _, use := range all.uses {
		if strings.Contains(use.Written, siteValue) {
			all.warnings = append(all.warnings, use.Object+" takes an image from a value that each site gives, so it is not carried; "+
				"list the images that sites may choose under images")
		} else if !slices.Contains(packed.Uses, use) {
			packed.Uses = append(packed.Uses, use)
		}
	}
	p.apis = append(p.apis, all.apis...)
	packed.Warnings = slices.Compact(slices.Sorted(slices.Values(all.warnings)))
	return context.Cause(ctx)
}

// renderBoth renders an install and an upgrade, since a chart may have a hook for only one of them.
func (p *Packer) renderBoth(ctx context.Context, packed *Packed, values map[string]any) (rendering, error) {
	options := common.ReleaseOptions{Name: packed.Name, Namespace: packed.Namespace, Revision: 1, IsInstall: true}
	var standIn any = siteValue
	install, err := p.render(ctx, packed.Archive, values, options, standIn, p.apis)
	if err != nil && install.standIns {
		// The chart may require a mapping or a list, which an empty mapping passes for.
		standIn = map[string]any{}
		if again, againErr := p.render(ctx, packed.Archive, values, options, standIn, p.apis); againErr == nil {
			install, err = again, nil
		}
	}
	if err != nil {
		return rendering{}, err
	}
	options.Revision, options.IsInstall, options.IsUpgrade = 2, false, true
	upgrade, err := p.render(ctx, packed.Archive, values, options, standIn, slices.Concat(p.apis, install.apis))
	if err != nil {
		// An upgrade may look up what the install has made, and there is no cluster here.
		install.warnings = append(install.warnings, fmt.Sprintf("it does not render as an upgrade without a cluster, "+
			"so list under images any that only an upgrade uses: %v", err))
	}
	install.uses, install.changed = append(install.uses, upgrade.uses...), cmp.Or(install.changed, upgrade.changed)
	return install, nil
}

func (p *Packer) render(ctx context.Context, archive []byte, values map[string]any, options common.ReleaseOptions,
	standIn any, apis []string,
) (r rendering, err error) {
	// Helm changes a chart as it resolves the conditions on its dependencies, so each rendering loads its own.
	c, err := load(archive)
	if err != nil {
		return r, err
	}
	if err := chartutil.ProcessDependencies(c, values); err != nil {
		return r, err
	}
	files := map[string]string{}
	for _, crd := range c.CRDObjects() {
		files[crd.Filename] = string(crd.File.Data)
		r.apis = append(r.apis, definedAPIs(files[crd.Filename])...)
	}
	caps, err := capabilities(p.Spec.Kubernetes, slices.Concat(apis, r.apis))
	if err != nil {
		return r, err
	}
	top, err := commonutil.ToRenderValuesWithSchemaValidation(c, values, options, caps, true)
	if err != nil {
		return r, err
	}
	merged, err := top.Table("Values")
	if err != nil {
		return r, err
	}
	if err := r.checkSchemas(c, merged, values); err != nil {
		return r, err
	}
	rendered, err := interruptible(ctx, func() (map[string]string, error) {
		return engine.Engine{CustomTemplateFuncs: r.functions(standIn)}.RenderWithContext(ctx, c, top)
	})
	if ctx.Err() != nil {
		return rendering{}, context.Cause(ctx)
	} else if err != nil {
		return r, err
	}
	maps.DeleteFunc(rendered, func(name, _ string) bool { return path.Base(name) == "NOTES.txt" })
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		r.apis = append(r.apis, definedAPIs(rendered[name])...)
		r.changed = cmp.Or(r.changed, checkBlocks(name, rendered[name]))
	}
	maps.Copy(files, rendered)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		uses, err := chartimages.Find([]byte(files[name]))
		if err != nil {
			return r, fmt.Errorf("%s does not render to Kubernetes objects: %w", name, err)
		}
		r.uses = append(r.uses, uses...)
	}
	return r, nil
}

// interruptible returns when ctx ends, even if a template is still in a long loop.
func interruptible(ctx context.Context, render func() (map[string]string, error)) (map[string]string, error) {
	var files map[string]string
	done := make(chan error, 1)
	go func() {
		var err error
		files, err = render()
		done <- err
	}()
	select {
	case err := <-done:
		return files, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// functions replaces the template functions that would stop for lack of a site's value, and those by
// which chance or this machine could decide an image. Keys and certificates name none, and stay random.
func (r *rendering) functions(standIn any) template.FuncMap {
	repeat := func(text string) func(int) string {
		return func(count int) string { return strings.Repeat(text, max(count, 0)) }
	}
	sortedKeys := func(dicts ...map[string]any) (keys []string) {
		for _, dict := range dicts {
			keys = append(keys, slices.Sorted(maps.Keys(dict))...)
		}
		return keys
	}
	return template.FuncMap{
		"required": func(_ string, value any) any {
			if value == nil || value == "" {
				r.standIns = true
				return standIn
			}
			return value
		},
		"fail": func(message string) string {
			r.warnings = append(r.warnings, fmt.Sprintf("it will not install unless a site's values fix this: %.300q", strings.TrimSpace(message)))
			return ""
		},
		"randAlphaNum": repeat("a"), "randAlpha": repeat("a"), "randAscii": repeat("a"), "randNumeric": repeat("1"),
		"randInt": func(least, _ int) int { return least },
		"shuffle": func(text string) string { return text },
		"uuidv4":  func() string { return "00000000-0000-4000-8000-000000000000" },
		"now":     func() time.Time { return renderTime },
		"date": func(layout string, date any) string {
			if given, ok := date.(time.Time); ok {
				return given.UTC().Format(layout)
			}
			return renderTime.Format(layout)
		},
		"keys": sortedKeys,
		"values": func(dict map[string]any) (values []any) {
			for _, key := range sortedKeys(dict) {
				values = append(values, dict[key])
			}
			return values
		},
	}
}

// renderTime is what a template is told that the time is.
var renderTime = time.Date(2000, time.January, 1, 12, 0, 0, 0, time.UTC)
