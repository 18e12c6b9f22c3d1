package values

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/site"
	"hyperpack/internal/node/product/site/edits"
	"hyperpack/internal/node/state"
)

// Site is a site's values as they stand.
type Site struct {
	// Set holds the values that are in force, or will be once this node has stored its edits.
	Set Set
	// Problems holds, by chart, why this node's file cannot be used. The values from before it stay in force.
	Problems map[string]error
	// Notes names this node's files that have no effect.
	Notes []string

	// own holds this node's files that can be used.
	own map[string]*edits.Copy
}

// ReadFiles returns the values in this node's files alone.
func ReadFiles(m *machine.Machine) Site {
	s := Site{Set: Set{}, Problems: map[string]error{}, own: map[string]*edits.Copy{}}
	for _, file := range slices.Sorted(maps.Keys(site.Versions(m, Dir))) {
		chart, isYAML := strings.CutSuffix(path.Base(file), ".yaml")
		if !isYAML {
			s.Notes = append(s.Notes, file+" has no effect, since its name is not CHART.yaml; rename it")
			continue
		}
		own, err := site.ReadClosed(m, file)
		var v Values
		if err == nil {
			v, err = Parse(own.Text)
		}
		if err != nil {
			s.Problems[chart] = fmt.Errorf("%s: %w", file, err)
			continue
		}
		s.Set[chart], s.own[chart] = v, own
	}
	return s
}

// Read returns the values of the last edit, on whichever control plane it was made. It changes nothing.
func Read(ctx context.Context, m *machine.Machine, store edits.Store) (Site, error) {
	s := ReadFiles(m)
	index, err := store.Index(ctx)
	if err != nil {
		return s, err
	}
	removed, err := removedFiles(m)
	if err != nil {
		return s, err
	}
	for _, name := range slices.Sorted(maps.Keys(index.Files)) {
		chart, record := strings.TrimSuffix(path.Base(name), ".yaml"), index.Files[name]
		if name != site.StoredName(File(chart)) {
			continue
		}
		own := s.own[chart]
		if own != nil || slices.Contains(removed, chart) {
			record = record.With(store.Node, own, m.Clock.Now())
		}
		if own != nil && record.Digest == edits.Digest(own.Text) {
			continue
		}
		if own != nil {
			s.Notes = append(s.Notes, File(chart)+" is "+record.Overruled())
		}
		text, err := store.Text(ctx, record)
		if err == nil {
			s.Set[chart], err = Parse(text)
		}
		if err != nil {
			return s, fmt.Errorf("the site's values for %s: %w", chart, err)
		}
	}
	return s, nil
}

// Save tells the cluster of this node's files. Those of the named charts were just saved, and win whatever the clocks say.
func Save(ctx context.Context, m *machine.Machine, store edits.Store, justSaved ...string) error {
	s := ReadFiles(m)
	removed, err := removedFiles(m)
	if err != nil {
		return err
	}
	for _, chart := range slices.Concat(slices.Sorted(maps.Keys(s.own)), removed) {
		own := s.own[chart]
		if own != nil {
			own.JustSaved = slices.Contains(justSaved, chart)
		}
		_, reportErr := store.Report(ctx, site.StoredName(File(chart)), own)
		err = errors.Join(err, reportErr)
	}
	if err != nil || len(s.own)+len(removed) == 0 {
		return err
	}
	return state.SavedValues.Upsert(m, func(charts []string) []string {
		charts = slices.DeleteFunc(charts, func(chart string) bool { return slices.Contains(removed, chart) })
		return state.Union(charts, slices.Sorted(maps.Keys(s.own))...)
	})
}

// removedFiles lists the charts whose file this node had since it booted, and has no more. A file that was
// missing all along is no edit: the machine may be a new one with an old name, or a disk may not be mounted.
func removedFiles(m *machine.Machine) ([]string, error) {
	saved, err := state.SavedValues.Read(m)
	return slices.DeleteFunc(saved, func(chart string) bool { return m.Exists(File(chart)) || !m.Exists(Dir) }), err
}
