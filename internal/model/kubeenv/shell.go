package kubeenv

import (
	"slices"
	"strings"
)

// declarations may stand before an assignment, and change nothing here.
var declarations = []string{"export", "readonly", "declare", "typeset"}

// isShell reports whether the first line that says anything is shell style.
func isShell(text string) bool {
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) == 0 || fields[0][0] == '#' {
			continue
		}
		i := strings.IndexAny(line, "=:")
		return fields[0] == "set" || slices.Contains(declarations, fields[0]) || i >= 0 && line[i] == '='
	}
	return false
}

func isKey(text string) bool {
	return text != "" && (text[0] < '0' || text[0] > '9') &&
		strings.Trim(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_") == ""
}

// readShell reads assignments. Its errors never quote the file, which may hold a secret.
func readShell(text string) ([]assignment, error) {
	var assignments []assignment
	s := scanner{rest: text, line: 1}
	for s.rest != "" {
		words, err := s.command()
		if err != nil {
			return nil, err
		}
		// Shell options, as in "set -a", mean nothing to a file that is not run.
		if len(words) == 0 || words[0].text == "set" {
			continue
		}
		declared := slices.Contains(declarations, words[0].text)
		if declared {
			words = words[1:]
		}
		previous := ""
		for _, w := range words {
			key, value, assigns := strings.Cut(w.text, "=")
			switch {
			case assigns && isKey(key):
				assignments, previous = append(assignments, assignment{key: key, line: w.line, text: value}), key
			case previous != "":
				return nil, errorAt(w.line, `more text follows the value of %s; put a value that has spaces in quotes, right after the "=" (a kube-env is never executed)`, previous)
			case declared && (isKey(w.text) || strings.HasPrefix(w.text, "-")):
			default:
				return nil, errorAt(w.line, `this is not KEY=value, with no space before the "="; a kube-env is never executed, so it holds only settings and comments, all in one style`)
			}
		}
	}
	return assignments, nil
}

type word struct {
	text string
	line int
}

// scanner splits text by a POSIX shell's rules of quoting, and expands nothing.
type scanner struct {
	rest string
	line int
}

func (s *scanner) next() byte {
	c := s.rest[0]
	s.rest = s.rest[1:]
	if c == '\n' {
		s.line++
	}
	return c
}

// command returns the words up to the next line end or semicolon.
func (s *scanner) command() ([]word, error) {
	var words []word
	for s.rest != "" {
		switch c := s.rest[0]; {
		case c == '\n' || c == ';':
			s.next()
			return words, nil
		case c == ' ' || c == '\t':
			s.next()
		case strings.HasPrefix(s.rest, "\\\n"):
			s.next()
			s.next()
		case c == '#':
			for s.rest != "" && s.rest[0] != '\n' {
				s.next()
			}
		default:
			line := s.line
			text, err := s.word()
			if err != nil {
				return nil, err
			}
			words = append(words, word{text, line})
		}
	}
	return words, nil
}

func (s *scanner) word() (string, error) {
	var out strings.Builder
	var quote byte
	opened := 0
	for s.rest != "" && (quote != 0 || !strings.ContainsRune(" \t\n;", rune(s.rest[0]))) {
		switch c := s.next(); {
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, opened = c, s.line
		case quote == 0 && c == '$' && strings.HasPrefix(s.rest, "'"):
			return "", errorAt(s.line, "$'...' quoting is not read; use plain single or double quotes")
		case c == '\\' && s.rest != "" && (quote == 0 || quote == '"' && strings.ContainsRune("$`\"\\\n", rune(s.rest[0]))):
			if escaped := s.next(); escaped != '\n' {
				out.WriteByte(escaped)
			}
		default:
			out.WriteByte(c)
		}
	}
	if quote != 0 {
		return "", errorAt(opened, "the quote %c that opens here is never closed", quote)
	}
	return out.String(), nil
}
