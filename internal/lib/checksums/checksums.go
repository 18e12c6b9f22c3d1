// Package checksums reads and writes SHA256SUMS, and signs and checks it.
package checksums

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// The files' names in a release folder.
const (
	FileName      = "SHA256SUMS"
	SignatureName = FileName + ".sig"
)

// List maps each file's path to its SHA-256 in hex.
type List map[string]string

// Encode returns the list in sha256sum's format, sorted by path.
func (l List) Encode() []byte {
	var text []byte
	for _, path := range slices.Sorted(maps.Keys(l)) {
		text = fmt.Appendf(text, "%s  %s\n", l[path], path)
	}
	return text
}

var linePattern = regexp.MustCompile(`^([0-9a-fA-F]{64}) [ *](?:\./)*(.+)$`)

// Parse reads sha256sum's format.
func Parse(data []byte) (List, error) {
	list := List{}
	for i, line := range strings.Split(strings.TrimPrefix(string(data), "\ufeff"), "\n") {
		if line = strings.TrimRight(line, "\r"); strings.TrimSpace(line) == "" {
			continue
		}
		match := linePattern.FindStringSubmatch(line)
		if match == nil {
			return nil, fmt.Errorf("line %d is not a SHA-256 sum and a file name", i+1)
		}
		if _, repeated := list[match[2]]; repeated {
			return nil, fmt.Errorf("line %d lists %s again", i+1, match[2])
		}
		list[match[2]] = strings.ToLower(match[1])
	}
	return list, nil
}
