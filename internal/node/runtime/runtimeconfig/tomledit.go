package runtimeconfig

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// key is the path to a table or a value in a TOML file.
type key []string

func (k key) with(more ...string) key { return slices.Concat(k, more) }

// document is a parsed file. It is untyped, since an edit must keep what we know nothing of.
type document map[string]any

func (d document) get(k key) any {
	var value any = map[string]any(d)
	for _, name := range k {
		table, _ := value.(map[string]any)
		value = table[name]
	}
	return value
}

func (d document) has(k key) bool { return d.get(k) != nil }

func (d document) set(k key, value any) error {
	table := map[string]any(d)
	for _, name := range k[:len(k)-1] {
		if _, present := table[name]; !present {
			table[name] = map[string]any{}
		}
		var isTable bool
		if table, isTable = table[name].(map[string]any); !isTable {
			return fmt.Errorf("%s is not a table", name)
		}
	}
	table[k[len(k)-1]] = value
	return nil
}

func parse(text string) (document, error) {
	parsed := map[string]any{}
	err := toml.Unmarshal([]byte(strings.TrimPrefix(text, byteOrderMark)), &parsed)
	if syntax := (*toml.DecodeError)(nil); errors.As(err, &syntax) {
		line, _ := syntax.Position()
		return nil, fmt.Errorf("line %d: %w", line, err)
	}
	return parsed, err
}

const byteOrderMark = "\ufeff"

// withValue sets a string or a bool in a TOML file. It edits the text, since an encoder would drop
// the operator's comments, and parses the result to prove that nothing else changed.
func withValue(text string, k key, value any) (string, error) {
	want, err := parse(text)
	if err != nil || want.get(k) == value {
		return text, err
	}
	if err := want.set(k, value); err != nil {
		return "", err
	}
	body := strings.TrimPrefix(text, byteOrderMark)
	text = strings.TrimSuffix(text, body) + setInTable(body, k[:len(k)-1], k[len(k)-1], value)
	if got, err := parse(text); err != nil || !reflect.DeepEqual(got, want) {
		return "", errors.New("it is laid out in a way that hyperkube cannot edit safely")
	}
	return text, nil
}

func setInTable(config string, table []string, name string, value any) string {
	newline := "\n"
	if strings.Contains(config, "\r\n") {
		newline = "\r\n"
	}
	var patterns, names []string
	for _, name := range table {
		patterns = append(patterns, `\s*["']?`+regexp.QuoteMeta(name)+`["']?\s*`)
		if strings.Contains(name, ".") {
			name = `"` + name + `"`
		}
		names = append(names, name)
	}
	header := regexp.MustCompile(`^\s*\[` + strings.Join(patterns, `\.`) + `\]`)
	assignment := regexp.MustCompile(`^\s*["']?` + name + `["']?\s*=`)
	line := fmt.Sprintf("%s = %#v", name, value)

	lines := strings.Split(strings.TrimSuffix(config, newline), newline)
	start := slices.IndexFunc(lines, header.MatchString)
	if start < 0 {
		lines = append(lines, "", "["+strings.Join(names, ".")+"]")
		start = len(lines) - 1
	}
	for i := start + 1; i < len(lines) && !strings.HasPrefix(strings.TrimSpace(lines[i]), "["); i++ {
		if assignment.MatchString(lines[i]) {
			lines[i] = indentOf(lines[i]) + line
			return strings.Join(lines, newline) + newline
		}
	}
	return strings.Join(slices.Insert(lines, start+1, indentOf(lines[start])+"  "+line), newline) + newline
}

func indentOf(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }
