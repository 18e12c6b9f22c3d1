package fix

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/spec"
)

// Suffix is the mark that a spec gets if it has none, since modules needs one.
const Suffix = "fix.1"

const byteOrderMark = "\ufeff"

// Edit returns a spec's text with these raises. It changes only the lines of those modules, so comments and layout stay.
// dir is the spec's folder.
func Edit(data []byte, dir string, raises []Raise) ([]byte, error) {
	want, err := spec.Parse(data, dir)
	if err != nil {
		return nil, err
	}
	modules := map[string]compile.Override{}
	maps.Copy(modules, want.Changes.Modules)
	text, marked := strings.CutPrefix(string(data), byteOrderMark)
	if want.Suffix == "" {
		want.Suffix, text = Suffix, set(text, []string{"suffix"}, Suffix, "")
	}
	byHand := "modules:"
	for _, r := range raises {
		modules[r.Module] = compile.Override{Version: r.To}
		text = set(text, []string{"modules", r.Module}, r.To, strings.Join(r.Closes, ", "))
		byHand += fmt.Sprintf("\n  %s: %s", r.Module, r.To)
	}
	if marked {
		text = byteOrderMark + text
	}
	// YAML has more forms than set knows, so the result must prove itself.
	want.Changes.Modules = modules
	if got, err := spec.Parse([]byte(text), dir); err != nil || !reflect.DeepEqual(got, want) {
		return nil, fmt.Errorf("the spec is written in a way that cannot be edited safely; add this by hand, and run `hyperpack lock`:\n%s", byHand)
	}
	return []byte(text), nil
}

// set gives the key at a path of one or two keys a value, and a comment if it gets a line of its own. It returns text
// that it cannot parse as it is.
func set(text string, path []string, value, comment string) string {
	var document yaml.Node
	if yaml.Unmarshal([]byte(text), &document) != nil {
		return text
	}
	e := editor{lines: strings.SplitAfter(text, "\n"), newline: "\n"}
	if strings.Contains(text, "\r\n") {
		e.newline = "\r\n"
	}
	if comment != "" {
		comment = " # " + comment
	}
	parent := &yaml.Node{Column: 1}
	if len(document.Content) > 0 && document.Content[0].Kind == yaml.MappingNode {
		parent = document.Content[0]
	}
	e.set(parent, path, value, comment, len(e.lines))
	return strings.Join(e.lines, "")
}

type editor struct {
	lines   []string
	newline string
}

// set puts a new line of a block mapping after the line end.
func (e *editor) set(parent *yaml.Node, path []string, value, comment string, end int) {
	flow := parent.Style&yaml.FlowStyle != 0
	inline := value
	if len(path) > 1 {
		inline = "{" + path[1] + ": " + value + "}"
	}
	for pair := range slices.Chunk(parent.Content, 2) {
		key, old := pair[0], pair[1]
		switch {
		case key.Value != path[0]:
			continue
		case old.Kind == yaml.MappingNode && len(path) > 1:
			end = old.Line
			if len(old.Content) > 0 {
				end = old.Content[len(old.Content)-1].Line
			}
			e.set(old, path[1:], value, comment, end)
		case old.Value == "" && len(path) > 1 && !flow:
			e.insert(key.Line, key.Column+1, path[1]+": "+value+comment)
		case old.Value == "" && old.Style == 0:
			e.replace(old, 0, " "+inline)
		case old.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
			e.replace(old, len(old.Value)+2, inline)
		default:
			e.replace(old, len(old.Value), inline)
		}
		return
	}
	switch indent := parent.Column - 1; {
	case flow && len(parent.Content) == 0:
		e.replace(parent, 1, "{"+path[0]+": "+inline)
	case flow:
		e.replace(parent.Content[0], 0, path[0]+": "+inline+", ")
	case len(path) > 1:
		e.insert(end, indent, path[0]+":")
		e.insert(end+1, indent+2, path[1]+": "+value+comment)
	default:
		e.insert(end, indent, path[0]+": "+value+comment)
	}
}

// replace puts text in the place of a node's first characters.
func (e *editor) replace(node *yaml.Node, length int, text string) {
	if node.Line > len(e.lines) {
		return
	}
	line := []rune(e.lines[node.Line-1])
	from := min(node.Column-1, len(line))
	e.lines[node.Line-1] = string(line[:from]) + text + string(line[min(from+length, len(line)):])
}

func (e *editor) insert(after, indent int, text string) {
	after = min(after, len(e.lines))
	if last := cmp.Or(e.lines[after-1], "\n"); !strings.HasSuffix(last, "\n") {
		e.lines[after-1] += e.newline
	}
	e.lines = slices.Insert(e.lines, after, strings.Repeat(" ", indent)+text+e.newline)
}
