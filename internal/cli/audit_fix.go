package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"hyperpack/internal/pack/lock"
	"hyperpack/internal/pack/spec"
	"hyperpack/internal/tools/audit"
	"hyperpack/internal/tools/audit/fix"
	"hyperpack/internal/tools/audit/vulndb"
	"hyperpack/release"
)

// fixSpec finds the raises, writes them into the spec, and locks. If the lock fails, the spec is as it was.
func fixSpec(cmd *cobra.Command, inputs *release.Inputs, report *audit.Report, db *vulndb.DB) (*fix.Plan, error) {
	return withProgress(cmd, func(reporter release.Reporter) (*fix.Plan, error) {
		if err := completeInputs(inputs, reporter); err != nil {
			return nil, err
		}
		s, _, err := lock.WithSpec(inputs.SpecFile, false)
		if err != nil {
			return nil, err
		}
		try := func(ctx context.Context, trial release.Trial) error { return release.Try(ctx, *inputs, trial) }
		plan, err := fix.Find(cmd.Context(), fix.Options{Report: report, DB: db, Spec: s, Try: try, Progress: reporter})
		if err != nil {
			return nil, err
		}
		raises := slices.DeleteFunc(slices.Clone(plan.Raises), func(r fix.Raise) bool { return r.InSpec })
		if len(raises) == 0 {
			return plan, nil
		}
		undo, err := editSpec(cmp.Or(inputs.SpecFile, spec.FileName), raises)
		if err != nil {
			return nil, err
		}
		if _, err := release.Lock(cmd.Context(), *inputs, false); err != nil {
			return nil, errors.Join(err, undo())
		}
		if s.Suffix == "" {
			reporter.Notef("The spec now has `suffix: %s`, since the binary is no longer upstream's. Put your own mark there.", fix.Suffix)
		} else if s.Version() == report.Version {
			reporter.Notef("Give the spec a new suffix before you build: %s is the version of the release that was audited.", report.Version)
		}
		return plan, nil
	})
}

func editSpec(file string, raises []fix.Raise) (undo func() error, _ error) {
	before, readErr := os.ReadFile(file)
	if readErr != nil && !errors.Is(readErr, fs.ErrNotExist) {
		return nil, readErr
	}
	after, err := fix.Edit(before, filepath.Dir(file), raises)
	if err != nil {
		return nil, err
	}
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	return func() error {
		if readErr != nil {
			return os.Remove(file)
		}
		return renameio.WriteFile(file, before, 0o644)
	}, renameio.WriteFile(file, after, 0o644)
}
