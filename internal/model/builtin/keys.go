package builtin

import (
	"fmt"
	"maps"
	"slices"
)

// Key is a cluster-wide kube-env key. A control plane's kube-env sets it, the cluster stores it, and every node
// follows. Left out of kube-env, it keeps the value that the cluster has.
type Key[T any] struct {
	Name    string
	Default T
	parse   func(string) (T, error)
}

// keyRow is a Key without its type.
type keyRow struct {
	defaultText string
	// normalize gives all spellings of a value one text.
	normalize func(string) (string, error)
}

var keyRows = map[string]keyRow{}

// NewKey declares a key, as the value of a package-level variable. A value is stored as fmt prints it,
// so parse must read that text too.
func NewKey[T any](name string, byDefault T, parse func(string) (T, error)) Key[T] {
	keyRows[name] = keyRow{fmt.Sprint(byDefault), func(text string) (string, error) {
		value, err := parse(text)
		return fmt.Sprint(value), err
	}}
	return Key[T]{name, byDefault, parse}
}

// KeyNames returns those of all cluster-wide keys, sorted.
func KeyNames() []string { return slices.Sorted(maps.Keys(keyRows)) }

// In returns the key's value in a cluster. A value that only a later release can read counts as the default.
func (k Key[T]) In(s Settings) T {
	if value, err := k.parse(s.text(k.Name)); err == nil {
		return value
	}
	return k.Default
}

// Set checks a key's value, and adds it. Copies of the Values stay as they are.
func (v *Values) Set(name, text string) error {
	row, ok := keyRows[name]
	if !ok {
		return fmt.Errorf("%s is not a setting", name)
	}
	text, err := row.normalize(text)
	if err == nil {
		with := Values{}
		maps.Copy(with, *v)
		with[name], *v = text, with
	}
	return err
}

// With returns the settings with these values. It keeps the other keys, also those of a later release.
func (s Settings) With(values Values) Settings {
	all := Values{}
	maps.Copy(all, s.Values)
	for name, text := range values {
		switch {
		case name == PodNetworkKey.Name:
			// The stored format has a field for this one.
			s.PodNetwork = PodNetwork(text)
		case text == keyRows[name].defaultText:
			delete(all, name)
		default:
			all[name] = text
		}
	}
	if s.Values = nil; len(all) > 0 {
		s.Values = all
	}
	return s
}

// Differing returns, as lines of a kube-env, what the cluster has in place of any of these values.
func (s Settings) Differing(values Values) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if text := s.text(name); text != values[name] {
			lines = append(lines, name+": "+text)
		}
	}
	return lines
}

func (s Settings) text(name string) string {
	if name == PodNetworkKey.Name {
		return string(s.PodNetwork)
	} else if text, ok := s.Values[name]; ok {
		return text
	}
	return keyRows[name].defaultText
}

// Values holds cluster-wide keys by name, each in its normal spelling.
type Values map[string]string
