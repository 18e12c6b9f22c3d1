package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/release/trust"
	"hyperpack/internal/node/state"
)

// Step is one release on the way from the installed one to the newest that was named.
type Step struct {
	// Files has one for each architecture. The machine's own is first, if it was named.
	Files []Opened
	// Policy takes the files, and Next holds once their release is in use.
	Policy, Next trust.Policy
}

// Name returns that of the step's release.
func (s Step) Name() string { return s.Files[0].Release.Name() }

// OpenAll verifies each source. A file may be signed by a key that another of them hands over to, so the files are
// authentic only once Chain has put them in order. The caller closes them, even after an error.
// A download goes to scratch, an existing folder, and takes no room once the file is closed.
func OpenAll(ctx context.Context, sources []Source, scratch string) (opened []Opened, _ error) {
	var waiting []Opened
	for _, source := range sources {
		file, err := source.fetch(ctx, scratch)
		if err != nil {
			return waiting, err
		}
		waiting = append(waiting, Opened{File: file, Source: source})
	}
	known := slices.Clone(sources[0].Keys)
	for len(waiting) > 0 {
		var refused []Opened
		var refusal error
		for i, file := range waiting {
			source := file.Source
			source.Keys = known
			file, err := source.authenticate(ctx, file.File)
			if errors.As(err, new(claimError)) {
				refused, refusal = append(refused, waiting[i]), err
				continue
			} else if err != nil {
				return slices.Concat(opened, refused, waiting[i:]), err
			}
			if file.Source = waiting[i].Source; len(known) > 0 {
				known = known.With(file.Next.Keys...)
			}
			opened = append(opened, file)
		}
		if len(refused) == len(waiting) {
			return append(opened, refused...), refusal
		}
		waiting = refused
	}
	return opened, nil
}

// Chain puts files in order, and leaves out the releases that the machine has passed. The release in use stays, since
// an earlier run may have been stopped there. installed has that release and then the previous one, if there are any.
// Whether a node can take the first step is for that node to say.
func Chain(ctx context.Context, files []Opened, arch string, installed []*installtree.Description) ([]Step, error) {
	columns, err := sortByArch(files, arch)
	if err != nil {
		return nil, err
	}
	start, err := firstAhead(columns[0], installed)
	if err != nil {
		return nil, err
	}
	var steps []Step
	var digests []string
	source := files[0].Source
	// The operator's keys begin a new history, which leads through every file.
	anew, earlier := !source.Remembered, source.Releases
	if anew {
		source.Releases = nil
	}
	for i := range columns[0] {
		step := Step{Policy: source.Policy}
		for _, column := range columns {
			for j := range column[i].files {
				file := &column[i].files[j]
				if err := file.admit(ctx, source); err != nil {
					return nil, err
				}
				digests = append(digests, file.SHA256)
			}
			step.Files = append(step.Files, choose(column, i, installed))
			if i > start {
				if err := checkLink(column[start:i], step.Files[len(step.Files)-1], installed); err != nil {
					return nil, err
				}
			}
		}
		if i < start && !anew {
			continue
		}
		// The same command must work again, even if this release retires the key of an earlier file.
		if step.Next = NextPolicy(step.Files); len(step.Next.Keys) > 0 && len(digests) > len(columns) {
			step.Next.Files = state.Union(step.Next.Files, digests...)
		}
		// From here on it is as if each release were installed by a command of its own.
		source.Policy, source.Remembered, source.Vouched = step.Next, true, false
		if step.Next.Releases = state.Union(step.Next.Releases, earlier...); i >= start {
			steps = append(steps, step)
		}
	}
	return steps, nil
}

// sortByArch returns the sorted releases of each architecture, with those of arch first.
func sortByArch(files []Opened, arch string) (columns [][]target, _ error) {
	arches := []string{arch}
	for _, file := range files {
		if !slices.Contains(arches, file.Platform().Arch) {
			arches = append(arches, file.Platform().Arch)
		}
	}
	for _, arch := range arches {
		column, err := sortTargets(slices.DeleteFunc(slices.Clone(files), func(file Opened) bool { return file.Platform().Arch != arch }))
		if err != nil {
			return nil, err
		} else if len(column) > 0 {
			columns = append(columns, column)
		}
	}
	for _, column := range columns[1:] {
		if own, other := names(columns[0]), names(column); !slices.Equal(own, other) {
			return nil, fmt.Errorf("the files for %s are of %q, and those for %s of %q; name each release's files, one for each architecture",
				columns[0][0].Platform().Arch, own, column[0].Platform().Arch, other)
		}
	}
	return columns, nil
}

func names(column []target) (list []string) {
	for _, t := range column {
		list = append(list, t.Release.Name())
	}
	return list
}

// firstAhead returns the position of the first release that the machine has not passed. One release alone may be any.
func firstAhead(column []target, installed []*installtree.Description) (int, error) {
	if len(column) == 1 || len(installed) == 0 {
		return 0, nil
	}
	current := installed[0]
	if i := slices.IndexFunc(column, func(t target) bool { return t.ID == current.ID }); i >= 0 {
		return i, nil
	}
	i := slices.IndexFunc(column, func(t target) bool {
		return t.hasDeltaFrom(current.ID) || compareReleases(t.Release, current.Release) >= 0
	})
	if i < 0 {
		return 0, fmt.Errorf("this node has %s, which is newer than all of %q; to go back, name only the release that you want",
			current.Release.Name(), names(column))
	}
	return i, nil
}

// choose returns the file that is surest to work: a whole bundle, or else a delta from the nearest release.
func choose(column []target, i int, installed []*installtree.Description) Opened {
	rank := func(file Opened) int {
		return slices.Index([]bool{
			file.Delta == nil,
			i > 0 && file.BaseID() == column[i-1].ID,
			slices.ContainsFunc(installed, func(have *installtree.Description) bool { return startsFrom(file, have) }),
			true,
		}, true)
	}
	return slices.MinFunc(column[i].files, func(a, b Opened) int { return rank(a) - rank(b) })
}

// startsFrom goes by the name for another architecture, whose IDs this machine does not know.
func startsFrom(file Opened, have *installtree.Description) bool {
	return file.Delta != nil &&
		(file.BaseID() == have.ID || file.Platform().Arch != have.Platform().Arch && file.Delta.From.Name == have.Release.Name())
}

// checkLink refuses a delta whose base would be neither the current nor the previous release after the earlier steps.
func checkLink(earlier []target, file Opened, installed []*installtree.Description) error {
	slots := slices.Clone(installed[:min(len(installed), 1)])
	for _, t := range earlier {
		slots = append(slots, &t.Description)
	}
	if file.Delta == nil || slices.ContainsFunc(slots[max(len(slots)-2, 0):], func(have *installtree.Description) bool { return startsFrom(file, have) }) {
		return nil
	}
	return fmt.Errorf("nothing was changed: %s needs %s, and the other files end at %s; also name the file that leads from there",
		file.Source, file.Delta.From, earlier[len(earlier)-1].Release.Name())
}
