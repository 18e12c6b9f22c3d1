package licenses

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/pack/debian"
)

// OfPackages returns the terms of Debian packages by name, from their copyright files in a root
// file system. Such a file covers the whole source package. A package without one is left out.
func (c *Classifier) OfPackages(root *fstree.Tree, packages []debian.Package) (map[string]Terms, error) {
	all := map[string]Terms{}
	for _, p := range packages {
		// Packages of one source share the file through links.
		name, err := root.Resolve("usr/share/doc/" + p.Name + "/copyright")
		entry, found := root.Lookup(name)
		if err != nil || !found || entry.Kind != fstree.Regular {
			continue
		}
		text, err := readText(entry.Content)
		if err == nil {
			all[p.Name], err = c.ofCopyright(text)
		}
		if err != nil {
			return nil, fmt.Errorf("/%s: %w", name, err)
		}
	}
	return all, nil
}

func readText(content fstree.Content) (string, error) {
	file, err := content.Open()
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxText))
	return string(text), err
}

var (
	commaAnd = regexp.MustCompile(`(?i),\s*and\s+`)
	or       = regexp.MustCompile(`(?i),?\s+or\s+`)
	and      = regexp.MustCompile(`(?i)\s+and\s+`)
	// An exception only permits more, and its name does not say which of SPDX's it is.
	exception = regexp.MustCompile(`(?i)[- ]with[- ].*exception$`)
)

func (c *Classifier) ofCopyright(text string) (terms Terms, err error) {
	copyright, readable := debian.ParseCopyright(text)
	if !readable {
		return c.ofProse(text)
	}
	// In Debian's format "and" binds more tightly than "or", unless a comma comes before it.
	for _, synopsis := range copyright.Synopses {
		for _, clause := range commaAnd.Split(synopsis, -1) {
			var choices, ids []string
			for _, choice := range or.Split(clause, -1) {
				ids = and.Split(choice, -1)
				for i, name := range ids {
					if ids[i], err = c.identify(&terms, name, copyright.Texts[strings.ToLower(name)]); err != nil {
						return terms, err
					}
				}
				choices = append(choices, strings.Join(ids, " AND "))
			}
			if len(choices) > 1 {
				ids = []string{strings.Join(choices, " OR ")}
			}
			terms.add(ids...)
		}
	}
	return terms, nil
}

// identify goes by a licence's name, or else by its wording, or else quotes it in terms.
func (c *Classifier) identify(terms *Terms, name, wording string) (string, error) {
	if id, listed := spdxID(exception.ReplaceAllString(name, "")); listed {
		return id, nil
	}
	found, whole, err := c.scan(wording)
	if err != nil || whole && len(found.All) == 1 && found.Texts == nil {
		return found.Expression(), err
	}
	return terms.quote(name, cmp.Or(wording, name, "(unnamed)")), nil
}

var commonLicense = regexp.MustCompile(`/usr/share/common-licenses/([A-Za-z0-9.-]*[A-Za-z0-9])`)

// ofProse reads a copyright file of free form, by its wording and the common licences that it points to.
func (c *Classifier) ofProse(text string) (Terms, error) {
	terms, _, err := c.scan(text)
	for _, pointer := range commonLicense.FindAllStringSubmatch(text, -1) {
		// The pointer does not say whether later versions apply; the wording may have.
		id, listed := spdxID(pointer[1])
		if listed && !slices.Contains(terms.All, strings.TrimSuffix(id, "-only")+"-or-later") {
			terms.add(id)
		}
	}
	if len(terms.All) == 0 && strings.TrimSpace(text) != "" {
		terms.add(terms.quote("copyright", text))
	}
	return terms, err
}
