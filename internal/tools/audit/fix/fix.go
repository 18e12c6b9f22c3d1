// Package fix finds the least raises of modules that close a release's advisories, and writes them into its spec.
package fix

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"hyperpack/internal/lib/progress"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/spec"
	"hyperpack/internal/tools/audit"
	"hyperpack/internal/tools/audit/vulndb"
)

// Options says what Find works from.
type Options struct {
	Report *audit.Report
	DB     *vulndb.DB
	Spec   *spec.Spec
	// Try is a compile.Compiler's.
	Try      func(context.Context, compile.Trial) error
	Progress progress.Reporter
}

// Plan is what can be closed, and what cannot.
type Plan struct {
	// Raises is sorted by module.
	Raises []Raise `json:"raises"`
	Left   []Left  `json:"left"`
}

// Raise moves a module up.
type Raise struct {
	Module string   `json:"module"`
	From   string   `json:"from"`
	To     string   `json:"to"`
	Closes []string `json:"closes"`
	// InSpec says that the spec has this version already, so only the build is missing.
	InSpec bool `json:"inSpec,omitempty"`
}

// Cause is why an advisory stays open.
type Cause string

// The causes.
const (
	NoFix           Cause = "no_fix"
	NewerGo         Cause = "newer_go"
	NewerKubernetes Cause = "newer_kubernetes"
	DoesNotCompile  Cause = "does_not_compile"
	DoesNotResolve  Cause = "does_not_resolve"
	// Elsewhere is code that the spec's modules do not reach: a fork, the runtime, a separate program or an image.
	Elsewhere Cause = "elsewhere"
)

// Left is advisories that stay open in one module, for one reason.
type Left struct {
	Module string   `json:"module"`
	IDs    []string `json:"advisories"`
	Cause  Cause    `json:"cause"`
	Reason string   `json:"reason"`
}

type finder struct {
	Options
	plan Plan
	// wanted holds the open findings that a raise may close, by module.
	wanted map[string][]audit.Finding
	// accepted holds the versions that are known to work together.
	accepted map[string]string
	// toolchain is the release's Go, and baseWorks says that the spec works as it is.
	toolchain string
	baseWorks bool
}

// Find plans the raises, and tries them. It changes no file.
func Find(ctx context.Context, options Options) (*Plan, error) {
	if have, want := options.Spec.Kubernetes, options.Report.Kubernetes; have != want {
		return nil, fmt.Errorf("the spec is for Kubernetes %s, and the release has %s; build the spec, and audit that release", have, want)
	}
	f := &finder{
		Options: options, plan: Plan{Raises: []Raise{}, Left: []Left{}},
		wanted: map[string][]audit.Finding{}, accepted: map[string]string{}, toolchain: "go" + strings.TrimPrefix(options.Report.Go, "v"),
	}
	for _, s := range f.Report.Subjects {
		for _, finding := range s.Findings {
			if finding.Status.Open() {
				f.sort(s, finding)
			}
		}
	}
	var modules []string
	for _, module := range slices.Sorted(maps.Keys(f.wanted)) {
		if have := f.Spec.Changes.Modules[module].Version; semver.Compare(have, f.targets(module)[0]) >= 0 {
			f.raise(module, have, true)
		} else {
			modules = append(modules, module)
		}
	}
	if err := f.search(ctx, modules); err != nil {
		return nil, err
	}
	for module, version := range f.accepted {
		f.raise(module, version, false)
	}
	slices.SortFunc(f.plan.Raises, func(a, b Raise) int { return cmp.Compare(a.Module, b.Module) })
	slices.SortStableFunc(f.plan.Left, func(a, b Left) int { return cmp.Or(cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Module, b.Module)) })
	return &f.plan, nil
}

// sort files an open finding under what would close it.
func (f *finder) sort(s audit.Subject, finding audit.Finding) {
	module, named := finding.Module, f.Spec.Changes.Modules[finding.Module]
	staging := strings.HasPrefix(module, "k8s.io/") && finding.Version == "v0"+strings.TrimPrefix(f.Report.Kubernetes, "v1")
	inHyperkube := s.Kind == audit.Program && s.Name == compile.Hyperkube
	forked := slices.ContainsFunc(slices.Collect(maps.Values(f.Spec.Changes.Modules)), func(o compile.Override) bool { return o.Fork == module })
	switch {
	case !inHyperkube && f.hyperkubeHas(s, finding):
	case module == "":
		f.leave(finding, NoFix, "your statement says so")
	case finding.Version == "" || inHyperkube && (forked || named.Fork != "" || named.Dir != ""):
		f.leave(finding, Elsewhere, "it is a fork or a folder, or its version is not known: give it the fix, or state that it has it")
	case finding.FixedIn == "":
		f.leave(finding, NoFix, "there is no fix yet")
	case module == vulndb.Stdlib && finding.Version == f.Report.Go && s.Kind != audit.Image:
		f.leave(finding, NewerGo, "install Go "+finding.FixedIn[1:]+", and run `hyperpack lock --update`")
	case s.Kind == audit.Runtime:
		f.leave(finding, Elsewhere, "the runtime needs a containerd with "+finding.FixedIn)
	case !inHyperkube:
		f.leave(finding, Elsewhere, fmt.Sprintf("the %s %s must be built again, with %s", s.Kind, s.Name, finding.FixedIn))
	case module == audit.KubernetesModule || staging:
		_, minorAndPatch, _ := strings.Cut(finding.FixedIn, ".")
		f.leave(finding, NewerKubernetes, "take Kubernetes v1."+minorAndPatch+", or backport the fix as a patch")
	default:
		f.wanted[module] = append(f.wanted[module], finding)
	}
}

// hyperkubeHas reports whether a finding only repeats one of hyperkube's, as those of its commands and images do.
func (f *finder) hyperkubeHas(s audit.Subject, finding audit.Finding) bool {
	return (s.Own || finding.Module == vulndb.Stdlib && s.Kind != audit.Image) && slices.ContainsFunc(f.Report.Subjects, func(other audit.Subject) bool {
		return other.Kind == audit.Program && other.Name == compile.Hyperkube && slices.ContainsFunc(other.Findings, func(o audit.Finding) bool {
			return o.Status.Open() && o.ID == finding.ID && o.Module == finding.Module && o.Version == finding.Version
		})
	})
}

func (f *finder) leave(finding audit.Finding, cause Cause, reason string) {
	at := slices.IndexFunc(f.plan.Left, func(l Left) bool { return l.Module == finding.Module && l.Reason == reason })
	if at < 0 {
		at, f.plan.Left = len(f.plan.Left), append(f.plan.Left, Left{Module: finding.Module, Cause: cause, Reason: reason})
	}
	f.plan.Left[at].IDs = slices.Compact(slices.Sorted(slices.Values(append(f.plan.Left[at].IDs, finding.ID))))
}

func (f *finder) raise(module, version string, inSpec bool) {
	r := Raise{Module: module, From: f.wanted[module][0].Version, To: version, InSpec: inSpec}
	for _, finding := range f.wanted[module] {
		if semver.Compare(finding.FixedIn, version) <= 0 {
			r.Closes = append(r.Closes, finding.ID)
		}
	}
	r.Closes = slices.Compact(slices.Sorted(slices.Values(r.Closes)))
	f.plan.Raises = append(f.plan.Raises, r)
}

// targets returns the versions to try of a module: the least that closes everything, and then those that close less.
func (f *finder) targets(module string) (versions []string) {
	for _, finding := range f.wanted[module] {
		versions = append(versions, f.pastNewFaults(finding))
	}
	semver.Sort(versions)
	slices.Reverse(versions)
	return slices.Compact(versions)
}

// pastNewFaults returns a finding's fix, or a later version if that one brings in or brings back an advisory that has a fix.
func (f *finder) pastNewFaults(finding audit.Finding) string {
	version := finding.FixedIn
	for again := true; again; {
		again = false
		for _, entry := range f.DB.Entries(finding.Module) {
			var ranges vulndb.Ranges
			for _, in := range entry.In(finding.Module) {
				ranges = append(ranges, in.Ranges...)
			}
			first := ranges.FixAfter(finding.Version)
			isNew := !ranges.Contain(finding.Version) || first != "" && semver.Compare(first, version) < 0
			if next := ranges.FixAfter(version); isNew && ranges.Contain(version) && next != "" {
				version, again = next, true
			}
		}
	}
	return version
}

// search accepts as many raises as work together. It tries them all at once, and splits a set that fails.
func (f *finder) search(ctx context.Context, modules []string) error {
	if len(modules) == 0 {
		return nil
	}
	raises := map[string]string{}
	for _, module := range modules {
		raises[module] = f.targets(module)[0]
	}
	failure := f.try(ctx, raises)
	if failure == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	if !f.baseWorks {
		// With no network every raise would seem to be at fault.
		if err := f.try(ctx, nil); err != nil {
			return fmt.Errorf("the spec fails before any raise: %w", err)
		}
	}
	if len(modules) == 1 {
		return f.settleForLess(ctx, modules[0], failure)
	}
	first, second := split(modules, failure)
	if err := f.search(ctx, first); err != nil {
		return err
	}
	return f.search(ctx, second)
}

// split puts the modules that a failure points at last, or else halves them.
func split(modules []string, failure error) (first, second []string) {
	var broken compile.TypeError
	errors.As(failure, &broken)
	for _, module := range modules {
		if slices.Contains(broken.Suspects, module) {
			second = append(second, module)
		} else {
			first = append(first, module)
		}
	}
	if len(first) == 0 || len(second) == 0 {
		return modules[:len(modules)/2], modules[len(modules)/2:]
	}
	return first, second
}

// settleForLess looks for a lower version of a module that closes some of its advisories.
func (f *finder) settleForLess(ctx context.Context, module string, failure error) error {
	targets := f.targets(module)
	failed := targets[0]
	for _, version := range targets[1:] {
		err := f.try(ctx, map[string]string{module: version})
		if err == nil {
			break
		}
		failed, failure = version, err
	}
	cause := DoesNotResolve
	if errors.As(failure, &compile.TypeError{}) {
		cause = DoesNotCompile
	} else if errors.Is(failure, compile.ErrNewerGo) {
		cause = NewerGo
	}
	for _, finding := range f.wanted[module] {
		if semver.Compare(finding.FixedIn, f.accepted[module]) > 0 {
			f.leave(finding, cause, fmt.Sprintf("at %s, %s", failed, strings.Join(strings.Fields(failure.Error()), " ")))
		}
	}
	return ctx.Err()
}

// try accepts these raises if they work beside the accepted ones, each as much higher as the others need.
func (f *finder) try(ctx context.Context, raises map[string]string) error {
	versions := maps.Clone(f.accepted)
	maps.Copy(versions, raises)
	for {
		trial := compile.Trial{Kubernetes: f.Spec.Kubernetes, Changes: f.Spec.Changes, Toolchain: f.toolchain, Open: slices.Sorted(maps.Keys(versions))}
		trial.Changes.Modules = map[string]compile.Override{}
		maps.Copy(trial.Changes.Modules, f.Spec.Changes.Modules)
		var names []string
		for _, module := range trial.Open {
			override, err := compile.NewOverride(module, "", versions[module])
			if err != nil {
				return err
			}
			if trial.Changes.Modules[module] = override; versions[module] != f.accepted[module] {
				names = append(names, module+" "+versions[module])
			}
		}
		f.Progress.Notef("Trying %s.", cmp.Or(strings.Join(names, ", "), "the spec as it is"))
		var needed compile.HigherNeeded
		if err := f.Try(ctx, trial); errors.As(err, &needed) {
			maps.Copy(versions, needed)
		} else if err != nil {
			f.Progress.Notef("That fails: %v", err)
			return err
		} else {
			f.accepted, f.baseWorks = versions, true
			return nil
		}
	}
}
