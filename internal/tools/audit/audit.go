package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/tools/audit/vulndb"
)

// Options says what Release audits.
type Options struct {
	Dir string
	DB  *vulndb.DB
	// MaxAge is the age at Now from which the database is old.
	Now    time.Time
	MaxAge time.Duration
	// Statements are the vendor's own.
	Statements []Statement
	// ScratchDir takes what must be unpacked to be read.
	ScratchDir string
}

// auditor is one run of Release.
type auditor struct {
	Options
	release *releaseinfo.Release
	// entries holds the advisories that have a finding, by ID.
	entries map[string]*vulndb.Entry
	// judged keeps each unit's findings, since many subjects share one.
	judged map[*unit][]Finding
}

// Release audits a release folder.
func Release(ctx context.Context, options Options) (*Report, error) {
	release, err := releaseinfo.Read(options.Dir)
	if err != nil {
		return nil, err
	} else if len(release.Platforms) == 0 {
		return nil, fmt.Errorf("%s lists no platform; `hyperpack verify %s` lists all that is wrong", releaseinfo.FileName, options.Dir)
	}
	a := &auditor{Options: options, release: release, entries: map[string]*vulndb.Entry{}, judged: map[*unit][]Finding{}}
	age := options.Now.Sub(a.DB.Modified)
	report := &Report{
		Release: release.Tag, Version: release.Version, Kubernetes: release.Kubernetes, Go: goVersionOf(release.Platforms[0].Modules),
		Advisories: []Advisory{}, NotAudited: []string{},
		// A date far ahead says as little as one far behind.
		Database: Database{Source: a.DB.Source, Modified: a.DB.Modified, Old: a.DB.Modified.IsZero() || age.Abs() > options.MaxAge},
		Notes:    []string{"Debian's packages, runc among them, are for a scanner to judge: give it the SBOMs or the images."},
	}
	if release.Product != nil {
		report.Product = release.Product.Name
	}
	var subjects []subject
	for i := range release.Platforms {
		found, err := takeInventory(ctx, options, release, &release.Platforms[i])
		if err != nil {
			return nil, cmp.Or(ctx.Err(), err)
		}
		subjects, report.NotAudited = append(subjects, found.subjects...), append(report.NotAudited, found.missing...)
	}
	if err := checkNames(a.Statements, subjects); err != nil {
		return nil, err
	}
	toolchain := vulndb.Query{Module: vulndb.Toolchain, Version: report.Go}
	if err := a.DB.Load(ctx, append(queriesOf(subjects), toolchain)); err != nil {
		return nil, err
	}
	for _, s := range subjects {
		report.Subjects = append(report.Subjects, a.judgeSubject(s))
	}
	report.Notes = slices.Concat(report.Notes, a.toolchainNotes(toolchain.Version), a.addUnmatched(subjects, report.Subjects))
	a.summarise(report)
	return report, nil
}

func queriesOf(subjects []subject) []vulndb.Query {
	queries := map[vulndb.Query]bool{}
	for _, s := range subjects {
		for _, u := range s.units {
			for _, m := range u.modules {
				queries[vulndb.Query{Module: m.filedAs, Version: m.version}] = true
			}
		}
	}
	return slices.Collect(maps.Keys(queries))
}

// judgeSubject takes, for each advisory and module, the worst of the subject's units.
func (a *auditor) judgeSubject(s subject) Subject {
	judged := Subject{Name: s.name, Kind: s.kind, Arch: s.arch, Own: s.own, Precision: ByFunction, Products: append([]string{}, s.products...)}
	worst := map[[3]string]Finding{}
	for _, u := range s.units {
		if precision := u.precision(); precision == ByModule || judged.Precision == ByFunction {
			judged.Precision = precision
		}
		if a.judged[u] == nil {
			a.judged[u] = a.judgeUnit(u)
		}
		for _, f := range a.judged[u] {
			f = a.restate(f, s, u)
			key := [3]string{f.ID, f.Module, f.Version}
			if other, seen := worst[key]; !seen || f.Worse(other) {
				worst[key] = f
			}
		}
	}
	judged.Findings = slices.AppendSeq([]Finding{}, maps.Values(worst))
	return judged
}

func (a *auditor) summarise(report *Report) {
	worst := map[string]Status{}
	for _, s := range report.Subjects {
		slices.SortFunc(s.Findings, func(a, b Finding) int {
			return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Module, b.Module), cmp.Compare(a.Version, b.Version))
		})
		for id, status := range s.Statuses() {
			worst[id] = worseStatus(worst[id], status)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(worst)) {
		entry := cmp.Or(a.entries[id], &vulndb.Entry{})
		aliases := append([]string{}, slices.Compact(slices.Sorted(slices.Values(entry.Aliases)))...)
		report.Advisories = append(report.Advisories, Advisory{id, aliases, entry.Summary, worst[id]})
	}
}

// toolchainNotes names the advisories of the go command and its compilers, of which no program holds any code.
func (a *auditor) toolchainNotes(version string) []string {
	var ids []string
	for _, entry := range a.DB.Entries(vulndb.Toolchain) {
		if slices.ContainsFunc(entry.In(vulndb.Toolchain), func(in vulndb.Affected) bool { return in.Ranges.Contain(version) }) {
			ids = append(ids, entry.ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	return []string{"The Go that compiled the release has advisories of its own, which concern the build: " + strings.Join(ids, ", ") + "."}
}
