// Package licenses names, as SPDX expressions, the licences of Go modules and Debian packages.
package licenses

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// maxText is the most of a licence or copyright file that is read. The longest in a standard
// release has about a tenth of that.
const maxText = 1 << 20

// Terms are the licences of one module or package. The zero value says that none is known.
type Terms struct {
	// All holds SPDX expressions that all apply, sorted.
	All []string `json:"all,omitempty"`
	// Texts holds the wording of each LicenseRef- in All.
	Texts map[string]string `json:"texts,omitempty"`
}

// Expression returns the terms as one SPDX expression, or "" if none is known.
func (t Terms) Expression() string {
	parts := slices.Clone(t.All)
	for i, part := range parts {
		if len(parts) > 1 && strings.Contains(part, " OR ") {
			parts[i] = "(" + part + ")"
		}
	}
	return strings.Join(parts, " AND ")
}

func (t *Terms) add(expressions ...string) {
	t.All = append(t.All, expressions...)
	slices.Sort(t.All)
	t.All = slices.Compact(t.All)
}

func (t *Terms) merge(other Terms) {
	t.add(other.All...)
	if t.Texts == nil && len(other.Texts) > 0 {
		t.Texts = map[string]string{}
	}
	maps.Copy(t.Texts, other.Texts)
}

var notInID = regexp.MustCompile(`[^A-Za-z0-9.]+`)

// quote keeps the wording of a licence that SPDX has no identifier for, and returns a reference to
// it. The hash tells apart different wordings under one name.
func (t *Terms) quote(name, text string) string {
	text = strings.TrimSpace(strings.ToValidUTF8(strings.ReplaceAll(text, "\r\n", "\n"), "?"))
	hash := sha256.Sum256([]byte(text))
	id := fmt.Sprintf("LicenseRef-%.40s-%x", notInID.ReplaceAllString(name, "-"), hash[:4])
	t.merge(Terms{Texts: map[string]string{id: text}})
	return id
}
