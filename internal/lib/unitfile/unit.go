// Package unitfile reads other people's systemd units and environment files, by systemd's rules.
package unitfile

import (
	"fmt"
	"strings"
)

// Setting is a directive of a unit, or a variable of an environment file.
type Setting struct {
	Section    string
	Key, Value string
}

// ParseUnit returns a unit's directives, in order. Unlike go-systemd's reader, it takes lines of any
// length, as systemd does, and skips comments within a continued line.
func ParseUnit(text string) ([]Setting, error) {
	var settings []Setting
	var joined strings.Builder
	section, start := "", 0
	for i, line := range strings.Split(text+"\n", "\n") {
		if trimmed := strings.TrimLeft(line, " \t"); strings.HasPrefix(trimmed, "#") || strings.HasPrefix(trimmed, ";") {
			continue
		}
		if joined.Len() == 0 {
			start = i + 1
		}
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			joined.WriteString(line[:len(line)-1] + " ")
			continue
		}
		line = strings.Trim(joined.String()+line, " \t")
		joined.Reset()
		key, value, assigns := strings.Cut(line, "=")
		switch {
		case line == "":
		case line[0] == '[' && line[len(line)-1] == ']':
			section = line[1 : len(line)-1]
		case assigns && section != "":
			settings = append(settings, Setting{section, strings.TrimRight(key, " \t"), strings.TrimLeft(value, " \t")})
		default:
			return nil, fmt.Errorf("line %d: this is not a [Section], or a Key=value inside one; "+
				"does the line before lack its backslash?", start)
		}
	}
	return settings, nil
}
