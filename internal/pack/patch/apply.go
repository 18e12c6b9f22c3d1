package patch

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// ErrApplied marks an edit whose result is there already.
var ErrApplied = errors.New("is already applied")

// Tree is a repository with edits laid over it.
type Tree struct {
	// Base reads a file as it was before any edit.
	Base func(path string) ([]byte, error)
	// Changed holds the files that edits wrote, and nil for those that they removed.
	Changed map[string][]byte
}

// Read returns a file as it now is, and nil if there is none.
func (t *Tree) Read(path string) ([]byte, error) {
	if data, changed := t.Changed[path]; changed || path == "" {
		return data, nil
	}
	data, err := t.Base(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return append([]byte{}, data...), err
}

// Apply makes an edit, or leaves the tree as it was. Its error names the file and the hunk.
func (t *Tree) Apply(e Edit) error {
	if err := t.apply(e); err != nil {
		return fmt.Errorf("%s: %w", cmp.Or(e.New, e.Old), err)
	}
	return nil
}

func (t *Tree) apply(e Edit) error {
	const typeBits, regular = 0o170000, 0o100000
	if kind := e.file.NewMode & typeBits; e.New != "" && (e.file.IsBinary || (kind != 0 && kind != regular)) {
		return errors.New("binary data, links and submodules cannot be patched; put the module in a folder, under modules")
	}
	old, err1 := t.Read(e.Old)
	target, err2 := t.Read(e.New)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	switch {
	case e.Old != "" && old == nil && (e.New == "" || target != nil):
		return fmt.Errorf("the removal of %s %w", e.Old, ErrApplied)
	case e.Old != "" && old == nil:
		return fmt.Errorf("it does not apply, since there is no file %s", e.Old)
	}
	result, err := e.applyHunks(string(old))
	switch {
	case err != nil:
		return err
	case e.New == "" && result != "" && len(e.hunkLines) > 0:
		return errors.New("it does not apply, since the file holds more than the patch deletes")
	case e.New != e.Old && target != nil && string(target) == result:
		return fmt.Errorf("the new file %w", ErrApplied)
	case e.New != e.Old && target != nil:
		return errors.New("it does not apply, since the file to be made exists, with other content")
	}
	if t.Changed == nil {
		t.Changed = map[string][]byte{}
	}
	for _, path := range e.Paths() {
		t.Changed[path] = nil
	}
	if e.New != "" {
		t.Changed[e.New] = append([]byte{}, result...)
	}
	return nil
}

// ChangesContent reports whether the edit is more than a change of mode.
func (e Edit) ChangesContent() bool { return e.Old != e.New || len(e.hunkLines) > 0 || e.file.IsBinary }

// applyHunks puts each hunk where all its lines match, nearest to where it says. There is no fuzz:
// a fix whose surroundings have changed needs a person's eye.
func (e Edit) applyHunks(text string) (string, error) {
	lines := slices.Collect(strings.Lines(text))
	var out strings.Builder
	done, offset := 0, 0
	for i, hunk := range e.file.TextFragments {
		before, after := sides(hunk)
		stated := int(min(hunk.OldPosition, 1<<30)) - min(1, len(before))
		search := search{lines: lines, from: done, near: max(done, min(stated+offset, len(lines))), hunk: hunk, equal: sameLine}
		at, found := search.find(before)
		name := fmt.Sprintf("hunk %d (line %d of the patch)", i+1, e.hunkLines[i])
		if len(before) == 0 && len(lines) > 0 {
			return "", fmt.Errorf("%s has no context to find its place by; make the patch again without -U0", name)
		}
		// Similar code further off must not receive a fix that is in its place already.
		there, applied := search.find(after)
		if applied && len(after) > 0 && (!found || search.distance(there) < search.distance(at)) {
			return "", fmt.Errorf("%s %w", name, ErrApplied)
		} else if !found {
			return "", fmt.Errorf("%s does not apply: %s", name, search.explain(before))
		}
		out.WriteString(strings.Join(lines[done:at], ""))
		old := at
		for _, line := range hunk.Lines {
			if line.Op == gitdiff.OpAdd {
				out.WriteString(line.Line)
				continue
			} else if line.Op == gitdiff.OpContext {
				out.WriteString(lines[old])
			}
			old++
		}
		done, offset = old, at-stated
	}
	return out.String() + strings.Join(lines[done:], ""), nil
}

// sides returns a hunk's lines as they are before it and after it.
func sides(hunk *gitdiff.TextFragment) (before, after []string) {
	for _, line := range hunk.Lines {
		if line.Old() {
			before = append(before, line.Line)
		}
		if line.New() {
			after = append(after, line.Line)
		}
	}
	return before, after
}

// sameLine allows for a file with CRLF, since the patch has lost its own.
func sameLine(inFile, inPatch string) bool {
	if bare, crlf := strings.CutSuffix(inFile, "\r\n"); crlf {
		return bare+"\n" == inPatch
	}
	return inFile == inPatch
}

// search looks for one side of a hunk in lines[from:].
type search struct {
	lines      []string
	from, near int
	hunk       *gitdiff.TextFragment
	equal      func(inFile, inPatch string) bool
}

func (s search) distance(at int) int { return max(at-s.near, s.near-at) }

func (s search) find(side []string) (int, bool) {
	// Context on one side only means that the file ends, or starts, on the other.
	atEnd := s.hunk.TrailingContext == 0 && s.hunk.LeadingContext > 0
	atStart := s.hunk.LeadingContext == 0 && s.hunk.TrailingContext > 0 && s.hunk.OldPosition <= 1
	for distance := range len(s.lines) + 1 {
		for _, at := range [...]int{s.near + distance, s.near - distance} {
			end := at + len(side)
			if at >= s.from && end <= len(s.lines) && (!atEnd || end == len(s.lines)) && (!atStart || at == 0) &&
				slices.EqualFunc(s.lines[at:end], side, s.equal) {
				return at, true
			}
		}
	}
	return 0, false
}

// explain says why a side was not found.
func (s search) explain(side []string) string {
	s.equal = func(a, b string) bool { return slices.Equal(strings.Fields(a), strings.Fields(b)) }
	if _, found := s.find(side); found {
		return "its tabs and spaces differ from the file's, as after copying from a page or a mail"
	}
	for _, line := range side {
		if !slices.ContainsFunc(s.lines, func(have string) bool { return sameLine(have, line) }) {
			return fmt.Sprintf("the file has no line %.100q", strings.TrimSuffix(line, "\n"))
		}
	}
	return "the file has its lines, but not together in that place"
}

// Holds reports whether the tree's file reads as the edit would leave it.
func (t *Tree) Holds(e Edit) bool {
	data, err := t.Read(e.New)
	lines := slices.Collect(strings.Lines(string(data)))
	return err == nil && data != nil && !slices.ContainsFunc(e.file.TextFragments, func(hunk *gitdiff.TextFragment) bool {
		_, after := sides(hunk)
		_, found := search{lines: lines, hunk: hunk, equal: sameLine}.find(after)
		return !found
	})
}
