package importflags

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// YAML returns the spec's args key, with each decision as a comment above its result.
func (r *Result) YAML() string {
	var out strings.Builder
	if len(r.Args) == 0 {
		out.WriteString("args: {}\n")
	} else {
		out.WriteString("args:\n")
	}
	current := ""
	for _, d := range r.Decisions {
		if d.Component != current {
			current = d.Component
			if len(r.Args[current]) == 0 {
				fmt.Fprintf(&out, "  # %s needs no flags:\n", current)
			} else {
				fmt.Fprintf(&out, "  %s:\n", current)
			}
		}
		comment := fmt.Sprintf("%s %s: %s", d.Outcome, d.Flag, d.Why)
		fmt.Fprintf(&out, "    # %s\n", oneLine(comment))
		if d.KubeEnv != "" {
			fmt.Fprintf(&out, "    #   in kube-env:  %s\n", oneLine(d.KubeEnv))
		}
		for _, word := range d.Args {
			// Go's escapes are a subset of YAML's.
			if oneLine(word) != word || strings.ContainsAny(word, " #") || strings.HasSuffix(word, ":") {
				word = strconv.Quote(word)
			}
			fmt.Fprintf(&out, "    - %s\n", word)
		}
	}
	return out.String()
}

// oneLine keeps text from ending its comment.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
