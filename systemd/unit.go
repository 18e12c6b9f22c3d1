// Package systemd writes units and environment files in which any text stays text.
//
// A command line, an Environment= setting, an environment file and an expanded $VARIABLE each have
// their own quoting rules. The functions here take plain strings and apply the right ones.
package systemd

import (
	"fmt"
	"strings"
)

// Unit is a unit file or a drop-in. Sections without settings are left out.
type Unit struct {
	// Comment opens the file, and may have several lines.
	Comment string
	Unit    []Setting
	Service []Setting
	Path    []Setting
	Timer   []Setting
	Install []Setting
}

// Setting is one directive. Set, Exec, Environment and EnvironmentWords make them.
type Setting struct {
	key, value string
	err        error
}

// Set returns a directive whose value systemd takes as it is, such as Description= or After=.
// A "%" is not a specifier. Such values have no quoting, so Encode refuses one that spans lines.
func Set(key, value string) Setting {
	err := CheckText(value)
	if strings.ContainsAny(value, "\r\n") || strings.HasSuffix(strings.TrimRight(value, " \t"), `\`) {
		err = fmt.Errorf("%q would continue on another line; remove the line break or the last backslash", value)
	}
	escaped := strings.ReplaceAll(value, "%", "%%")
	// A last "%" means itself in every directive, while those such as CPUQuota= refuse "%%".
	return Setting{key, strings.TrimSuffix(escaped, "%"), err}
}

// Exec returns a directive such as ExecStart= that runs exactly argv, followed by the words of each
// named variable.
func Exec(key string, argv []string, variables ...string) Setting {
	if len(argv) == 0 || !strings.HasPrefix(argv[0], "/") || !isBare(argv[0]) {
		return Setting{key: key, err: fmt.Errorf("the command %q must start with a plain absolute path", argv)}
	}
	var words []string
	for _, arg := range argv {
		if err := CheckText(arg); err != nil {
			return Setting{key: key, err: err}
		}
		if !isBare(arg) {
			arg = `"` + escapeDirective(strings.ReplaceAll(arg, "$", "$$")) + `"`
		}
		words = append(words, arg)
	}
	for _, name := range variables {
		if err := checkVariable(name); err != nil {
			return Setting{key: key, err: err}
		}
		words = append(words, "$"+name)
	}
	return Setting{key: key, value: strings.Join(words, " ")}
}

// Environment returns the Environment= directive that sets a variable to exactly value.
func Environment(name, value string) Setting {
	return Setting{"Environment", `"` + name + "=" + escapeDirective(value) + `"`, checkVariable(name, value)}
}

// EnvironmentWords returns the Environment= directive after which $name, in a command line, expands
// to exactly these words.
func EnvironmentWords(name string, words []string) Setting {
	return Setting{"Environment", `"` + name + "=" + wordLines(words, escapeDirective) + `"`, checkVariable(name, words...)}
}

// Encode returns the unit as a file holds it.
func (u Unit) Encode() ([]byte, error) {
	var blocks []string
	if u.Comment != "" {
		blocks = append(blocks, comment(u.Comment))
	}
	for _, section := range []struct {
		name     string
		settings []Setting
	}{{"Unit", u.Unit}, {"Service", u.Service}, {"Path", u.Path}, {"Timer", u.Timer}, {"Install", u.Install}} {
		if len(section.settings) == 0 {
			continue
		}
		block := "[" + section.name + "]\n"
		for _, setting := range section.settings {
			if !isName(setting.key) {
				return nil, fmt.Errorf("[%s]: %q is not the name of a directive", section.name, setting.key)
			}
			if setting.err != nil {
				return nil, fmt.Errorf("[%s] %s: %w", section.name, setting.key, setting.err)
			}
			block += setting.key + "=" + setting.value + "\n"
		}
		blocks = append(blocks, block)
	}
	return []byte(strings.Join(blocks, "\n")), nil
}

// WordsFile returns an environment file after which $name, in a command line, expands to exactly
// these words. A POSIX shell that sources the file gets the same words from: eval "set -- $name".
func WordsFile(heading, name string, words []string) ([]byte, error) {
	if err := checkVariable(name, words...); err != nil {
		return nil, err
	}
	return []byte(comment(heading) + name + `="` + wordLines(words, escapeQuoted) + "\"\n"), nil
}
