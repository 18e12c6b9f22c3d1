package render

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/manifest"
	"hyperpack/internal/model/releaseinfo"
)

// CheckEarly finds the faults of a release's args, log files and add-ons that show without a compiled
// binary. It returns warnings.
func CheckEarly(release *releaseinfo.Release) ([]string, error) {
	warnings, err := checkFlags(release, nil)
	errs := []error{err}
	for _, c := range component.Servers() {
		if len(release.Args[c.Name]) > 0 && !release.Has(c.Name) {
			warnings = append(warnings, fmt.Sprintf("args: %s is not among the components, so its flags are not used", c.Name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(release.LogFiles)) {
		if c, err := findRow(release, name); err != nil || !c.IsStaticPod() {
			errs = append(errs, fmt.Errorf("images: %s: logFile is only for a server that runs as a static pod; remove it", name))
		} else if err := manifest.CheckLogFile(release.LogFiles[name]); err != nil {
			errs = append(errs, fmt.Errorf("images: %s: logFile: %w", name, err))
		}
	}
	for i, addon := range release.Addons {
		_, err := addonFiles(addon)
		if slices.ContainsFunc(release.Addons[:i], func(other releaseinfo.Addon) bool {
			return strings.EqualFold(other.Name, addon.Name)
		}) {
			err = fmt.Errorf("add-on %s: another has the same name but for letter case; rename one", addon.Name)
		}
		errs = append(errs, err)
	}
	return warnings, errors.Join(errs...)
}

// Check holds the spec's args and the default flags against the record of the release's binary.
// It returns warnings, none of which CheckEarly gives; with a nil record, that it could not check.
func Check(release *releaseinfo.Release, record *flagcheck.Record) ([]string, error) {
	if record != nil && record.Kubernetes != release.Kubernetes {
		return nil, fmt.Errorf("%s records the flags of Kubernetes %s, but the release is %s; build it again",
			flagcheck.FileName, record.Kubernetes, release.Kubernetes)
	}
	warnings, err := checkFlags(release, record)
	var unchecked []string
	for _, c := range release.Servers() {
		if record == nil || len(record.Components[c.Name].Flags) == 0 {
			unchecked = append(unchecked, c.Name)
		}
	}
	if len(unchecked) > 0 {
		warnings = append(warnings, fmt.Sprintf("could not check the flags of %s: there is no record of them (%s); "+
			"a release has one when it is built with the target bin, "+
			"on Linux, with the building machine's platform among the spec's",
			strings.Join(unchecked, ", "), flagcheck.FileName))
	}
	return warnings, err
}

func checkFlags(release *releaseinfo.Release, record *flagcheck.Record) ([]string, error) {
	spec, err := specFlags(release)
	if err != nil {
		return nil, err
	}
	var report flagcheck.Report
	for _, c := range knownServers(release) {
		report.Check(record, "args: "+c.Name, c.Name, flaglist.Layer(spec[c.Name]))
	}
	if err := report.Err(); err != nil {
		return report.Warnings, err
	}
	n, err := anyNode(release)
	if err != nil {
		return report.Warnings, err
	}
	alone := *n
	alone.portable = false
	for _, c := range release.Servers() {
		defaults := slices.DeleteFunc(flaglist.Layer(n.flags(c), alone.loneFlags(c.Name)), func(flag flaglist.Flag) bool { return spec[c.Name].Has(flag.Name) })
		report.Check(record, "hyperpack's default flags for "+c.Name, c.Name, defaults)
	}
	return report.Warnings, report.Err()
}

// Check holds kube-env's flags against the record of the release's binary. It returns warnings.
func (p *Plan) Check(record *flagcheck.Record) ([]string, error) {
	return checkArgs(p.Settings.Args, record)
}

func checkArgs(flags map[string]flaglist.List, record *flagcheck.Record) ([]string, error) {
	var report flagcheck.Report
	for _, c := range component.Servers() {
		report.Check(record, c.Server.ArgsKey, c.Name, flags[c.Name])
	}
	return report.Warnings, report.Err()
}
