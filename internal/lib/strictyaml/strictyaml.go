// Package strictyaml refuses YAML from which a parser would silently drop something. Its errors quote no text,
// which may be a password.
package strictyaml

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// maxDepth is how deep maps and lists may nest.
	maxDepth = 64
	// Invisible holds the characters that look like a space or like nothing, and that YAML takes for part of a key.
	Invisible = "\u00a0\u200b\ufeff"
)

// Check looks at a document's top node and at those below it.
func Check(top *yaml.Node) error { return check(top, 0) }

func check(node *yaml.Node, depth int) error {
	switch {
	case depth > maxDepth:
		return fmt.Errorf("line %d: the values are nested more than %d levels deep", node.Line, maxDepth)
	case node.Kind != yaml.AliasNode && !strings.HasPrefix(node.Tag, "!!"), node.Anchor != "" && node.Tag == "!!null" && node.Value == "":
		return fmt.Errorf("line %d: a value starts with ! or &, which YAML would drop; put quotes around it", node.Line)
	}
	lines := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && child.Tag != "!!merge" {
			if first, twice := lines[child.Value]; twice {
				return fmt.Errorf("line %d: this key is on line %d too; keep one of them", child.Line, first)
			}
			if strings.ContainsAny(child.Value, Invisible) {
				return fmt.Errorf("line %d: it has a no-break space or an invisible character, as text from a web page may; type the line again", child.Line)
			}
			lines[child.Value] = child.Line
		}
		if err := check(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}
