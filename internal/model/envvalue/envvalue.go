// Package envvalue parses the kinds of value that many kube-env keys share.
package envvalue

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"hyperpack/internal/lib/suggest"
)

// Bool reads true or false, in any of the usual spellings.
func Bool(value string) (bool, error) {
	switch strings.ToLower(value) {
	case "true", "yes", "y", "on", "1":
		return true, nil
	case "false", "no", "n", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is not true or false", value)
}

// OneOf reads one of the choices, in any letter case.
func OneOf[T ~string](value string, choices ...T) (T, error) {
	var known []string
	for _, choice := range choices {
		if strings.EqualFold(value, string(choice)) {
			return choice, nil
		}
		known = append(known, string(choice))
	}
	return "", fmt.Errorf("unknown value %q; %s", value, suggest.Hint(value, known))
}

// Fields splits a list at commas and white space, and drops repeats.
func Fields(value string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }),
		func(item string) bool {
			repeat := seen[item]
			seen[item] = true
			return repeat
		})
}

// List reads each of the Fields.
func List[T any](value string, parse func(string) (T, error)) ([]T, error) {
	var items []T
	for _, field := range Fields(value) {
		item, err := parse(field)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// Invalid says what a value should have been, and why a shell expression did not become one.
func Invalid(value, want string) error {
	if strings.ContainsAny(value, "$`") {
		return fmt.Errorf("%q is not %s; nothing in a kube-env is expanded, so write the value itself", value, want)
	}
	return fmt.Errorf("%q is not %s", value, want)
}

// Port reads a TCP or UDP port.
func Port(value string) (int, error) {
	port, err := strconv.ParseUint(value, 10, 16)
	if err != nil || port == 0 {
		return 0, Invalid(value, "a port from 1 to 65535")
	}
	return int(port), nil
}
