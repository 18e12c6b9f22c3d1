package unitfile

import (
	"fmt"
	"regexp"
	"strings"
)

// assignment also takes a shell's "export", since init scripts source the same files.
var assignment = regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?([A-Za-z_][A-Za-z0-9_]*)[ \t]*=[ \t]*`)

// ParseEnvironment returns an environment file's variables, in order. Like systemd, it expands
// nothing, and skips lines that are not assignments.
func ParseEnvironment(text string) ([]Setting, error) {
	var settings []Setting
	for line := 1; text != ""; {
		first, rest, _ := strings.Cut(text, "\n")
		if match := assignment.FindStringSubmatch(first); match != nil {
			value, after, closed := readValue(text[len(match[0]):])
			if !closed {
				return nil, fmt.Errorf("line %d: the quote in the value of %s is never closed", line, match[1])
			}
			settings, rest = append(settings, Setting{Key: match[1], Value: value}), after
		}
		line += strings.Count(text[:len(text)-len(rest)], "\n")
		text = rest
	}
	return settings, nil
}

// readValue reads up to the end of a line that is neither quoted nor continued.
func readValue(text string) (value, rest string, closed bool) {
	var out []byte
	var quote byte
	// A quote opens only at the start, or after another quoted part. White space at the end is dropped.
	bare, kept, i := false, 0, 0
	for ; i < len(text) && (quote != 0 || text[i] != '\n'); i++ {
		c := text[i]
		space := quote == 0 && (c == ' ' || c == '\t')
		switch {
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && !bare && (c == '"' || c == '\''):
			quote = c
		case space && !bare:
		case quote == 0 && !bare && c == '#' && i > 0:
			// A comment to a shell, and to the file's author, though not to systemd.
			_, rest, _ = strings.Cut(text[i:], "\n")
			return string(out), rest, true
		case c == '\\' && i+1 < len(text) && (quote == 0 || quote == '"' && strings.IndexByte("\"\\`$\n", text[i+1]) >= 0):
			if i++; text[i] != '\n' {
				out = append(out, text[i])
			}
			bare = quote == 0
		default:
			out, bare = append(out, c), quote == 0
		}
		if !space {
			kept = len(out)
		}
	}
	return string(out[:kept]), text[min(i+1, len(text)):], quote == 0
}
