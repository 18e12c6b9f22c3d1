// Package patch reads the patches that vendors write against the Kubernetes repository, and applies
// them to files in memory.
package patch

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Patch is one file of diffs, plain or as mails.
type Patch struct {
	Name string
	// SHA256 is of the text as UTF-8 with LF line ends.
	SHA256 string
	// InFolder says that the spec names its folder, and not the patch itself.
	InFolder bool
	// Edits is in the order in which they apply.
	Edits []Edit `json:"-"`
	// Fixes holds the IDs of advisories. It is left out of cache keys, since it changes no binary.
	Fixes []string `json:"-"`
	file  string
}

// Edit is a patch's change to one file.
type Edit struct {
	// Old and New are paths in the repository. Old is empty for a new file, and New for a deleted one.
	Old, New string
	file     *gitdiff.File
	// hunkLines holds the line of the patch on which each hunk starts.
	hunkLines []int
	// mail counts the mails before this edit's.
	mail int
}

// Paths returns the files that the edit writes or removes.
func (e Edit) Paths() []string {
	if e.Old == "" || e.Old == e.New || e.file.IsCopy {
		return []string{e.New}
	} else if e.New == "" {
		return []string{e.Old}
	}
	return []string{e.Old, e.New}
}

// Removes reports whether the edit takes this line out of its file.
func (e Edit) Removes(line string) bool {
	count := 0
	for _, hunk := range e.file.TextFragments {
		for _, l := range hunk.Lines {
			if l.Line == line+"\n" && l.Op == gitdiff.OpDelete {
				count++
			} else if l.Line == line+"\n" && l.Op == gitdiff.OpAdd {
				count--
			}
		}
	}
	return count > 0
}

// topFolders are those of the Kubernetes repository that can hold what is linked.
const topFolders = `(cmd|pkg|plugin|staging|third_party|vendor)/`

var (
	topFolder = regexp.MustCompile(`^` + topFolders)
	noPrefix  = regexp.MustCompile(`^diff --git ` + topFolders)
	mailStart = regexp.MustCompile(`^From [0-9a-f]{40,64} `)
	encoded   = regexp.MustCompile(`(?i)^Content-Transfer-Encoding: *(quoted-printable|base64)`)
)

// Parse reads a patch.
func Parse(name string, data []byte) (*Patch, error) {
	decoded, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	text := strings.TrimSuffix(strings.ReplaceAll(string(decoded), "\r\n", "\n"), "\r")
	if strings.Contains(text, "\r@@ -") {
		return nil, errors.New("its lines end in CR alone; save it with LF or CRLF")
	} else if !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	p := &Patch{Name: name, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(text)))}
	lines := strings.Split(text, "\n")
	if err := checkHeaders(lines); err != nil {
		return nil, err
	}
	// Binary data is never applied, so it is not inflated either.
	text = strings.ReplaceAll(text, "\nGIT binary patch\n", "\nBinary files differ\n")
	files, _, err := gitdiff.Parse(strings.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s; the patch is damaged or cut short, so make it again with `git diff` or `git format-patch`",
			strings.TrimPrefix(err.Error(), "gitdiff: "))
	} else if len(files) == 0 {
		return nil, errors.New("it holds no unified diff; make one with `git diff` or `git format-patch`")
	}
	plain := plainNames(lines)
	for _, file := range files {
		edit := Edit{file: file}
		if edit.Old, err = repositoryPath(file.OldName, plain); err != nil {
			return nil, err
		}
		if edit.New, err = repositoryPath(file.NewName, plain); err != nil {
			return nil, err
		}
		if file.IsNew {
			edit.Old = ""
		} else if file.IsDelete {
			edit.New = ""
		}
		if (edit.Old == "" && edit.New == "") || (file.IsCopy && (edit.Old == "" || edit.New == "")) {
			return nil, errors.New("a diff in it names no file")
		}
		p.Edits = append(p.Edits, edit)
	}
	if err := p.locateHunks(lines); err != nil {
		return nil, err
	}
	// A copy is made of a file as it was before its commit.
	after := map[bool]int{false: 1}
	slices.SortStableFunc(p.Edits, func(a, b Edit) int {
		return cmp.Or(a.mail-b.mail, after[a.file.IsCopy]-after[b.file.IsCopy])
	})
	return p, nil
}

// checkHeaders refuses what would parse, and mean something else.
func checkHeaders(lines []string) error {
	for i, line := range lines {
		switch {
		case encoded.MatchString(line):
			return fmt.Errorf("line %d: the mail is encoded for transport; "+
				"save it decoded, or make it again with `git format-patch`", i+1)
		case noPrefix.MatchString(line):
			return fmt.Errorf("line %d: the paths lack a/ and b/; make the patch again without --no-prefix", i+1)
		case strings.HasPrefix(line, "diff --cc "), strings.HasPrefix(line, "diff --combined "):
			return fmt.Errorf("line %d: this is a merge's combined diff; take the diff against one parent", i+1)
		}
	}
	return nil
}

// plainNames returns the names after --- and +++ as they are written. The parser strips a/ and b/
// only under a header of git's, so a name that it returns and that is among these still has its prefix.
func plainNames(lines []string) map[string]bool {
	names := map[string]bool{}
	for _, line := range lines {
		if strings.HasPrefix(line, "--- ") || strings.HasPrefix(line, "+++ ") {
			name, _, _ := strings.Cut(line[len("--- "):], "\t")
			names[strings.Trim(name, `"`)] = true
		}
	}
	return names
}

func repositoryPath(name string, plain map[string]bool) (string, error) {
	if name == "" {
		return "", nil
	}
	inside := name
	if _, rest, ok := strings.Cut(name, "/"); ok && plain[name] && !topFolder.MatchString(name) && !path.IsAbs(name) {
		inside = rest
	}
	if !fs.ValidPath(inside) || inside == "." || strings.Contains(inside, `\`) || strings.ContainsFunc(inside, unicode.IsControl) {
		return "", fmt.Errorf("%q is not a path inside the Kubernetes repository; make the patch from the repository's root", name)
	}
	return inside, nil
}

// locateHunks finds each hunk's line, and refuses a hunk that is longer than its header says. The
// parser takes the rest of one for a comment, which would drop part of a fix in silence.
func (p *Patch) locateHunks(lines []string) error {
	at, mail := 0, 0
	// advance moves to the next line that has one of the prefixes.
	advance := func(prefixes ...string) {
		for ; at < len(lines)-1; at++ {
			if mailStart.MatchString(lines[at]) {
				mail++
			} else if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(lines[at], prefix) }) {
				return
			}
		}
	}
	for i := range p.Edits {
		edit := &p.Edits[i]
		advance("diff --git ", "+++ ")
		at, edit.mail = min(at+1, len(lines)-1), mail
		for _, hunk := range edit.file.TextFragments {
			advance("@@ -")
			start := at + 1
			edit.hunkLines = append(edit.hunkLines, start)
			for left := len(hunk.Lines) + 1; at < len(lines)-1 && (left > 0 || strings.HasPrefix(lines[at], `\ `)); at++ {
				if !strings.HasPrefix(lines[at], `\ `) {
					left--
				}
			}
			// Two dashes start a file's header, a mail's signature or a MIME boundary.
			next := strings.TrimRight(lines[at], " ")
			if next != "" && strings.Contains("+- ", next[:1]) && !strings.HasPrefix(next, "--") {
				return fmt.Errorf("line %d: the hunk goes on past the lengths in its header on line %d; "+
					"a patch that was edited by hand must be made again", at+1, start)
			}
		}
	}
	return nil
}
