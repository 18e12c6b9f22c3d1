package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"hyperpack/internal/lib/suggest"
)

// A reader takes one value of the spec. Walking the nodes, where a struct would be decoded, gives
// every error its line, and never goes deeper than the spec does, whatever aliases a file holds.
type reader func(*yaml.Node) error

// lineError is an error that already says where it is.
type lineError struct {
	line int
	error
}

func (e lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.error) }

func at(node *yaml.Node, err error) error {
	if err == nil || errors.As(err, &lineError{}) {
		return err
	}
	return lineError{node.Line, err}
}

// SyntaxError adds what the parser's message leaves out: characters that pass for a space, or for nothing.
func SyntaxError(data []byte, err error) error {
	message := "not valid YAML: " + strings.TrimPrefix(err.Error(), "yaml: ")
	for i, line := range strings.Split(string(data), "\n") {
		switch {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Errorf("%s; line %d is indented with a tab, so use spaces", message, i+1)
		case strings.Contains(line, "\u00a0"):
			return fmt.Errorf("%s; line %d has a no-break space, so type it again", message, i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Errorf("%s; line %d is a Markdown fence, so remove it", message, i+1)
		}
	}
	return errors.New(message)
}

// shaped returns a reader that skips an empty value and refuses one of another kind.
func shaped(kind yaml.Kind, want string, read reader) reader {
	return func(node *yaml.Node) error {
		value := node
		if node.Kind == yaml.AliasNode {
			value = node.Alias
		}
		if value.ShortTag() == "!!null" {
			return nil
		}
		if value.Kind != kind {
			return at(node, errors.New("expected "+want))
		}
		return at(node, read(value))
	}
}

func scalar(read func(string) error) reader {
	return shaped(yaml.ScalarNode, "a single value; quote it if it holds a colon or a bracket",
		func(node *yaml.Node) error { return read(node.Value) })
}

func text(value *string) reader {
	return scalar(func(text string) error { *value = text; return nil })
}

func boolean(value *bool) reader {
	return shaped(yaml.ScalarNode, "true or false", func(node *yaml.Node) error {
		if node.Decode(value) != nil {
			return fmt.Errorf("expected true or false, not %q", node.Value)
		}
		return nil
	})
}

func list(item reader) reader {
	return shaped(yaml.SequenceNode, "a list, such as [a, b]", func(node *yaml.Node) error {
		for _, child := range node.Content {
			if err := item(child); err != nil {
				return err
			}
		}
		return nil
	})
}

// keyed reads a mapping. For each key, entry returns its usual spelling and the reader of its value.
func keyed(entry func(key string) (string, reader, error)) reader {
	return shaped(yaml.MappingNode, "keys with values, such as `key: value`", func(node *yaml.Node) error {
		lines := map[string]int{}
		for pair := range slices.Chunk(node.Content, 2) {
			key, read, err := entry(pair[0].Value)
			if err != nil {
				return at(pair[0], err)
			}
			if first, repeated := lines[key]; repeated {
				return at(pair[0], fmt.Errorf("duplicate key %q, first given on line %d", key, first))
			}
			lines[key] = pair[0].Line
			if err := read(pair[1]); err != nil {
				return err
			}
		}
		return nil
	})
}

func fields(known map[string]reader) reader {
	return keyed(func(key string) (string, reader, error) {
		if read, ok := known[key]; ok {
			return key, read, nil
		}
		return "", nil, fmt.Errorf("unknown key %q; %s", key, suggest.Hint(key, slices.Sorted(maps.Keys(known))))
	})
}

// choices reads a list into chosen, in the order of all and with nothing twice, so that the way a
// list is written does not change the release.
func choices(chosen *[]string, what string, parse func(string) (string, error), all []string) reader {
	return shaped(yaml.SequenceNode, "a list, such as [a, b]", func(node *yaml.Node) error {
		named := map[string]bool{}
		err := list(scalar(func(text string) error {
			name, err := parse(text)
			named[name] = true
			return err
		}))(node)
		if err == nil && len(named) == 0 {
			return fmt.Errorf("name at least one %s, or leave the key out", what)
		}
		*chosen = slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !named[name] })
		return err
	})
}
