package unitfile

import (
	"regexp"
	"strconv"
	"strings"
)

// Words splits the value of a directive such as ExecStart= or Environment=.
func Words(value string) []string {
	words := split(value, true)
	for i, word := range words {
		words[i] = strings.ReplaceAll(word, "%%", "%")
	}
	return words
}

// VariableWords splits a variable's value as $NAME does in a command line.
func VariableWords(value string) []string { return split(value, false) }

func split(text string, cEscapes bool) []string {
	var words []string
	var word []byte
	var quote byte
	started := false
	for text != "" {
		c, size := text[0], 1
		switch {
		case !started && loneSemicolon(text):
			word, started, size = []byte{';'}, true, 2
		case c == '\\' && len(text) > 1:
			var unescaped string
			unescaped, size = unescape(text, cEscapes)
			word, started = append(word, unescaped...), true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, started = c, true
		case quote != 0 || strings.IndexByte(" \t\r\n", c) < 0:
			word, started = append(word, c), true
		case started:
			words, word, started = append(words, string(word)), nil, false
		}
		text = text[size:]
	}
	if started {
		words = append(words, string(word))
	}
	return words
}

// loneSemicolon reports whether the next word is \;, which is no escape within a longer one.
func loneSemicolon(text string) bool {
	rest, found := strings.CutPrefix(text, `\;`)
	return found && (rest == "" || rest[0] == ' ' || rest[0] == '\t')
}

// unescape reads the escape at the start of text, and returns its meaning and its length.
func unescape(text string, cEscapes bool) (string, int) {
	if !cEscapes || text[1] == '"' || text[1] == '\'' {
		return text[1:2], 2
	}
	if text[1] == 's' {
		return " ", 2
	}
	r, multibyte, rest, err := strconv.UnquoteChar(text, 0)
	switch {
	case err != nil || r == 0:
		return text[:2], 2
	case multibyte:
		return string(r), len(text) - len(rest)
	}
	return string([]byte{byte(r)}), len(text) - len(rest)
}

var (
	wholeWord  = regexp.MustCompile(`^\$([A-Za-z_][A-Za-z0-9_]*)$`)
	withinWord = regexp.MustCompile(`\$\$|\$\{([A-Za-z_][A-Za-z0-9_]*)\}`)
)

// Expand replaces the variables in a command line: $NAME, as a word of its own, by the variable's
// words, and ${NAME} by its text.
func Expand(words []string, lookup func(name string) string) []string {
	var expanded []string
	for _, word := range words {
		if match := wholeWord.FindStringSubmatch(word); match != nil {
			expanded = append(expanded, VariableWords(lookup(match[1]))...)
			continue
		}
		expanded = append(expanded, withinWord.ReplaceAllStringFunc(word, func(reference string) string {
			if reference == "$$" {
				return "$"
			}
			return lookup(reference[2 : len(reference)-1])
		}))
	}
	return expanded
}
