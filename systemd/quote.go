package systemd

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// CheckText reports why systemd could not pass text on to a process, if it could not.
func CheckText(text string) error {
	refused := func(r rune) bool { return r == 0 || unicode.Is(unicode.Noncharacter_Code_Point, r) }
	if !utf8.ValidString(text) || strings.ContainsFunc(text, refused) {
		return fmt.Errorf("%q holds a NUL or bytes that are not UTF-8 text, which systemd cannot pass on; remove them", text)
	}
	return nil
}

func checkVariable(name string, values ...string) error {
	if !isName(name) {
		return fmt.Errorf("%q is not the name of a variable; use letters, digits and underscores", name)
	}
	for _, value := range values {
		if err := CheckText(value); err != nil {
			return err
		}
	}
	return nil
}

func isAlphanumeric(r rune) bool {
	return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

func isName(text string) bool {
	return text != "" && !unicode.IsDigit(rune(text[0])) &&
		!strings.ContainsFunc(text, func(r rune) bool { return !isAlphanumeric(r) && r != '_' })
}

// isBare reports whether a word means itself, to systemd and to a shell, without quotes.
func isBare(word string) bool {
	return word != "" && !strings.ContainsFunc(word, func(r rune) bool {
		return !isAlphanumeric(r) && !strings.ContainsRune("-_=/.,:@+", r)
	})
}

// escapeDirective escapes text for double quotes in a unit, where C escapes and specifiers apply.
func escapeDirective(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			out.WriteString(`\` + string(r))
		case r == '%':
			out.WriteString("%%")
		case r < ' ' || r == 0x7f:
			fmt.Fprintf(&out, `\x%02x`, r)
		case r == '\ufeff':
			out.WriteString(`\ufeff`)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// escapeQuoted escapes text for double quotes in an environment file, in an expanded variable and
// in a shell. None of them has C escapes, and all keep a quoted line break.
func escapeQuoted(text string) string {
	return strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(text)
}

// wordLines quotes each word for the splitting of a variable, escapes it for the file that sets the
// variable, and gives it a continuation line of its own.
func wordLines(words []string, escape func(string) string) string {
	var lines []string
	for _, word := range words {
		if !isBare(word) {
			word = `"` + escapeQuoted(word) + `"`
		}
		lines = append(lines, escape(word))
	}
	return strings.Join(lines, " \\\n  ")
}

func comment(text string) string {
	var out strings.Builder
	for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' || r == 0 }) {
		// Before version 254 a backslash continued a comment, which would swallow the next line.
		out.WriteString("# " + strings.TrimRight(line, "\\ \t") + "\n")
	}
	return out.String()
}
