package verify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// maxProblems is the most that are kept for one file.
const maxProblems = 50

// Signature is what is known of SHA256SUMS.sig.
type Signature string

// The states of a signature.
const (
	Valid     Signature = "valid"
	Invalid   Signature = "invalid"
	Absent    Signature = "absent"
	Unchecked Signature = "unchecked"
)

// Report is the outcome of a check. The release is whole if there are no Problems.
type Report struct {
	Tag string `json:"tag"`
	// Files counts the files and links that the release lists.
	Files     int       `json:"files"`
	Signature Signature `json:"signature"`
	Problems  []Problem `json:"problems"`
	// Notes name what was left unchecked, such as files that are no part of the release.
	Notes []string `json:"notes"`
}

// Problem is one thing that is wrong.
type Problem struct {
	// File is a path in the release folder.
	File string `json:"file"`
	// Entry is a path inside File, if that is an archive.
	Entry   string `json:"entry,omitempty"`
	Message string `json:"message"`
}

func (p Problem) String() string {
	if p.Entry == "" {
		return p.File + ": " + p.Message
	}
	return p.File + ": " + p.Entry + ": " + p.Message
}

// WrongFiles returns the files that have problems, sorted.
func (r *Report) WrongFiles() []string {
	var files []string
	for _, problem := range r.Problems {
		files = append(files, problem.File)
	}
	return slices.Compact(files)
}

func (v *verifier) fail(file, entry, format string, args ...any) {
	v.mu.Lock()
	defer v.mu.Unlock()
	problem := Problem{printable(file), printable(entry), printable(fmt.Sprintf(format, args...))}
	if v.counts[file] > maxProblems || v.counts[file] > 0 && slices.Contains(v.report.Problems, problem) {
		return
	}
	if v.counts[file]++; v.counts[file] > maxProblems {
		problem.Entry, problem.Message = "", fmt.Sprintf("only the first %d of its problems are listed", maxProblems)
	}
	v.report.Problems = append(v.report.Problems, problem)
}

func (v *verifier) note(format string, args ...any) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.report.Notes = append(v.report.Notes, printable(fmt.Sprintf(format, args...)))
}

// printable keeps a release's names from writing lines of their own, or steering a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, fmt.Sprintf("%.1000s", text))
}

func (v *verifier) finishReport() {
	slices.SortFunc(v.report.Problems, func(a, b Problem) int {
		return cmp.Or(strings.Compare(a.File, b.File), strings.Compare(a.Entry, b.Entry), strings.Compare(a.Message, b.Message))
	})
	slices.Sort(v.report.Notes)
}
