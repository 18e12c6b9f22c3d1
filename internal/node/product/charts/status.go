package charts

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/installed"
)

// Status is how the product stands. It is empty on a worker, and in a cluster that never had charts.
type Status struct {
	// Detail says which version runs.
	Detail string
	// Problem says why the product does not work, and Remedy what to do.
	Problem, Remedy string
	// Warnings are whole sentences, each with its remedy.
	Warnings []string
}

// Observe reads the product's status, and changes nothing.
func Observe(ctx context.Context, m *machine.Machine) (s Status, err error) {
	err = withCluster(m, func(c *cluster) error {
		slot, err := installed.InUse(m)
		if err != nil {
			return err
		}
		r, err := c.readRecord(ctx)
		if err != nil || r.resourceVersion == "" && len(slot.Release.Charts) == 0 {
			return err
		}
		p, err := c.plan(ctx, Request{Caller: Boot, Slot: slot}, r)
		if err != nil {
			return err
		}
		s = summarize(r, p)
		s.Warnings = slices.Concat(s.Warnings, valuesWarnings(p), c.leftBehind(ctx, r.Left))
		if r.Running == nil || r.Attempt != nil {
			return nil
		}
		s.Problem, s.Remedy, err = c.firstProblem(ctx, r.Running.Releases)
		return err
	})
	return s, err
}

const applyRemedy = "run `hyperkube node configure`"

// summarize says what the record and the plan tell without a look at the workloads.
func summarize(r *record, p plan) (s Status) {
	if r.Running != nil {
		s.Detail = r.Running.Name
	} else {
		s.Detail, s.Problem, s.Remedy = p.to.Name, p.to.Name+" is not applied yet", applyRemedy
	}
	switch {
	case r.Attempt != nil:
		s.Warnings = append(s.Warnings, fmt.Sprintf("%s is applying %s, or taking it back", r.Attempt.Node, r.Attempt.To.Name))
		if r.Running == nil {
			s.Remedy = "wait for it"
		}
	case r.Failure != nil && r.Running == nil:
		s.Problem, s.Remedy = r.Failure.Reason, "fix the cause, and "+applyRemedy
	case r.failures(p.to) > 0:
		s.Warnings = append(s.Warnings, fmt.Sprintf("%s runs as before, since %s\nFix the cause, and %s", r.Running.Name, r.Failure.Reason, applyRemedy))
	case p.waiting != "" && r.Running == nil:
		s.Remedy = p.waiting
	case p.waiting != "":
		s.Warnings = append(s.Warnings, p.waiting)
	case r.Failure != nil && r.Failure.Version.ID != r.Running.ID:
		s.Detail += ", since " + r.Failure.Version.Name + " failed"
	}
	for _, one := range r.releases() {
		if r.Attempt == nil && r.Running.find(one).Revision > 0 {
			s.Warnings = append(s.Warnings, fmt.Sprintf("the chart %s has failed to go back to %s; fix the cause, and %s", one.Name, r.Running.Name, applyRemedy))
		}
	}
	return s
}

func valuesWarnings(p plan) []string {
	warnings := p.site.Notes
	for _, r := range p.to.Releases {
		if err := p.site.Problems[r.Name]; err != nil {
			warnings = append(warnings, fmt.Sprintf("%v; until then, the values from before stay in force", err))
		}
	}
	for _, chart := range p.site.Set.Charts() {
		if p.site.Set[chart].Digest != "" && !slices.ContainsFunc(p.to.Releases, func(r release) bool { return r.Name == chart }) {
			warnings = append(warnings, fmt.Sprintf("%s has no effect, since the release has no chart %s; rename or remove it", values.File(chart), chart))
		}
	}
	return warnings
}

func (c *cluster) firstProblem(ctx context.Context, releases []release) (problem, remedy string, err error) {
	for _, r := range releases {
		if h, err := c.history(ctx, r); err != nil {
			return "", "", err
		} else if h.installed() == 0 {
			return "the chart " + r.Name + " is not installed", applyRemedy, nil
		}
	}
	all, err := c.workloadsOf(ctx, releases...)
	unready := slices.DeleteFunc(all, func(w workload) bool { return w.unready == "" })
	if len(unready) == 0 {
		return "", "", err
	}
	w := unready[0]
	if remedy = applyRemedy; w.unready != missing {
		remedy = fmt.Sprintf("see `kubectl -n %s describe %s`, or send the vendor what `hyperkube node report` writes", w.Namespace, strings.ToLower(w.Kind))
	}
	return c.explain(ctx, w), remedy, nil
}

// leftBehind names the charts that have left the spec and are still installed.
func (c *cluster) leftBehind(ctx context.Context, left []release) (warnings []string) {
	for _, r := range left {
		if h, err := c.history(ctx, r); err == nil && len(h) > 0 && h.last().status != uninstalled {
			warnings = append(warnings, fmt.Sprintf("the chart %s has left the release, and stays installed; "+
				"to remove it, run `hyperkube helm --kubeconfig /etc/kubernetes/admin.conf -n %s uninstall %[1]s`", r.Name, r.Namespace))
		}
	}
	return warnings
}

// Release is one of the product's Helm releases.
type Release struct {
	Name, Namespace string
	// Objects lists the objects of its latest revision, with its hooks.
	Objects []Ref
}

// Releases lists the product's releases, with those that have left the spec.
func Releases(ctx context.Context, m *machine.Machine) (releases []Release, err error) {
	err = withCluster(m, func(c *cluster) error {
		return c.eachRevision(ctx, true, func(r release, read content) {
			objects := refsIn(read.Manifest, r.Namespace)
			for _, hook := range read.Hooks {
				objects = append(objects, refsIn(hook.Manifest, r.Namespace)...)
			}
			releases = append(releases, Release{r.Name, r.Namespace, objects})
		})
	})
	return releases, err
}

// Hider returns a function that takes the site's values out of a text: the node's, the cluster's, and those of
// earlier revisions. Where the cluster does not answer, it knows only the node's.
func Hider(ctx context.Context, m *machine.Machine) func(string) string {
	sets := []values.Set{values.ReadFiles(m).Set}
	_ = withCluster(m, func(c *cluster) error {
		site, _ := values.Read(ctx, m, c.store) // What it did read is still to be hidden.
		sets = append(sets, site.Set)
		slot, err := installed.InUse(m)
		if err != nil {
			return err
		}
		return c.eachRevision(ctx, false, func(r release, read content) {
			if earlier, err := values.Parse(read.Config); err == nil {
				sets = append(sets, values.Set{r.Name: earlier.Without(vendorValues(slot, r.Name))})
			}
		})
	})
	return hiderOf(sets...)
}

func (c *cluster) eachRevision(ctx context.Context, onlyLast bool, do func(release, content)) error {
	rec, err := c.readRecord(ctx)
	if err != nil {
		return err
	}
	for _, r := range rec.releases() {
		h, err := c.history(ctx, r)
		if err != nil {
			return err
		}
		if onlyLast {
			h = h[max(0, len(h)-1):]
		}
		for _, one := range h {
			read, err := c.content(ctx, r, one)
			if err != nil {
				return err
			}
			do(r, read)
		}
	}
	return nil
}
